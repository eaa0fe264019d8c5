// Scatter-add. Each element has one thread that adds to it, so there is no atomic and one order.
#include "codegen/common/scatter.h"
#include "codegen/cuda/kernel.h"

namespace fhc::cuda {
namespace {

/// A scatter's lines are split by position until about this many threads have work.
constexpr int64_t enough_threads = 1 << 14;

} // namespace

void emit_scatter(Launches& launches, ScatterOp op) {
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

} // namespace fhc::cuda
