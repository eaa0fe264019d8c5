#include "runtime/core/runtime.h"
#include "tests/runtime/core/tables.h"
#include "tests/support/catch.h"

#include <cstring>
#include <numeric>

namespace fh::test {
namespace {

// Appends `tokens` to a cache of 12, and gives the differences between neighbours.
enum : uint8_t { chunk, past, unread };
constexpr int64_t capacity = 12;

void append(const fh_frame* frame, fh_worker* worker) {
  int32_t* added = static_cast<int32_t*>(frame->state) + frame->sizes[past];
  for_each_task(worker, 1, [&](int64_t) { std::memcpy(added, frame->inputs[0], frame->sizes[chunk] * 4); });
  for_each_task(worker, frame->sizes[chunk] - 1,
                [&](int64_t i) { static_cast<int32_t*>(frame->outputs[0])[i] = added[i + 1] - added[i]; });
}

constexpr fh_size sizes[]{{"chunk", 0, 8}, {"past", 0, capacity - 1}, {"unread", 5, 5}};
constexpr int64_t sizes_read[]{chunk, past};
constexpr fh_extent tokens_extent = sum_of<chunk>("chunk"), steps_extent = sum_of<chunk>("chunk - 1", -1);
constexpr fh_tensor tokens{"tokens", FH_I32, 1, &tokens_extent}, steps{"steps", FH_I32, 1, &steps_extent};
constexpr fh_size_check fits{sum_of<past, chunk>("past + chunk"), fixed(capacity)};
constexpr fh_index_check in_vocabulary{0, fixed(100)};
constexpr fh_entry entry{"append", append, 2, sizes_read, 1, &tokens, 1, &steps, 1, &fits, 1, &in_vocabulary};
constexpr fh_model model{.abi_version = FH_ABI_VERSION,
                         .cpu_features = "",
                         .size_count = 3,
                         .sizes = sizes,
                         .entry_count = 1,
                         .entries = &entry,
                         .state_bytes = capacity * 4};

struct Caller {
  Caller() {
    const fh_memory memory{.state = state.data()};
    REQUIRE(fh_context_init(&context, &model, &memory, nullptr, &message) == FH_OK);
  }

  std::string call(const void* input, int64_t count, int64_t before, const fh_entry& callee = entry) {
    const int64_t values[]{count, before, -1};
    void* output = result.data();
    return fh_call(&context, &callee, values, &input, &output, &message) == FH_OK ? "ok" : message.text;
  }

