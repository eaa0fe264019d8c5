// Element-wise kernels, which have no hero. A thread takes 16 bytes at a time. If the kernel reduces along
// its rows, as a softmax does, a warp or a part of one takes each row.
#include "codegen/cuda/loop.h"

#include "compiler/analysis/memory_order.h"
#include "compiler/analysis/partition.h"
#include "compiler/ir/properties.h"

namespace fhc::cuda {
namespace {

/// Finds the reductions that some values depend on.
struct Needed {
  explicit Needed(ArrayRef<Value> values) {
    // The flag says whether all ops on the way are element-wise.
    llvm::SetVector<std::pair<Operation*, int>> reached;
    const auto reach = [&](mlir::ValueRange operands, bool is_in_step) {
      for (const Value operand : operands)
        if (Operation* op = operand.getDefiningOp(); op != nullptr && !is_hero(op))
          reached.insert({op, is_in_step ? 1 : 0});
    };
    reach(values, true);
    for (size_t visited = 0; visited < reached.size();) {
      const auto [op, is_in_step] = reached[visited++];
      if (auto reduce = dyn_cast<ReduceOp>(op)) (is_in_step != 0 ? in_step : others).push_back(reduce);
      reach(op->getOperands(), is_in_step != 0 && isa<MapOp, ConvertOp, ReshapeOp>(op));
    }
  }

  /// Gives 0 if there is no reduction along rows.
  int64_t vectors_in_longest_row() const {
    int64_t longest = 0;
    for (ReduceOp reduce : llvm::concat<const ReduceOp>(in_step, others)) {
      if (!is_along_rows(reduce)) continue;
      const Shape& shape = shape_of(reduce.getInput());
      const Dim& extent = shape[last_long_axis(shape).value_or(0)];
      longest = std::max({longest, int64_t{1}, extent.max() / lanes_along(extent)});
    }
    return longest;
  }

  /// Whether teams of threads that meet at barriers can do all the reductions that are worth sharing.
  bool suits_teams() const {
    return !in_step.empty() && llvm::none_of(others, [&](ReduceOp reduce) {
      return is_along_rows(reduce) || llvm::is_contained(in_step, reduce);
    });
  }

  SmallVector<ReduceOp> in_step; ///< These have one element for each element of the values.
  SmallVector<ReduceOp> others;
};

void for_each_by_rows(Kernel& kernel, ArrayRef<Value> values, const Tile& tile, int64_t longest,
                      ElementBody body) {
  IndexBuilder& indices = kernel.indices;
  const Dim width = tile.shape.empty() ? Dim(1) : tile.shape.back();
  Tile starts = tile;
  if (!starts.shape.empty()) starts.shape.back() = 1;
  const Dim rows = element_count(starts.shape);
  const int64_t lanes = lanes_along(width);
  const auto team = std::min<int64_t>(warp_size, llvm::PowerOf2Ceil(std::max(longest, width.max() / lanes)));
  const Index vectors = indices.of(width) / lanes;
  kernel.for_each_by_team(team, indices.of(rows) * min(vectors, 1), rows.max(), [&](const Index& row) {
    if (width == 1 && kernel.overwrites_argument) {
      // The whole team computes a row's only element, and one lane stores it.
      for (const Value value : values) kernel.elements.at(value, starts.at(indices, row));
      kernel.warp_barrier();
    }
    kernel.for_each_from(kernel.lane % team, vectors, team, [&](const Index& i) {
      Coordinates coordinates = starts.at(indices, row);
      if (width != 1) coordinates.back() = (coordinates.back() + (i * lanes)).along_lanes(lanes);
      body(coordinates, {lanes});
    });
  });
}

} // namespace

Coordinates Tile::at(IndexBuilder& indices, const Index& number) const {
  Coordinates coordinates = indices.unflatten(number, shape);
  for (const auto [coordinate, first] : llvm::zip_equal(coordinates, origin)) coordinate = coordinate + first;
  return coordinates;
}

int64_t Tile::ample_threads() const {
  return loop_threads * (is_for_one_block ? 1 : typical_multiprocessors);
}

bool is_along_rows(ReduceOp op) {
  const std::optional<int64_t> last = last_long_axis(shape_of(op.getInput()));
  return last && llvm::is_contained(op.getAxes(), *last);
}

int64_t lanes_in(const Tile& tile, const Shape& whole) {
  const std::optional<int64_t> last = last_long_axis(whole);
  // For a small tile latency counts most, so more threads each take less.
  const bool is_small = tile.is_for_one_block && element_count(tile.shape).max() <= loop_threads;
  return last && !is_small ? lanes_along(tile.shape[*last]) : 1;
}

void for_each_element(Kernel& kernel, ArrayRef<Value> values, const Tile& tile, ElementBody body) {
  const Needed reductions(values);
  if (reductions.suits_teams()) return for_each_reduced(kernel, values, reductions.in_step, tile, body);
  if (const int64_t longest = reductions.vectors_in_longest_row(); longest > 0)
    return for_each_by_rows(kernel, values, tile, longest, body);
  const Dim count = element_count(tile.shape);
  const int64_t lanes = lanes_in(tile, shape_of(values.front()));
  kernel.for_each_by_thread(kernel.indices.of(count) / lanes, count.max() / lanes, [&](const Index& i) {
    body(tile.at(kernel.indices, (i * lanes).along_lanes(lanes)), {lanes});
  });
}

void emit_loop(Kernel& kernel, const Tile& tile) {
  SmallVector<Value> values = {loop_root(kernel.op)};
  for (const Value yielded : kernel.op.getYielded().drop_front())
    values.push_back(Kernel::computed_part(yielded));
  for_each_element(kernel, values, tile,
                   [&](const Coordinates& at, const Lanes& lanes) { kernel.produce_all(at, lanes); });
}

void emit_loop(Launches& launches) {
  const Tile whole = Tile::whole(loop_root(launches.op));
  if (element_count(whole.shape).max() > 0)
    launches.add(loop_threads, [&](Kernel& kernel) { emit_loop(kernel, whole); });
}

} // namespace fhc::cuda
