// Partitions a job's tensors into tiles, one for each block of a GPU, so that no block reads what another
// writes. This is the legality test of vertical fusion: a block can then run all the job's kernels on its
// tiles, with only its own barrier between them.
//
// For example, two matmuls with a norm between them can be partitioned by rows, but not by columns, since the
// norm reads whole rows. A recurrence over [batch, heads, ...] can be partitioned along both axes at once.
#pragma once

#include "compiler/analysis/launch_waves.h"
#include "compiler/analysis/splits.h"

namespace fhc {

/// A large GPU has this many multiprocessors. A partition depends only on shapes, whichever GPU runs it.
inline constexpr int64_t typical_multiprocessors = 132;
/// A block has this much shared memory for its tiles of a matmul's left operand and products.
inline constexpr int64_t max_shared_tile_bytes = 64 << 10;
/// The rows of such a tile are padded by at most this many elements.
inline constexpr int64_t max_shared_tile_padding = 32;

/// One axis of a partition: a split of each of the job's kernels, such that they agree on every written
/// buffer.
struct PartitionAxis {
  struct Access {
    AxisSplit axis_split;
    bool is_written = false;
  };

  Dim max_tiles = 0;
  /// The key is a launch.
  DenseMap<Operation*, const KernelSplit*> splits = DenseMap<Operation*, const KernelSplit*>();
  DenseMap<PlaceAttr, Access> buffers = DenseMap<PlaceAttr, Access>();
};

struct Partition {
  /// For each partition axis, these give the tensor axis that it splits: in an iteration space of the
  /// launch's kernel, or in a written buffer.
  Axes axes_of(LaunchOp launch, Value iteration_space) const;
  Axes axes_of(PlaceAttr written) const;
  /// Gives the shape of one tile. An axis that is not split may have a run-time extent.
  Shape tile_for(Shape whole, const Axes& axes) const;
  Dim tile_count() const { return element_count(counts); }

  SmallVector<PartitionAxis, 0> partition_axes = {};
  Shape counts = {}; ///< These count the tiles along each partition axis.
};

/// Each buffer of a job must have a place of its own. A partition must not outlive its partitioner.
class Partitioner {
public:
  explicit Partitioner(ModuleOp module) : symbols_(module) {}

  /// Makes about one tile for each multiprocessor. Gives nothing unless a single block can run each kernel,
  /// and its tiles have static shapes that fit its shared memory.
  std::optional<Partition> try_partition(const Job& job);

  KernelOp kernel_of(LaunchOp launch) { return symbols_.lookup<KernelOp>(launch.getKernelAttr().getAttr()); }
  /// Gives the number of elements of the largest value that the kernel iterates over or reduces.
  static int64_t visited_elements(KernelOp kernel);

private:
  SmallVector<PartitionAxis, 0> extend(ArrayRef<PartitionAxis> partition_axes, LaunchOp launch);
  bool is_orthogonal(const Partition& partition, const PartitionAxis& partition_axis,
                     ArrayRef<LaunchOp> launches);
  bool fits(const Partition& partition, LaunchOp launch);

  mlir::SymbolTable symbols_;
  DenseMap<Operation*, SmallVector<KernelSplit, 0>> splits_; ///< The key is a kernel.
};

} // namespace fhc