  alignas(FH_ALIGNMENT) std::array<int32_t, capacity> state{};
  std::array<int32_t, capacity> result{};
  fh_context context{};
  fh_message message{};
};

TEST_CASE("an extent is a polynomial of floored quotients") {
  const fh_factor factors[]{{0, 0, 1}, {1, 3, 4}};
  const fh_term terms[]{{3, 2, factors}, {-2, 1, factors}};
  const fh_extent extent{"3 * B * ceil(T / 4) - 2 * B + 7", 7, 2, terms};
  CHECK(fh_evaluate(&extent, std::array<int64_t, 2>{5, 8}.data()) == 27);
  CHECK(fh_evaluate(&extent, std::array<int64_t, 2>{5, 9}.data()) == 42);
}

TEST_CASE("NaN and infinity are found in every type of float, at any position and alignment") {
  const auto check = [](fh_dtype dtype, auto infinity) {
    using Bits = decltype(infinity);
    constexpr Bits sign = Bits{1} << (8 * sizeof(Bits) - 1);
    std::array<Bits, 11> values{};
    std::array<char, sizeof values + 1> unaligned{};
    const auto find = [&] {
      std::memcpy(&unaligned[1], values.data(), sizeof values);
      return fh_find_not_finite(&unaligned[1], dtype, values.size());
    };
    values.fill((infinity - 1) | sign); // the lowest finite value
    CHECK(find() == -1);
    for (int64_t position = std::ssize(values) - 1; position >= 0; --position) {
      values[position] = position % 2 == 0 ? infinity : static_cast<Bits>(-1);
      CHECK(find() == position);
    }
  };
  check(FH_F64, uint64_t{0x7FF} << 52);
  check(FH_F32, uint32_t{0x7F800000});
  check(FH_BF16, uint16_t{0x7F80});
  check(FH_F16, uint16_t{0x7C00});
}

TEST_CASE_METHOD(Caller, "a size may be 1, odd or its bound, but no more") {
  const std::array<int32_t, 9> squares{1, 4, 9, 16, 25, 36, 49, 64, 81};
  const int64_t count = GENERATE(1, 5, 8);
  REQUIRE(call(squares.data(), count, capacity - count) == "ok");
  CHECK(state.back() == count * count);
  CHECK(std::accumulate(result.begin(), result.end(), 0) == count * count - 1);
  CHECK(call(squares.data(), 9, 0) == "size 'chunk' is 9, outside 0..8");
}

TEST_CASE_METHOD(Caller, "a refused call says why and changes nothing") {
  std::array<int32_t, 4> ids{1, 2, 3, 99};
  CHECK(call(ids.data(), 4, 9) == "past + chunk is 13, over the limit 12");
  CHECK(call(ids.data(), 4, -1) == "size 'past' is -1, outside 0..11");
  CHECK(call(ids.data(), 4, INT64_MAX) == "size 'past' is 9223372036854775807, outside 0..11");
  CHECK(call(ids.data(), 0, 0) == "output 'steps' would have a negative extent: chunk - 1 is -1");
  CHECK(call(nullptr, 4, 0) == "input 'tokens' is a null pointer");
  ids[3] = 100;
  CHECK(call(ids.data(), 4, 0) == "input 'tokens' holds 100 at position 3, outside 0..99");
  ids[1] = -1;
  CHECK(call(ids.data(), 4, 0) == "input 'tokens' holds -1 at position 1, outside 0..99");
  CHECK(fh_call(&context, &entry, nullptr, nullptr, nullptr, nullptr) == FH_BAD_ARGUMENT);
  CHECK(state == decltype(state){});
  CHECK(result == decltype(result){});
}

TEST_CASE_METHOD(Caller, "a limit that depends on a size is named") {
  const int32_t ids[]{1, 2, 3};
  const fh_size_check checks[]{{fixed(2), sum_of<chunk>("chunk")},
                               {sum_of<past>("past"), sum_of<chunk>("chunk")}};
  fh_entry limited = entry;
  limited.size_check_count = 2;
  limited.size_checks = checks;
  CHECK(call(ids, 1, 0, limited) == "chunk is 1, under the minimum 2");
  CHECK(call(ids, 3, 4, limited) == "past is 4, over the limit 3 set by chunk");
  CHECK(call(ids, 3, 3, limited) == "ok");
}

TEST_CASE_METHOD(Caller, "indices of every width are checked, at any alignment") {
  const int64_t ids[]{7, int64_t{1} << 32};
  char bytes[17]{};
  std::memcpy(bytes + 1, ids, sizeof ids);
  fh_tensor retyped = tokens;
  fh_entry callee = entry;
  callee.inputs = &retyped;

  retyped.dtype = FH_I64;
  CHECK(call(bytes + 1, 2, 0, callee) == "input 'tokens' holds 4294967296 at position 1, outside 0..99");
  retyped.dtype = FH_I8;
  CHECK(call("\x01\xFE", 2, 0, callee) == "input 'tokens' holds -2 at position 1, outside 0..99");
}

TEST_CASE_METHOD(Caller, "buffers may touch, but not overlap") {
  const fh_tensor outputs[]{steps, {"again", FH_I32, 1, &steps_extent}};
  fh_entry callee = entry;
  callee.output_count = 2;
  callee.outputs = outputs;
  callee.writes_state = 1;
  const auto call_at = [&](const void* input, void* first, void* second, int64_t count = 3) -> std::string {
    const int64_t values[]{count, 0, -1};
    void* const places[]{first, second};
    return fh_call(&context, &callee, values, &input, places, &message) == FH_OK ? "ok" : message.text;
  };
  int32_t* room = result.data();
  CHECK(call_at(room, room + 3, room + 5) == "ok");
  CHECK(call_at(room, room + 3, room + 3) == "output 'again' overlaps output 'steps'");
  CHECK(call_at(room, room + 4, room + 3) == "output 'again' overlaps output 'steps'");
  CHECK(call_at(room, room + 2, room + 5) == "output 'steps' overlaps input 'tokens'");
  CHECK(call_at(room + 1, room + 5, room) == "output 'again' overlaps input 'tokens'");
  CHECK(call_at(room, room + 3, &state[11]) == "output 'again' overlaps the context's state");
  CHECK(call_at(&state[4], room, room + 2) == "input 'tokens' overlaps the context's state");
  CHECK(call_at(room, room, room, 1) == "ok"); // the outputs are empty

  callee.arena_bytes = 8;
  context.memory.arena = room;
  CHECK(call_at(room + 1, room + 5, room + 7) == "input 'tokens' overlaps the context's arena");
  context.memory.arena = state.data();
  CHECK(call_at(room, room + 3, room + 5) == "the context's arena overlaps its state");
}

TEST_CASE_METHOD(Caller, "a context refuses memory and models that it cannot use") {
  const auto refusal = [&](const fh_model& candidate, const fh_memory& memory) -> std::string {
    return fh_context_init(&context, &candidate, &memory, nullptr, &message) == FH_OK ? "ok" : message.text;
  };
  CHECK(refusal(model, {}) == "no memory was given for the state");
  CHECK(refusal(model, {.state = &state[1]}) == "the memory for the state is not aligned to 64 bytes");

  fh_model other = model;
  other.weight_bytes = 4;
  REQUIRE(refusal(other, {.state = state.data()}) == "ok");
  CHECK(call(result.data(), 1, 0) == "entry 'append' was called with no weights");
  other.abi_version = FH_ABI_VERSION + 1;
  CHECK_THAT(refusal(other, {.state = state.data()}), contains("compiled for ABI version"));
}

} // namespace
} // namespace fh::test
