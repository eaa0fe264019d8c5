// The launch that packs the left operand. A block computes one row into shared memory, finds its scale, and
// writes its line of each image.
#include "codegen/cuda/gemm/packed_rows.h"

#include "codegen/common/numerics.h"
#include "codegen/cuda/bytes.h"
#include "codegen/cuda/gemv/prologue.h"

namespace fhc::cuda {
namespace {

constexpr int64_t most_packing_threads = 256;
constexpr int64_t values_in_vector = 8;
constexpr int64_t vectors_in_line = step_k / values_in_vector;

/// The count includes the gaps that `RowPacker::place_of` leaves.
int64_t shared_values(const Contractions& matmul) { return deposited_steps(matmul) * (vector_lanes + 1); }

class RowPacker {
public:
  RowPacker(Kernel& kernel, const Blocking& blocking, const RowImage& image, const PackedRows& packed,
            const Index& number)
      : kernel_(kernel), indices_(kernel.indices), matmul_(*blocking.matmul), image_(image), packed_(packed),
        row_block_(number / image.rows), row_(number % image.rows),
        rows_(blocking.row_block(indices_, row_block_)), vectors_(steps_of(matmul_) * vectors_in_line),
        shared_rows_(kernel.shared(DType::f32, shared_values(matmul_))) {}

  void emit() {
    compute_rows(kernel_, matmul_, 1, {rows_.batch, rows_.first + min(row_, rows_.count - 1), 1},
                 [&](const Index&, const Index& quad, Val values) {
                   shared_rows_.store_vector(place_of(quad),
                                             matmul_.is_quantized ? quantized(quad, values) : values);
                 });
    kernel_.barrier();
    const Val scale = image_.is_scaled() ? scale_row() : Val();
    kernel_.for_each_from(kernel_.thread, vectors_, kernel_.threads, [&](const Index& vector) {
      const Buffer image = packed_.image(kernel_, row_block_, vector / vectors_in_line);
      const Val swizzled = indices_.value(vector % vectors_in_line) ^ indices_.value(row_ % vectors_in_line);
      const Index at = (row_ * step_k) + (indices_.of(swizzled) * values_in_vector);
      const Vals terms = image_.terms.split(scale ? load(vector) * scale : load(vector));
      for (int64_t term = 0; term < image_.terms.count; ++term)
        image.from(image_.term_at(term), image_.terms.dtype).store_vector(at, terms[term]);
    });
    kernel_.barrier();
  }

private:
  /// A quad is four adjacent values. A 16-byte vector of the image holds two quads, which are this far apart.
  int64_t quads_apart() const { return matmul_.is_quantized ? 2 : 1; }
  /// The gaps put the first quads of eight vectors into different banks.
  Index place_of(const Index& quad) const { return (quad + (quad / 8 * quads_apart())) * vector_lanes; }

  Val load(const Index& vector) const {
    const Index first = place_of((2 * vector) - (vector % quads_apart()));
    const Val low = shared_rows_.load_vector(first, vector_lanes);
    const Val high = shared_rows_.load_vector(first + (quads_apart() * vector_lanes), vector_lanes);
    return matmul_.is_quantized ? pick_lanes(low, high, {0, 4, 1, 5, 2, 6, 3, 7})
                                : pick_lanes(low, high, {0, 1, 2, 3, 4, 5, 6, 7});
  }

