// Scatter. Each element has one thread that writes it, so there is no atomic and one order.
#include "codegen/common/scatter.h"
#include "codegen/common/numerics.h"
#include "codegen/common/sums.h"
#include "codegen/cuda/loop.h"
#include "codegen/cuda/merge_sort.h"

namespace fhc::cuda {
namespace {

/// A scatter's lines are split by position until about this many threads have work.
constexpr int64_t enough_threads = 1 << 14;
/// Up to this many updates, every thread can read all indices in less time than a sort's launches take.
constexpr int64_t max_walked_updates = 512;

/// The updates are sorted by their position, so that those of one position form a segment, in their own
/// order. The thread at the start of a segment applies it, and the others do nothing.
void emit_sorted_scatter(Launches& launches, ScatterOp op) {
  const fh::Type& type = type_of(op);
  const Shape batch = subshape(shape_of(op.getIndices()), 0, op.getBatchRank());
  const Shape listed = listed_shape(op);
  const Dim updates = element_count(listed);
  const auto position_of = [&](Kernel& kernel, const Index& element) {
    const Coordinates at = kernel.indices.unflatten(element, shape_of(op.getIndices()));
    const Index position = kernel.elements.position(op.getIndices(), at, {}, type.shape[op.getAxis()]);
    return convert(kernel.indices.value(position), DType::i64, DType::i32);
  };
  const SortedRuns sorted =
      emit_sort(launches, {element_count(batch), updates, updates.max(), DType::i32, position_of});

  const Shape before = subshape(type.shape, 0, op.getAxis());
  const Shape after = subshape(type.shape, op.getAxis() + 1, type.rank());
  const Shape items = {element_count(before), updates, element_count(after)};
  const int64_t block = is_float(type.dtype) ? terms_in_block : 0;
  launches.add(loop_threads, [&](Kernel& kernel) {
    IndexBuilder& indices = kernel.indices;
    const Buffer keys = kernel.buffer(sorted.keys);
    kernel.for_each_by_thread(
        indices.of(element_count(items)), element_count(items).max(), [&](const Index& i) {
          const Coordinates item = indices.unflatten(i, items);
          const Line line{indices.unflatten(item[0], before), indices.unflatten(item[2], after), {}};
          const Index row = indices.flatten(ArrayRef(line.before).take_front(op.getBatchRank()), batch);
          const Index first = (row * indices.of(updates)) + item[1];
          const Val key = keys.load(first);
          const auto update = [&](const Index& within) {
            const Index number = widen(indices, kernel.buffer(sorted.positions).load(first + within));
            return kernel.elements.at(op.getUpdates(), line.through(indices.unflatten(number, listed)));
          };
          kernel.code.when(eq(indices.value(item[1]), 0) | ne(keys.load(first - min(item[1], 1)), key), [&] {
            const Index count =
                indices.of(count_preceding(kernel, keys, first, indices.value(indices.of(updates) - item[1]),
                                           updates.max(), [&](Val other) { return eq(other, key); }));
            const Index offset = indices.flatten(line.through(widen(indices, key)), type.shape);
            const Buffer target = kernel.result(op);
            if (!op.getAccumulate()) return target.store(offset, update(count - 1));
            const auto add = [&](const Index& within, const Vals& sum) {
              return Vals{apply(Function::add, {sum[0], update(within)}, widened(type.dtype))};
            };
            const Val total = indices.fold(count, 1, {target.load(offset)}, add, block)[0];
            target.store(offset, convert(total, widened(type.dtype), type.dtype));
          });
        });
  });
}

/// A thread goes through all updates, and applies those whose position is in its share.
void emit_walking_scatter(Launches& launches, ScatterOp op) {
  const fh::Type& type = type_of(op);
  const int64_t lines = std::max<int64_t>(1, element_count(type.with_extent(op.getAxis(), 1).shape).max());
  const int64_t wanted = std::min(enough_threads / lines, type.shape[op.getAxis()].max());
  const auto shares = static_cast<int64_t>(llvm::bit_floor<uint64_t>(std::clamp<int64_t>(wanted, 1, 64)));
  const Shape before = subshape(type.shape, 0, op.getAxis());
  const Shape after = subshape(type.shape, op.getAxis() + 1, type.rank());
  const Shape items = {element_count(before), shares, element_count(after)};
  const Workspace partial_sums = launches.workspace(widened(type.dtype), partial_sum_count(op));
  launches.add(128, [&](Kernel& kernel) {
    IndexBuilder& indices = kernel.indices;
    kernel.for_each_by_thread(
        indices.of(element_count(items)), element_count(items).max(), [&](const Index& i) {
          const Coordinates item = indices.unflatten(i, items);
          scatter_line(kernel, op,
                       {indices.unflatten(item[0], before), indices.unflatten(item[2], after), {}},
                       kernel.buffer(partial_sums), item[1], shares);
        });
  });
}

} // namespace

void emit_scatter(Launches& launches, ScatterOp op) {
  const int64_t updates = element_count(listed_shape(op)).max();
  if (updates > max_walked_updates && updates <= INT32_MAX) return emit_sorted_scatter(launches, op);
  emit_walking_scatter(launches, op);
}

} // namespace fhc::cuda
