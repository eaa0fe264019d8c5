#include "codegen/cuda/attention/lines.h"

#include "codegen/cuda/gemm/warp_tile.h"

#include <numeric>

namespace fhc::cuda {

/// Visits the vectors that this thread loads. Eight threads store at once, so to avoid bank conflicts they
/// take `across` adjacent vectors from lines that are `across` apart.
void SharedLines::for_own_vectors(function_ref<void(const Index&, const Run&)> body) const {
  const int64_t count = 4 * per_word(dtype_);
  const int64_t across = std::gcd<int64_t>(vectors_, 8);
  const int64_t lines = std::min(tile_.rows, kernel_.threads / across);
  const auto digit = std::bind_front(digit_of, std::ref(kernel_), kernel_.thread);
  const Index line =
      (digit(across, 8 / across) * across) + digit(8, across) + (digit(8 * across, lines / 8) * 8);
  const Index vector = digit(1, across);
  for (int64_t first = 0; first < tile_.rows; first += lines)
    for (int64_t i = 0; i < vectors_; i += across)
      body(line + first, {(vector + i) * count, (across - 1 + i) * count, count});
}

Vals SharedLines::fetch(const Tiles::Source& source, const Index& first, const Index& last) const {
  Vals vectors;
  for_own_vectors([&](const Index& line, const Run& run) {
    const Index number = clamp_position(kernel_, first + line, last);
    vectors.push_back(read_run(kernel_, run, tile_.width, std::bind_front(source, number)));
  });
  return vectors;
}

Val SharedLines::deposit(ArrayRef<Val> vectors) const {
  OpBuilder& ops = kernel_.code.ops;
  mlir::Type number = ops.getF32Type();
  if (dtype_ != DType::f32) number = dtype_ == DType::f16 ? mlir::Type(ops.getF16Type()) : ops.getBF16Type();
  Val poison = kernel_.code.constant(Builder::vector_of(number, per_word(dtype_)), 0);
  for_own_vectors([&](const Index& line, const Run& run) {
    const Val vector = vectors.consume_front();
    const Vals own =
        dtype_ == DType::f32 ? split_into_terms(dtype_, lanes_in(vector), 1)[0] : words_in(vector);
    words().store_vector(place(line, run.first) / per_word(dtype_), vector_from(own));
    for (const Val word : own) poison = mul_add(reinterpret(number, word), 0, poison);
  });
  return ne(reinterpret(ops.getI32Type(), poison), 0);
}

void SharedLines::make_finite() const {
  kernel_.barrier();
  kernel_.indices.for_each(tile_.rows * vectors_, kernel_.threads, [&](const Index& first) {
    const Index item = first + kernel_.thread;
    kernel_.code.when(kernel_.indices.value(item) < tile_.rows * vectors_, [&] {
      const Index at = (place(item % tile_.rows, 0) / per_word(dtype_)) + (item / tile_.rows * 4);
      Vals vector = {words().load_vector(at, 4)};
      take_poison(dtype_, vector);
      words().store_vector(at, vector[0]);
    });
  });
  kernel_.barrier();
}

/// Loads 16 lines by two vectors with one `ldmatrix`.
Vals SharedLines::load_square(const Index& first_line, const Index& channel, bool is_transposed) const {
  const auto digit = std::bind_front(digit_of, std::ref(kernel_), kernel_.lane);
  const Index own = place(first_line + digit(1, 8) + (digit(is_transposed ? 8 : 16, 2) * 8),
                          channel + (digit(is_transposed ? 16 : 8, 2) * (4 * per_word(dtype_))));
  return load_four_matrices(kernel_.code, tile_.buffer.address(own), is_transposed);
}

Vals SharedLines::for_dots(const Index& first_line, int64_t step) const {
  return load_square(first_line, step * 8 * per_word(dtype_), false);
}

Vals SharedLines::for_sums(const Index& first_line, int64_t step, const Index& channel) const {
  if (dtype_ != DType::f32) return load_square(first_line + (step * tile_side), channel, true);
  // `ldmatrix` cannot transpose 32-bit elements. So one `mma` gets the even channels and the other the odd
  // ones, and a lane loads the two lines for which it holds the weights.
  const auto digit = std::bind_front(digit_of, std::ref(kernel_), kernel_.lane);
  Fragment lines;
  for (const int64_t i : {0, 1}) {
    const Index at = place(first_line + (step * 8) + (digit(1, 4) * 2) + i, channel + (digit(4, 8) * 2));
    lines.push_back(lanes_in(words().load_vector(at, 2)));
  }
  return left_fragment(lines[0], lines[1], 0);
}

} // namespace fhc::cuda
