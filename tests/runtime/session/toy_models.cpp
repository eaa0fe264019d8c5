#include "tests/runtime/session/toy_models.h"

#include "tests/runtime/core/tables.h"

#include <cstring>

namespace fh::test {

int64_t toy_tokens_fed = 0;
int64_t toy_calls = 0;
std::vector<int32_t> toy_last_cache;

namespace {

template <class T>
T load(const void* unaligned, int64_t index) {
  T value;
  std::memcpy(&value, static_cast<const char*>(unaligned) + index * sizeof(T), sizeof(T));
  return value;
}

const float* weights_of(const fh_frame* frame) { return static_cast<const float*>(frame->weights); }
float* output_of(const fh_frame* frame) { return static_cast<float*>(frame->outputs[0]); }

namespace affine {

enum : uint8_t { batch, shift };
constexpr int64_t bias_offset = 64;

void transpose(const fh_frame* frame, fh_worker* worker) {
  for_each_task(worker, 6,
                [&](int64_t i) { output_of(frame)[i % 3 * 2 + i / 3] = load<float>(frame->inputs[0], i); });
}

void apply(const fh_frame* frame, fh_worker* worker) {
  for_each_task(worker, frame->sizes[batch] * 2, [&](int64_t i) {
    float sum = weights_of(frame)[bias_offset / 4 + i % 2] + static_cast<float>(frame->sizes[shift]);
    for (int64_t k = 0; k < 3; ++k)
      sum += load<float>(frame->inputs[0], i / 2 * 3 + k) * weights_of(frame)[k * 2 + i % 2];
    output_of(frame)[i] = sum;
  });
}

void count(const fh_frame* frame, fh_worker* worker) {
  for_each_task(worker, 1, [&](int64_t) {
    *static_cast<int32_t*>(frame->outputs[0]) = ++*static_cast<int32_t*>(frame->state);
  });
}

constexpr fh_size sizes[]{{"batch", 1, 5}, {"shift", 0, 9}};
constexpr int64_t sizes_read[]{batch, shift};
constexpr fh_extent x_shape[]{sum_of<batch>("batch"), fixed(3)}, y_shape[]{sum_of<batch>("batch"), fixed(2)};
constexpr fh_extent weight_shape[]{fixed(2), fixed(3)}, packed_shape[]{fixed(3), fixed(2)};
constexpr fh_tensor x{"x", FH_F32, 2, x_shape}, y{"y", FH_F32, 2, y_shape}, calls{"calls", FH_I32};
constexpr fh_tensor weight{"weight", FH_F32, 2, weight_shape}, packed{"packed", FH_F32, 2, packed_shape};
constexpr fh_entry packer{"pack weight", transpose, 0, nullptr, 1, &weight, 1, &packed};
constexpr fh_entry entries[]{{"affine", apply, 2, sizes_read, 1, &x, 1, &y},
                             {"count", count, 0, nullptr, 0, nullptr, 1, &calls}};
constexpr fh_parameter parameters[]{
    {{"bias", FH_F32, 1, weight_shape}, bias_offset, 8, nullptr, FH_FILL_CONSTANT, 0.5},
    {weight, 0, 24, &packer, FH_FILL_UNIFORM, 0, 1}};

} // namespace affine

namespace language {

enum : uint8_t { past, chunk, length };

uint32_t absorb(uint32_t summary, int32_t token) { return (summary + token + 1) * 2654435761U; }

void write_logits(const float* bigram, uint32_t summary, int64_t token, float* logits) {
  for (int i = 0; i < toy_vocabulary; ++i)
    logits[i] = bigram[token * toy_vocabulary + i] + static_cast<float>(absorb(summary, i) >> 24) / 256;
}

/// Caches the chunk, and writes the logits after each of its last `rows` tokens.
void feed_cache(const fh_frame* frame, int64_t rows) {
  auto* cache = static_cast<int32_t*>(frame->state);
  std::memcpy(cache + frame->sizes[past], frame->inputs[0], frame->sizes[chunk] * 4);
  toy_last_cache.assign(cache, cache + frame->sizes[past] + frame->sizes[chunk]);
  toy_tokens_fed += frame->sizes[chunk];
  ++toy_calls;
  uint32_t summary = 0;
  int64_t row = rows - std::ssize(toy_last_cache);
  for (const int32_t token : toy_last_cache) {
    summary = absorb(summary, token);
    if (row >= 0) write_logits(weights_of(frame), summary, token, output_of(frame) + row * toy_vocabulary);
    ++row;
  }
}

void next_cached(const fh_frame* frame, fh_worker* worker) {
  for_each_task(worker, 1, [&](int64_t) { feed_cache(frame, 1); });
}

void draft_cached(const fh_frame* frame, fh_worker* worker) {
  for_each_task(worker, 1, [&](int64_t) { feed_cache(frame, frame->sizes[chunk]); });
}

void next_recurrent(const fh_frame* frame, fh_worker* worker) {
  for_each_task(worker, 1, [&](int64_t) {
    uint32_t& summary = *static_cast<uint32_t*>(frame->state);
    const int64_t count = frame->sizes[chunk];
    for (int64_t i = 0; i < count; ++i) summary = absorb(summary, load<int32_t>(frame->inputs[0], i));
    toy_tokens_fed += count;
    write_logits(weights_of(frame), summary, load<int32_t>(frame->inputs[0], count - 1), output_of(frame));
  });
}

void all_logits(const fh_frame* frame, fh_worker* worker) {
  for_each_task(worker, frame->sizes[length], [&](int64_t row) {
    uint32_t summary = 0;
    for (int64_t i = 0; i <= row; ++i) summary = absorb(summary, load<int32_t>(frame->inputs[0], i));
    write_logits(weights_of(frame), summary, load<int32_t>(frame->inputs[0], row),
                 output_of(frame) + row * toy_vocabulary);
  });
}

constexpr fh_size sizes[]{{"past", 0, toy_context - 1}, {"chunk", 1, toy_chunk}, {"T", 1, toy_context}};
constexpr int64_t indices[]{past, chunk, length};
constexpr fh_extent chunk_extent = sum_of<chunk>("chunk"), vocabulary = fixed(toy_vocabulary);
constexpr fh_extent all_shape[]{sum_of<length>("T"), vocabulary}, bigram_shape[]{vocabulary, vocabulary};
constexpr fh_tensor chunk_tokens{"tokens", FH_I32, 1, &chunk_extent}, last{"logits", FH_F32, 1, &vocabulary};
constexpr fh_tensor all_tokens{"tokens", FH_I32, 1, all_shape}, all{"logits", FH_F32, 2, all_shape};
constexpr fh_size_check fits{sum_of<past, chunk>("past + chunk"), fixed(toy_context)};
constexpr fh_index_check known{0, vocabulary};
constexpr fh_entry logits{"logits", all_logits, 1, &indices[length], 1, &all_tokens,
                          1,        &all,       0, nullptr,          1, &known};
constexpr fh_entry cached[]{
    {"next", next_cached, 2, indices, 1, &chunk_tokens, 1, &last, 1, &fits, 1, &known}, logits};
constexpr fh_extent draft_shape[]{chunk_extent, vocabulary};
constexpr fh_tensor each{"logits", FH_F32, 2, draft_shape};
constexpr fh_entry speculating[]{
    cached[0], {"(draft) next", draft_cached, 2, indices, 1, &chunk_tokens, 1, &each, 1, &fits, 1, &known}};
constexpr fh_entry recurrent[]{
    {"next", next_recurrent, 1, &indices[chunk], 1, &chunk_tokens, 1, &last, 0, nullptr, 1, &known}, logits};
constexpr fh_parameter bigram{{"bigram", FH_F32, 2, bigram_shape},
                              0,
                              int64_t{4} * toy_vocabulary * toy_vocabulary,
                              nullptr,
                              FH_FILL_NORMAL,
                              0,
                              1};

constexpr fh_extent context_extent = fixed(toy_context);
constexpr fh_variable cache{{"cache", FH_I32, 1, &context_extent}, 0, -1, 1, 1, 0};
constexpr fh_variable summary{{"summary", FH_I32, 0, nullptr}, 0, -1, 1};

fh_model with_entries(const fh_entry* entries, const fh_variable* state) {
  fh_model model{FH_ABI_VERSION,          "", "", 0xB16, 3, sizes, 1, &bigram, 2, entries, bigram.bytes,
                 int64_t{4} * toy_context};
  model.variable_count = 1;
  model.variables = state;
  return model;
}

} // namespace language
} // namespace

fh_model affine_model() {
  using namespace affine;
  return {FH_ABI_VERSION, "", "", 0xAFF, 2, sizes, 2, parameters, 2, entries, 128, 4};
}

fh_model cached_language_model() { return language::with_entries(language::cached, &language::cache); }

fh_model speculating_language_model() {
  return language::with_entries(language::speculating, &language::cache);
}

fh_model recurrent_language_model() {
  return language::with_entries(language::recurrent, &language::summary);
}

std::vector<float> toy_logits(std::span<const float> bigram, std::span<const int32_t> tokens) {
  uint32_t summary = 0;
  for (const int32_t token : tokens) summary = language::absorb(summary, token);
  std::vector<float> logits(toy_vocabulary);
  language::write_logits(bigram.data(), summary, tokens.back(), logits.data());
  return logits;
}

} // namespace fh::test
