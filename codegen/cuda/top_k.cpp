// Top-k by repeated selection. A warp takes a row, and in each of k passes finds the best element that ranks
// after the last one found.
#include "codegen/common/lines.h"
#include "codegen/common/numerics.h"
#include "codegen/cuda/long_top_k.h"
#include "codegen/cuda/merge_sort.h"

namespace fhc::cuda {
namespace {

/// With more passes than this, sorting the row is quicker.
constexpr int64_t most_passes = 128;

/// An element of a row, and its position; -1 stands for none.
struct Candidate {
  Val value;
  Val position;

  Val precedes(const Candidate& other) const {
    return beats(value, other.value) | (~beats(other.value, value) & (position < other.position));
  }
  /// Gives this candidate if it is `eligible` and better than `other`, and otherwise `other`.
  Vals or_else(const Candidate& other, Val eligible) const {
    const Val wins = eligible & ((other.position < 0) | precedes(other));
    return {select(wins, value, other.value), select(wins, position, other.position)};
  }
};

/// A large k takes a whole sort.
void emit_sorted_top_k(Launches& launches, TopKOp op) {
  const fh::Type& input = type_of(op.getInput());
  const int64_t k = shape_of(op).back().value();
  const auto key = [&](Kernel& kernel, const Index& element) {
    return kernel.elements.at(op.getInput(), kernel.indices.unflatten(element, input.shape));
  };
  const auto take = [&](Kernel& kernel, const Index& row, const Index& rank, Val position) {
    kernel.result(op).store((row * k) + rank, position);
  };
  const Dim rows = element_count(subshape(input.shape, 0, input.rank() - 1));
  emit_sort(launches, {rows, input.shape.back(), k, input.dtype, key, take});
}

} // namespace

void emit_top_k(Launches& launches, TopKOp op) {
  if (has_few_long_rows(op)) return emit_long_top_k(launches, op);
  const fh::Type& input = type_of(op.getInput());
  const Shape row_shape = subshape(input.shape, 0, input.rank() - 1);
  const Dim rows = element_count(row_shape);
  const int64_t k = shape_of(op).back().value();
  if (k > most_passes) return emit_sorted_top_k(launches, op);
  launches.add(128, [&](Kernel& kernel) {
    IndexBuilder& indices = kernel.indices;
    Builder& code = kernel.code;
    const Vals none = {code.constant(register_type(code, input.dtype), 0),
                       code.constant(code.ops.getI32Type(), -1)};
    kernel.for_each_by_warp(indices.of(rows), rows.max(), [&](const Index& row) {
      const Line line{indices.unflatten(row, row_shape), {}, {}};
      indices.fold(k, 1, none, [&](const Index& slot, const Vals& found) {
        const Candidate last{found[0], found[1]};
        Vals best = kernel.fold_from(
            kernel.lane, indices.of(input.shape.back()), warp_size, none,
            [&](const Index& i, const Vals& so_far) {
              const Candidate next{kernel.elements.at(op.getInput(), line.through(i)),
                                   convert(indices.value(i), DType::i64, DType::i32)};
              return next.or_else({so_far[0], so_far[1]}, (last.position < 0) | last.precedes(next));
            });
        for (int64_t bit = 1; bit < warp_size; bit *= 2) {
          const Candidate other{kernel.from_other_lane(best[0], bit), kernel.from_other_lane(best[1], bit)};
          best = other.or_else({best[0], best[1]}, other.position >= 0);
        }
        code.when(eq(indices.value(kernel.lane), 0),
                  [&] { kernel.result(op).store((row * k) + slot, best[1]); });
        return best;
      });
    });
  });
}

} // namespace fhc::cuda
