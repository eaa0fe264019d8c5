#include "compiler/analysis/partition.h"

#include "compiler/ir/properties.h"

namespace fhc {
namespace {

/// Kernels that share no buffer can combine their splits freely, so the search is bounded.
constexpr size_t max_partition_axes = 32;
/// A tile keeps at least one element for each thread.
constexpr int64_t min_tile_elements = 256;

bool has_code_for_tile(Operation& op) {
  if (auto contract = dyn_cast<ContractOp>(op))
    return !is_quantized(contract) && llvm::is_contained({DType::f32, DType::f64}, type_of(contract).dtype);
  return isa<CumsumOp>(op) || !is_hero(&op);
}

void touch(PartitionAxis& partition_axis, Value tensor, const AxisSplit& axis_split, bool writes) {
  const auto [known, is_new] =
      partition_axis.buffers.try_emplace(place_of(tensor), PartitionAxis::Access{axis_split});
  PartitionAxis::Access& access = known->second;
  if (!is_new) access.axis_split = meet(access.axis_split, axis_split);
  access.is_written |= writes;
  if (access.is_written)
    partition_axis.max_tiles = common_divisor(partition_axis.max_tiles, access.axis_split.max_tiles);
}

/// A run-time extent is split as finely as it can be, since tiles must have static shapes.
Dim count_of_tiles(const Dim& max_tiles, int64_t wanted) {
  if (!max_tiles.is_static()) return max_tiles;
  int64_t count = std::clamp<int64_t>(wanted, 1, max_tiles.value());
  while (max_tiles.value() % count != 0) --count;
  return count;
}

} // namespace

Axes Partition::axes_of(LaunchOp launch, Value iteration_space) const {
  Axes axes;
  for (const PartitionAxis& partition_axis : partition_axes)
    axes.push_back(partition_axis.splits.at(launch)->values.at(iteration_space).axis);
  return axes;
}

Axes Partition::axes_of(PlaceAttr written) const {
  Axes axes;
  for (const PartitionAxis& partition_axis : partition_axes)
    axes.push_back(partition_axis.buffers.at(written).axis_split.axis);
  return axes;
}

Shape Partition::tile_for(Shape whole, const Axes& axes) const {
  for (const auto [axis, count] : llvm::zip_equal(axes, counts))
    whole[axis] = tile_extent(whole[axis], count).value_or(0);
  return whole;
}

int64_t Partitioner::visited_elements(KernelOp kernel) {
  SmallVector<Value> values = iteration_spaces_of(kernel);
  for (ReduceOp reduce : kernel.getOps<ReduceOp>()) values.push_back(reduce.getInput());
  int64_t most = 0;
  for (const Value value : values) most = std::max(most, element_count(shape_of(value)).max());
  return most;
}

SmallVector<PartitionAxis, 0> Partitioner::extend(ArrayRef<PartitionAxis> partition_axes, LaunchOp launch) {
  KernelOp kernel = kernel_of(launch);
  const auto [splits, is_new] = splits_.try_emplace(kernel);
  if (is_new) splits->second = splits_of(kernel);

  SmallVector<PartitionAxis, 0> extended;
  for (const PartitionAxis& partition_axis : partition_axes) {
    for (const KernelSplit& split : splits->second) {
      PartitionAxis next = partition_axis;
      next.max_tiles =
          next.splits.empty() ? split.max_tiles : common_divisor(next.max_tiles, split.max_tiles);
      next.splits[launch] = &split;
      for (const auto [tensor, argument] : llvm::zip(launch.getOperands(), kernel.getBody()->getArguments()))
        touch(next, tensor, split.values.lookup(argument), false);
      for (const auto [tensor, yielded] : llvm::zip(launch.getResults(), kernel.getYielded()))
        touch(next, tensor, split.values.lookup(yielded), true);
      if (next.max_tiles != 1 && extended.size() < max_partition_axes) extended.push_back(std::move(next));
    }
  }
  return extended;
}

/// Tells whether the partition axis splits only axes that the partition has so far left whole.
bool Partitioner::is_orthogonal(const Partition& partition, const PartitionAxis& partition_axis,
                                ArrayRef<LaunchOp> launches) {
  return llvm::all_of(launches, [&](LaunchOp launch) {
    return llvm::none_of(iteration_spaces_of(kernel_of(launch)), [&](Value iteration_space) {
      return llvm::is_contained(partition.axes_of(launch, iteration_space),
                                partition_axis.splits.at(launch)->values.at(iteration_space).axis);
    });
  });
}

bool Partitioner::fits(const Partition& partition, LaunchOp launch) {
  KernelOp kernel = kernel_of(launch);
  const size_t heroes = llvm::range_size(kernel.getOps<ContractOp>());
  int64_t shared_bytes = 0;
  for (const auto [number, iteration_space] : llvm::enumerate(iteration_spaces_of(kernel))) {
    const Shape tile =
        partition.tile_for(shape_of(iteration_space), partition.axes_of(launch, iteration_space));
    const Dim elements = element_count(tile);
    if (!elements.is_static() || elements == 0) return false;
    if (heroes == 0 || number > heroes) continue;
    const int64_t width = tile.back().value();
    shared_bytes += elements.value() / width * (width + max_shared_tile_padding) *
                    byte_width(type_of(iteration_space).dtype);
  }
  return shared_bytes <= max_shared_tile_bytes;
}

std::optional<Partition> Partitioner::try_partition(const Job& job) {
  SmallVector<LaunchOp> launches = launches_in(job);
  llvm::erase_if(launches, [&](LaunchOp launch) { return only_reserves(kernel_of(launch)); });
  if (launches.empty()) return std::nullopt;
  SmallVector<PartitionAxis, 0> partition_axes(1);
  int64_t elements = 0;
  for (const LaunchOp launch : launches) {
    // An alias gives one buffer two shapes, whose tiles need not hold the same elements.
    if (!llvm::all_of(*kernel_of(launch).getBody(), has_code_for_tile) || is_alias(launch, kernel_of(launch)))
      return std::nullopt;
    partition_axes = extend(partition_axes, launch);
    elements = std::max(elements, visited_elements(kernel_of(launch)));
  }

  Partition partition;
  const int64_t wanted = std::min(typical_multiprocessors, elements / min_tile_elements);
  for (const bool is_static : {false, true}) {
    for (const PartitionAxis& partition_axis : partition_axes) {
      if (partition_axis.max_tiles.is_static() != is_static ||
          !is_orthogonal(partition, partition_axis, launches))
        continue;
      const Dim count = count_of_tiles(partition_axis.max_tiles, wanted / partition.tile_count().max());
      if (count == 1) continue;
      partition.partition_axes.push_back(partition_axis);
      partition.counts.push_back(count);
    }
  }
  if (!llvm::all_of(launches, [&](LaunchOp launch) { return fits(partition, launch); })) return std::nullopt;
  return partition;
}

} // namespace fhc