  Val quantized(const Index& quad, Val values) const {
    const QuantizedStep step = quantize_values(kernel_, values);
    const Val codes = convert(reinterpret(kernel_.code.ops.getI8Type(), step.codes), DType::i8, DType::f32);
    if (!image_.keeps_codes()) return codes * step.scale;

    // Each of a unit's first lanes stores one `RowImage::Number`.
    const Index lane = quad % unit_steps;
    Val number = step.scale;
    if (image_.numbers > RowImage::sum) {
      const Val half =
          kernel_.combine_lanes(fold_lanes(codes, std::plus<>()), std::plus<>(), 1, unit_steps / 2);
      const Val other_half = kernel_.from_other_lane(half, unit_steps / 2);
      for (const auto& [kind, value] :
           {std::pair(RowImage::sum, half + other_half), std::pair(RowImage::first_half_sum, half),
            std::pair(RowImage::second_half_sum, other_half)})
        number = select(eq(indices_.value(lane), int64_t{kind}), value, number);
    }
    const Index unit = quad / unit_steps;
    kernel_.code.when(
        (indices_.value(lane) < image_.numbers) & (indices_.value(unit) < steps_of(matmul_) * units_in_step),
        [&] {
          packed_.image(kernel_, row_block_, unit / units_in_step)
              .from(image_.numbers_at(0, 0), DType::f32)
              .store((((unit % units_in_step * image_.numbers) + lane) * image_.rows) + row_, number);
        });
    return codes;
  }

  Val scale_row() const {
    const auto larger = [](Val a, Val b) { return max(a, b); };
    const Val own = kernel_.fold_from(
        kernel_.thread, vectors_, kernel_.threads, {kernel_.code.constant(kernel_.code.ops.getI32Type(), 0)},
        [&](const Index& vector, const Vals& so_far) {
          return Vals{max(so_far[0], fold_lanes(magnitude_bits(load(vector)), larger))};
        })[0];
    const Buffer of_warps = kernel_.shared(DType::i32, kernel_.warps());
    of_warps.store(kernel_.warp, kernel_.combine_lanes(own, larger));
    kernel_.barrier();
    const HalfTerms::Scale scale = image_.terms.scale_for(
        kernel_.combine_lanes(of_warps.load(kernel_.lane % kernel_.warps()), larger, 1, kernel_.warps()));
    kernel_.code.when(eq(indices_.value(kernel_.thread), 0),
                      [&] { packed_.scales(kernel_, row_block_).store(row_, scale.after); });
    return scale.before;
  }

  Kernel& kernel_;
  IndexBuilder& indices_;
  const Contractions& matmul_;
  const RowImage& image_;
  const PackedRows& packed_;
  Index row_block_;
  Index row_;
  RowBlock rows_;
  int64_t vectors_;
  Buffer shared_rows_;
};

} // namespace

PackedRows::PackedRows(Launches& launches, const Blocking& blocking, const RowImage& image)
    : steps_(steps_of(*blocking.matmul)), image_(image),
      images_(launches.workspace(DType::i8, blocking.row_blocks(at_bound) * steps_ * image.bytes())),
      scales_(launches.workspace(DType::f32, blocking.row_blocks(at_bound) * image.rows)) {
  const auto threads = static_cast<int64_t>(llvm::bit_floor<uint64_t>(deposited_steps(*blocking.matmul)));
  launches.add(std::min(threads, most_packing_threads), [&](Kernel& kernel) {
    kernel.resident_blocks = 4;
    kernel.for_each_task(
        blocking.row_blocks(kernel.indices) * image.rows, blocking.row_blocks(at_bound) * image.rows,
        [&](const Index& number) { RowPacker(kernel, blocking, image, *this, number).emit(); });
  });
}

bool PackedRows::fits(const Contractions& matmul, const Target& target) {
  // The rest of shared memory is left for the reductions.
  return shared_values(matmul) * byte_width(DType::f32) <= target.max_shared_bytes() * 7 / 8;
}

double PackedRows::seconds(const Blocking& blocking, const RowImage& image, SizeOf size_of) {
  const int64_t step_bytes = (image.rows * step_k * byte_width(DType::f32)) + image.bytes();
  return launch_seconds(
      0, 0, static_cast<double>(blocking.row_blocks(size_of) * steps_of(*blocking.matmul) * step_bytes));
}

Buffer PackedRows::image(Kernel& kernel, const Index& row_block, const Index& step) const {
  return kernel.buffer(images_).from(((row_block * steps_) + step) * image_.bytes(), DType::i8);
}

Buffer PackedRows::scales(Kernel& kernel, const Index& row_block) const {
  return kernel.buffer(scales_).from(row_block * image_.rows, DType::f32);
}

} // namespace fhc::cuda
