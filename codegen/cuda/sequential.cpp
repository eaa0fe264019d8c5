// Scatter, cumulative sum and top-k. None uses an atomic, so each has one order.
#include "codegen/common/lines.h"
#include "codegen/common/numerics.h"
#include "codegen/cuda/long_top_k.h"
#include "codegen/cuda/loop.h"

namespace fhc::cuda {
namespace {

/// A scatter's lines are split by position until about this many threads have work.
constexpr int64_t enough_threads = 1 << 14;

/// The lanes take adjacent positions, and each gets the sum of those before it from ever larger groups.
void cumsum_by_warp(Kernel& kernel, CumsumOp op, const Line& line) {
  IndexBuilder& indices = kernel.indices;
  const fh::Type& type = type_of(op);
  const Index length = indices.of(type.shape[op.getAxis()]);
  const Val zero = identity_of(kernel.code, Function::add, type.dtype);
  indices.fold(length, warp_size, {zero}, [&](const Index& first, const Vals& before) {
    const Coordinates at = line.through(min(first + kernel.lane, length - 1));
    Val own = kernel.elements.at(op.getInput(), at);
    Val group = own;
    for (int64_t bit = 1; bit < warp_size; bit *= 2) {
      const Val other = kernel.from_other_lane(group, bit);
      own = select(ne(indices.value(kernel.lane) & bit, 0), other + own, own);
      group = group + other;
    }
    kernel.code.when(indices.value(first + kernel.lane) < indices.value(length),
                     [&] { kernel.result(op).store(indices.flatten(at, type.shape), before[0] + own); });
    return Vals{before[0] + group};
  });
}

/// An element of a row, and its position; -1 stands for none.
struct Candidate {
  Val value;
  Val position;

  Val precedes(const Candidate& other) const {
    return beats(value, other.value) | (~beats(other.value, value) & (position < other.position));
  }
  /// This one, if it is `eligible` and better than `other`.
  Vals or_else(const Candidate& other, Val eligible) const {
    const Val wins = eligible & ((other.position < 0) | precedes(other));
    return {select(wins, value, other.value), select(wins, position, other.position)};
  }
};

} // namespace

void emit_scatter(Launches& launches, ScatterOp op) {
  const fh::Type& type = type_of(op);
  const int64_t lines = std::max<int64_t>(1, element_count(type.with_extent(op.getAxis(), 1).shape).max());
  const int64_t wanted = std::min(enough_threads / lines, type.shape[op.getAxis()].max());
  const auto shares = static_cast<int64_t>(llvm::bit_floor<uint64_t>(std::clamp<int64_t>(wanted, 1, 64)));
  const Shape before = subshape(type.shape, 0, op.getAxis());
  const Shape after = subshape(type.shape, op.getAxis() + 1, type.rank());
  const Shape items = {element_count(before), shares, element_count(after)};
  launches.add(128, [&](Kernel& kernel) {
    IndexBuilder& indices = kernel.indices;
    kernel.for_each_by_thread(
        indices.of(element_count(items)), element_count(items).max(), [&](const Index& i) {
          const Coordinates item = indices.unflatten(i, items);
          scatter_line(kernel, op,
                       {indices.unflatten(item[0], before), indices.unflatten(item[2], after), {}}, item[1],
                       shares);
        });
  });
}

void emit_cumsum(Kernel& kernel, CumsumOp op, const Piece& piece) {
  IndexBuilder& indices = kernel.indices;
  const fh::Type& type = type_of(op);
  const int64_t axis = op.getAxis();
  Piece starts = piece;
  starts.shape[axis] = 1;
  const Dim lines = element_count(starts.shape);
  const auto line_at = [&](const Index& number) {
    const Coordinates start = starts.at(indices, number);
    return Line{
        Coordinates(ArrayRef(start).take_front(axis)), Coordinates(ArrayRef(start).drop_front(axis + 1)), {}};
  };
  if (2 * lines.max() >= piece.ample_threads() || type.shape[axis].max() < warp_size / 4)
    return kernel.for_each_by_thread(indices.of(lines), lines.max(),
                                     [&](const Index& line) { cumsum_line(kernel, op, line_at(line)); });
  kernel.for_each_by_warp(indices.of(lines), lines.max(),
                          [&](const Index& line) { cumsum_by_warp(kernel, op, line_at(line)); });
}

void emit_cumsum(Launches& launches, CumsumOp op) {
  launches.add(loop_threads, [&](Kernel& kernel) { emit_cumsum(kernel, op, Piece::whole(op)); });
}

// A warp takes a row, and in each of k passes finds the best element that comes after the last one found.
void emit_top_k(Launches& launches, TopKOp op) {
  if (has_few_long_rows(op)) return emit_long_top_k(launches, op);
  const fh::Type& input = type_of(op.getInput());
  const Shape row_shape = subshape(input.shape, 0, input.rank() - 1);
  const Dim rows = element_count(row_shape);
  const int64_t k = shape_of(op).back().value();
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
