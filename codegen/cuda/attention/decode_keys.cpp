// The first product of decode attention: the scores Q K^T of one token.
#include "codegen/cuda/attention/decode.h"
#include "codegen/cuda/gemm/warp_tile.h"

namespace fhc::cuda {

/// One warp for each head splits its query into terms, and shares them with the block through shared memory.
DecodeWarp::Query DecodeWarp::share_query() const {
  IndexBuilder& indices = kernel_.indices;
  const DType dtype = keys_.product_type();
  const int64_t width = keys_.chunks() * keys_.chunk_width();
  const int64_t terms = keys_.passes * (keys_.has_bytes() ? 1 : 2);
  const int64_t stride = (width / per_word(dtype)) | 16; // This puts two terms into different banks.
  const Buffer words = kernel_.shared(DType::i32, heads * terms * stride);
  const Buffer units = kernel_.shared(DType::f32, heads);
  const auto place = [&](const Index& head, const Index& term, const Index& channel) {
    return (((head * terms) + term) * stride) + (channel / per_word(dtype));
  };
  kernel_.code.when(indices.value(warp) < heads, [&] {
    const auto read = [&](const Index& along, const Lanes& lanes) {
      const Coordinates at = a_.of_head(group_, 0, task_.heads.at(warp), along);
      return kernel_.elements.at(a_.queries, at, lanes) * a_.scale;
    };
    const Index own = lane * vector_lanes;
    const int64_t at_once = warp_size * vector_lanes;
    Vals values;
    for (int64_t first = 0; first < width; first += at_once)
      values.append(lanes_in(read_run(kernel_, {own + first, first + at_once - vector_lanes, vector_lanes},
                                      a_.key_width, read)));
    const Val unit = dtype == DType::f16 ? fit_to_half(kernel_, values, 1, warp_size) : a_.number(1);
    kernel_.code.when(eq(indices.value(lane), 0), [&] { units.store(warp, unit); });
    for (int64_t first = 0; first < width; first += at_once) {
      const Vals some(ArrayRef<Val>(values).slice(first / warp_size, vector_lanes));
      kernel_.code.when(indices.value(own + first) < width, [&] {
        for (const auto [term, parts] : llvm::enumerate(split_into_terms(dtype, some, terms)))
          words.store_vector(place(warp, term, own + first), vector_from(parts));
      });
    }
  });
  kernel_.barrier();

  const Index head = digit_of(kernel_, g, 2, heads);
  const Index side = digit_of(kernel_, g, 1, 2);
  const Val has_own_scale = eq(indices.value(side), indices.value(t) >> 1);
  Query query{Fragment(keys_.passes), units.load(t)};
  for (const auto [pass, own] : llvm::enumerate(query.passes)) {
    for (int64_t chunk = 0; chunk < keys_.chunks(); ++chunk) {
      const Index term = keys_.has_bytes() ? pass : side + (2 * pass);
      const Val some =
          words.load_vector(place(head, term, keys_.run_in(chunk, t).first), keys_.run / per_word(dtype));
      own.append(lanes_in(keys_.has_bytes() ? select(has_own_scale, some, 0) : some));
    }
  }
  return query;
}

Vals DecodeWarp::scores(const Query& query, ArrayRef<Vals> keys, const Index& first) const {
  Vals result(2, a_.number(-0.0));
  for (int64_t chunk = 0; chunk < keys_.chunks(); ++chunk) {
    const Fragment upper = terms_of(keys_, keys_.in_chunk(keys[0], chunk));
    const Fragment lower = terms_of(keys_, keys_.in_chunk(keys[1], chunk));
    Vals sums(4, a_.number(0));
    const size_t steps = upper[0].size() / 2;
    for (size_t step = 0; step < steps; ++step)
      for (const Vals& pass : llvm::reverse(query.passes))
        for (size_t term = upper.size(); term-- > 0;)
          sums = multiply_fragments(keys_.product_type(), left_fragment(upper[term], lower[term], step),
                                    ArrayRef(pass).slice(2 * ((chunk * steps) + step), 2), sums);
    for (int64_t e = 0; e < 4; ++e) {
      const int64_t channel = (chunk * keys_.chunk_width()) + (e % 2 * Cached::least_scaled_run);
      Val& score = result[e / 2];
      score = keys_.has_bytes() ? mul_add(sums[e], keys_.scale_of(keys[2 + (e / 2)], channel), score)
                                : sums[e] + score;
    }
  }
  for (const int64_t half : {0, 1}) {
    const Index key = first + g + (half * 8);
    const Index last = task_.keys.last();
    Val score = result[half] * query.unit;
    if (a_.changes_scores())
      score = a_.score_of(score, group_, 0, task_.heads.at(t), clamp_position(kernel_, key, last), {}).value;
    result[half] =
        select(narrow(kernel_.indices, key) <= narrow(kernel_.indices, last), score, minus_infinity);
  }
  return result;
}

} // namespace fhc::cuda
