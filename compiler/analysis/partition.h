// How a job's tensors are divided among the blocks of a GPU, so that no block reads what another writes. A
// block can then run all the job's kernels on its pieces, with only its own barrier between them.
#pragma once

#include "compiler/analysis/launch_waves.h"
#include "compiler/analysis/splits.h"

namespace fhc {

/// Those of a large GPU. A job is divided by its shapes alone, whichever GPU runs it.
inline constexpr int64_t typical_multiprocessors = 132;
/// The shared memory in which a block keeps its pieces of a matmul's left operand and products.
inline constexpr int64_t max_shared_tile_bytes = 64 << 10;
/// What the rows of such a piece are padded by, at most.
inline constexpr int64_t max_shared_tile_padding = 32;

/// One way to cut all kernels of a job alike.
struct PartitionAxis {
  struct Access {
    AxisSplit axis_split;
    bool is_written = false;
  };

  Dim max_tiles = 0;
  DenseMap<Operation*, const KernelSplit*> splits = DenseMap<Operation*, const KernelSplit*>(); ///< by launch
  DenseMap<PlaceAttr, Access> buffers = DenseMap<PlaceAttr, Access>();
};

struct Partition {
  /// For each direction, the axis that it cuts in a space of the launch's kernel, or in a written buffer.
  Axes axes_of(LaunchOp launch, Value iteration_space) const;
  Axes axes_of(PlaceAttr written) const;
  /// The shape of one piece. An axis that is not cut may have a run-time extent.
  Shape tile_for(Shape whole, const Axes& axes) const;
  Dim tile_count() const { return element_count(counts); }

  SmallVector<PartitionAxis, 0> partition_axes = {};
  Shape counts = {}; ///< of pieces in each direction
};

/// Each buffer of a job must have a place of its own. A division lasts as long as its divider.
class Partitioner {
public:
  explicit Partitioner(ModuleOp module) : symbols_(module) {}

  /// Into about one piece for each multiprocessor. Gives nothing unless a block has code for each kernel,
  /// and its pieces have fixed shapes that fit its memory.
  std::optional<Partition> try_partition(const Job& job);

  KernelOp kernel_of(LaunchOp launch) { return symbols_.lookup<KernelOp>(launch.getKernelAttr().getAttr()); }
  /// The most elements of any value that the kernel goes over or sums.
  static int64_t visited_elements(KernelOp kernel);

private:
  SmallVector<PartitionAxis, 0> extend(ArrayRef<PartitionAxis> partition_axes, LaunchOp launch);
  bool is_orthogonal(const Partition& partition, const PartitionAxis& partition_axis,
                     ArrayRef<LaunchOp> launches);
  bool fits(const Partition& partition, LaunchOp launch);

  mlir::SymbolTable symbols_;
  DenseMap<Operation*, SmallVector<KernelSplit, 0>> splits_; ///< by kernel
};

} // namespace fhc
