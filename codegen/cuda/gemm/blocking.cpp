#include "codegen/cuda/gemm/blocking.h"

#include <numeric>

namespace fhc::cuda {
namespace {

/// Gives the sibling set's contractions, and all ops that depend on them.
llvm::DenseSet<Operation*> consumers_of(const SiblingSet& sibling_set) {
  llvm::DenseSet<Operation*> consumers(sibling_set.heroes.begin(), sibling_set.heroes.end());
  for (Operation& op : sibling_set.heroes.front()->getBlock()->without_terminator())
    if (llvm::any_of(op.getOperands(), [&](Value x) { return consumers.contains(x.getDefiningOp()); }))
      consumers.insert(&op);
  return consumers;
}

/// Gives the quotient and the remainder of a task number, in 32 bits. A 64-bit division by a run-time number
/// is a call, after which ptxas no longer knows that values are uniform, and keeps them in each thread's
/// registers.
std::pair<Index, Index> divide_tasks(IndexBuilder& indices, const Index& tasks, const Index& divisor) {
  if (divisor.as_constant()) return {tasks / divisor, tasks % divisor};
  const Val dividend = narrow(indices, tasks);
  const Val quotient = divide_unsigned(dividend, narrow(indices, divisor));
  return {widen(indices, quotient), widen(indices, dividend - (quotient * narrow(indices, divisor)))};
}

} // namespace

Blocking::Blocking(const Contractions& matmul, int64_t rows, function_ref<int64_t(const SiblingSet&)> wants,
                   int64_t step)
    : matmul(&matmul), sibling_sets(matmul.sibling_sets), rows(rows) {
  for (SiblingSet& sibling_set : sibling_sets) {
    const int64_t least = std::lcm(sibling_set.group_width, step);
    sibling_set.block_columns = std::max(wants(sibling_set) / least * least, least);
  }
}

int64_t Blocking::row_blocks(SizeOf size_of) const {
  if (matmul->sorted_experts > 0) return (size_of(matmul->batch_count()) / rows) + matmul->sorted_experts;
  return size_of(matmul->batch_count()) * llvm::divideCeilSigned(size_of(matmul->row_count()), rows);
}

int64_t Blocking::column_blocks(SizeOf size_of) const {
  int64_t count = 0;
  for (const SiblingSet& sibling_set : sibling_sets)
    count += llvm::divideCeilSigned(size_of(sibling_set.columns), sibling_set.block_columns);
  return count;
}

int64_t Blocking::tasks(SizeOf size_of) const {
  return row_blocks(size_of) * column_blocks(size_of) * k_splits;
}

Index Blocking::row_blocks(IndexBuilder& indices) const {
  if (matmul->sorted_experts > 0) return (indices.of(matmul->batch_count()) / rows) + matmul->sorted_experts;
  return indices.of(matmul->batch_count()) * ceil_div(indices.of(matmul->row_count()), rows);
}

RowBlock Blocking::row_block(IndexBuilder& indices, const Index& number) const {
  const Index all = indices.of(matmul->row_count());
  const auto [batch, within] = matmul->batch_count() == 1
                                   ? std::pair(Index(0), number)
                                   : divide_tasks(indices, number, ceil_div(all, rows));
  const Index first = within * rows;

  return {indices.unflatten(batch, matmul->batch_shape), first,
          all.is_multiple_of(rows) ? rows : min(all - first, rows)};
}

void Blocking::with_row_block(Kernel& kernel, const Index& number,
                              function_ref<void(const RowBlock&)> body) const {
  IndexBuilder& indices = kernel.indices;
  if (!sorted) return body(row_block(indices, number));
  const Index first = sorted->start(kernel, number);
  const Index count = sorted->start(kernel, number + 1) - first;
  kernel.code.when(indices.value(count) > 0, [&] {
    body({indices.unflatten(sorted->row_at(kernel, first), matmul->batch_shape), first, count, &*sorted});
  });
}

void Blocking::for_each_task(Kernel& kernel, function_ref<void(const Task&)> body,
                             function_ref<void(const RowBlock&)> prepare) const {
  IndexBuilder& indices = kernel.indices;
  const auto blocks_of = [&](const SiblingSet& sibling_set) {
    return ceil_div(indices.of(sibling_set.columns), sibling_set.block_columns);
  };
  const Index down = row_blocks(indices);
  Index across = 0;
  for (const SiblingSet& sibling_set : sibling_sets) across = across + blocks_of(sibling_set);
  // Consecutive tasks run along the shorter side of the result, so that they find the larger operand in the
  // L2 cache.
  const bool goes_down = row_blocks(at_bound) <= column_blocks(at_bound);

  kernel.for_each_task(down * across * k_splits, tasks(at_bound), [&](const Index& number) {
    const auto [slow, fast] = divide_tasks(indices, number / k_splits, goes_down ? down : across);
    const Index row_number = goes_down ? fast : slow;
    Index within = goes_down ? slow : fast;

    with_row_block(kernel, row_number, [&](const RowBlock& block) {
      const Index first_row =
          sorted ? block.first
                 : (indices.flatten(block.batch, matmul->batch_shape) * indices.of(matmul->row_count())) +
                       block.first;
      if (prepare) prepare(block);
      for (const SiblingSet& sibling_set : sibling_sets) {
        const Val position = indices.value(within);
        kernel.code.when((position >= 0) & (position < indices.value(blocks_of(sibling_set))), [&] {
          const int64_t width = sibling_set.block_columns;
          const Index all = indices.of(sibling_set.columns);
          const Index first = indices.of(position) * width;
          body({sibling_set, block, row_number, first_row, first,
                all.is_multiple_of(width) ? width : min(all - first, width), number % k_splits});
        });
        within = within - blocks_of(sibling_set);
      }
    });
    kernel.barrier();
  });
}

void Blocking::finish(Kernel& kernel, const Task& task, ArrayRef<AccumulatorReader> tiles) const {
  // An epilogue never mixes rows, so it asks only for the row that is being finished.
  const auto row_in_tile = std::make_shared<Index>();
  for (auto [hero, tile] : llvm::zip_equal(task.sibling_set.heroes, tiles))
    kernel.elements.bind(ContractOp(hero), [&kernel, matmul = matmul, task, row_in_tile,
                                            tile = tile](const Coordinates& at, const Lanes& lanes) {
      const Index row =
          task.rows.sorted != nullptr ? *row_in_tile : matmul->row_of(kernel.indices, at) - task.first_row;
      return tile(row, at.back() - task.first_column, lanes);
    });
  const llvm::DenseSet<Operation*> consumers = consumers_of(task.sibling_set);
  for (const Value yielded : matmul->results_of(task.sibling_set))
    if (consumers.contains(yielded.getDefiningOp())) produce(kernel, task, yielded, *row_in_tile);
}

void Blocking::produce(Kernel& kernel, const Task& task, Value yielded, Index& row_in_tile) const {
  IndexBuilder& indices = kernel.indices;
  const auto own = [&](const Index& columns) {
    return matmul->own_columns(yielded, task.sibling_set, columns);
  };
  const int64_t width = own(indices.of(Dim(task.sibling_set.block_columns))).as_constant().value_or(0);
  if (width == 0) return;
  const bool fills_vectors = rows * width >= vector_lanes * kernel.threads && width % vector_lanes == 0;
  const int64_t lanes = fills_vectors ? lanes_along(matmul->own_columns(yielded)) : 1;
  const int64_t in_row = width / lanes;
  const Index existing = own(task.columns) / lanes;
  const Index items = task.rows.count * in_row;
  // A large tile has its multiprocessor to itself, so only a thread's own next items can hide a load's
  // latency.
  constexpr int64_t most_at_once = 4;
  const int64_t at_once = rows * in_row >= 3 * most_at_once * kernel.threads ? most_at_once : 1;

  kernel.for_each_from(kernel.thread, items, at_once * kernel.threads, [&](const Index& first) {
    SmallVector<std::tuple<Val, Coordinates, Val>, most_at_once> results;
    for (int64_t iteration = 0; iteration < at_once; ++iteration) {
      const Index item = first + (iteration * kernel.threads);
      const Coordinates place =
          indices.unflatten(iteration == 0 ? item : min(item, items - 1), {rows, in_row});
      const Index vector = existing == in_row ? place[1] : min(place[1], existing - 1);
      row_in_tile = place[0];
      const Index row = task.first_row + row_in_tile;
      const Coordinates at =
          matmul->coordinates(indices, yielded, sorted ? sorted->row_at(kernel, row) : row,
                              (own(task.first_column) + (vector * lanes)).along_lanes(lanes));
      results.emplace_back((indices.value(item) < indices.value(items)) &
                               (indices.value(place[1]) < indices.value(existing)),
                           at, kernel.elements.at(Kernel::computed_part(yielded), at, {lanes}));
    }
    for (const auto& [exists, at, value] : results)
      kernel.code.when(exists, [&, &at = at, &value = value] { kernel.store(yielded, at, value, {lanes}); });
  });
}

} // namespace fhc::cuda
