// Top-k by bitonic sorting networks, which a warp runs in its registers by shuffles. A block finds the best
// elements of its part of a row, and if there are several parts, a second launch finds the best of those. For
// 128,256 logits and k = 40, each of 63 blocks leaves a sorted list of 64, and one block merges these.
#include "codegen/cuda/long_top_k.h"

#include "codegen/common/lines.h"
#include "codegen/common/numerics.h"

namespace fhc::cuda {
namespace {

constexpr int64_t selecting_warps = 32, most_row_parts = 128;
/// A row is long if k passes over it would visit this many elements.
constexpr int64_t least_visits = 4096, most_long_rows = 256, most_listed = 128;

/// Gives an i64 sort key that is larger for an element that comes earlier in the result. Its low half is
/// ~position.
Val key_of(Val element, DType dtype, Val position) {
  const mlir::Type i32 = element.builder().ops.getI32Type();
  Val rank;
  if (is_float(dtype)) {
    const Val value = convert(element, dtype, DType::f32) + 0.0; // Adding 0 makes the two zeros equal.
    const Val bits = bitcast(i32, value);
    rank = select(ne(value, value), INT32_MAX, bits ^ ((bits >> 31) & INT32_MAX));
  } else {
    rank = convert(element, dtype, DType::i32);
  }
  return (convert(rank, DType::i32, DType::i64) << 32) | (position ^ int64_t{UINT32_MAX});
}

/// Sorts and merges lists of `length` keys, a power of two. A lane holds the places lane, lane + 32 and so
/// on.
class KeyLists {
public:
  KeyLists(Kernel& kernel, int64_t length)
      : kernel_(kernel), length_(length), handed_over_(kernel.shared(DType::i64, kernel.warps() * length)) {}

  Vals each_place(function_ref<Val(const Index&)> key) const {
    Vals list;
    for (int64_t first = 0; first < length_; first += warp_size) list.push_back(key(kernel_.lane + first));
    return list;
  }

  Vals load_rising(const Buffer& lists, const Index& number) const {
    return each_place(
        [&](const Index& place) { return lists.load((number * length_) + (length_ - 1) - place); });
  }

  void store(const Buffer& lists, const Index& number, const Vals& falling) const {
    for (int64_t i = 0; i < std::ssize(falling); ++i)
      lists.store((number * length_) + (i * warp_size) + kernel_.lane, falling[i]);
  }

  Vals sort_rising(Vals list) const {
    for (int64_t run = 2; run <= length_; run *= 2) list = sort_bitonic_runs(list, run, false);
    return list;
  }

  /// Each warp merges the rising lists first, first + step, ..., and then the warps merge their results. The
  /// block's first warp gets the best keys, in falling order.
  Vals best_of(const Index& first, const Index& count, int64_t step,
               function_ref<Vals(const Index&)> rising) const {
    Builder& code = kernel_.code;
    Vals best = kernel_.fold_from(
        first, count, step, Vals(length_ / warp_size, code.i64(INT64_MIN)),
        [&](const Index& number, const Vals& so_far) { return merge(so_far, rising(number)); });
    const Val warp = kernel_.indices.value(kernel_.warp);
    for (int64_t half = kernel_.warps() / 2; half >= 1; half /= 2) {
      code.when((warp >= half) & (warp < 2 * half), [&] { store(handed_over_, kernel_.warp, best); });
      kernel_.barrier();
      best = code.branch(
          warp < half, [&] { return merge(best, load_rising(handed_over_, kernel_.warp + half)); },
          [&] { return best; });
    }
    return best;
  }

private:
  /// This is a bitonic merge: the larger keys of each pair are the better half of both lists, and they fall
  /// and then rise.
  Vals merge(Vals falling, const Vals& rising) const {
    for (const auto& [own, other] : llvm::zip(falling, rising)) own = max(own, other);
    return sort_bitonic_runs(falling, length_, true);
  }

  /// Sorts bitonic runs, so that they alternately fall and rise.
  Vals sort_bitonic_runs(Vals list, int64_t run, bool first_falls) const {
    for (int64_t distance = run / 2; distance >= 1; distance /= 2) {
      Vals next;
      for (int64_t i = 0; i < std::ssize(list); ++i) {
        const Val place = kernel_.indices.value(kernel_.lane) + (i * warp_size);
        const Val other = distance < warp_size ? kernel_.from_other_lane(list[i], distance)
                                               : list[i ^ (distance / warp_size)];
        const Val against_first_run = ne(place & distance, 0) ^ ne(place & run, 0);
        const Val swaps = (other > list[i]) ^ (first_falls ? against_first_run : ~against_first_run);
        next.push_back(select(swaps, other, list[i]));
      }
      list = next;
    }
    return list;
  }

  Kernel& kernel_;
  int64_t length_;
  Buffer handed_over_;
};

void store_positions(Kernel& kernel, TopKOp op, const Index& row, const Vals& best) {
  const int64_t k = shape_of(op).back().value();
  for (int64_t i = 0; i * warp_size < k; ++i) {
    const Index place = kernel.lane + (i * warp_size);
    kernel.code.when(eq(kernel.indices.value(kernel.warp), 0) & (kernel.indices.value(place) < k), [&] {
      const Val position = cast_to<mlir::arith::TruncIOp>(kernel.code.ops.getI32Type(), ~best[i]);
      kernel.result(op).store((row * k) + place, position);
    });
  }
}

} // namespace

bool has_few_long_rows(TopKOp op) {
  const fh::Type& input = type_of(op.getInput());
  const int64_t k = shape_of(op).back().value();
  return k * input.shape.back().max() >= least_visits && byte_width(input.dtype) <= 4 &&
         element_count(subshape(input.shape, 0, input.rank() - 1)).max() <= most_long_rows &&
         k <= most_listed;
}

void emit_long_top_k(Launches& launches, TopKOp op) {
  const fh::Type& input = type_of(op.getInput());
  const Shape row_shape = subshape(input.shape, 0, input.rank() - 1);
  const Dim rows = element_count(row_shape);
  const int64_t k = shape_of(op).back().value();
  const auto listed = static_cast<int64_t>(llvm::bit_ceil<uint64_t>(std::max(k, warp_size)));
  const int64_t parts =
      std::min(most_row_parts, llvm::divideCeilSigned(input.shape.back().max(), selecting_warps * listed));
  const Workspace best_of_parts = launches.workspace(DType::i64, parts > 1 ? rows.max() * parts * listed : 0);

  launches.add(selecting_warps * warp_size, [&](Kernel& kernel) {
    IndexBuilder& indices = kernel.indices;
    const KeyLists lists(kernel, listed);
    const Index length = indices.of(input.shape.back());
    kernel.for_each_task(indices.of(rows * parts), rows.max() * parts, [&](const Index& task) {
      const Coordinates at = indices.unflatten(task, {rows, parts});
      const Line line{indices.unflatten(at[0], row_shape), {}, {}};
      const auto sorted_from = [&](const Index& start) {
        return lists.sort_rising(lists.each_place([&](const Index& place) {
          const Val element = kernel.elements.at(op.getInput(), line.through(min(start + place, length - 1)));
          const Val position = indices.value(start + place);
          return select(position < indices.value(length), key_of(element, input.dtype, position), INT64_MIN);
        }));
      };
      const Vals best = lists.best_of(((at[1] * selecting_warps) + kernel.warp) * listed, length,
                                      parts * selecting_warps * listed, sorted_from);
      if (parts == 1) return store_positions(kernel, op, task, best);
      kernel.code.when(eq(indices.value(kernel.warp), 0),
                       [&] { lists.store(kernel.buffer(best_of_parts), task, best); });
    });
  });
  if (parts == 1) return;

  launches.add(selecting_warps * warp_size, [&](Kernel& kernel) {
    IndexBuilder& indices = kernel.indices;
    const KeyLists lists(kernel, listed);
    kernel.for_each_task(indices.of(rows), rows.max(), [&](const Index& row) {
      const Vals best =
          lists.best_of(kernel.warp, indices.of(Dim(parts)), selecting_warps, [&](const Index& part) {
            return lists.load_rising(kernel.buffer(best_of_parts), (row * parts) + part);
          });
      store_positions(kernel, op, row, best);
    });
  });
}

} // namespace fhc::cuda
