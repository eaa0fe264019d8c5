// How a job's tensors are divided among the blocks of a GPU, so that no block reads what another writes. A
// block can then run all the job's kernels on its pieces, with only its own barrier between them.
#pragma once

#include "compiler/analysis/splits.h"
#include "compiler/analysis/launch_waves.h"

namespace fhc {

/// Those of a large GPU. A job is divided by its shapes alone, whichever GPU runs it.
inline constexpr int64_t typical_multiprocessors = 132;
/// The shared memory in which a block keeps its pieces of a matmul's left operand and products.
inline constexpr int64_t max_staged_bytes = 64 << 10;
/// What the rows of such a piece are padded by, at most.
inline constexpr int64_t max_staged_padding = 32;

/// One way to cut all kernels of a job alike.
struct Direction {
  struct Access {
    Along along;
    bool is_written = false;
  };

  Dim grain = 0;
  DenseMap<Operation*, const Cut*> cuts = DenseMap<Operation*, const Cut*>(); ///< by launch
  DenseMap<PlaceAttr, Access> buffers = DenseMap<PlaceAttr, Access>();
};

struct Division {
  /// For each direction, the axis that it cuts in a space of the launch's kernel, or in a written buffer.
  Axes axes_of(LaunchOp launch, Value space) const;
  Axes axes_of(PlaceAttr written) const;
  /// The shape of one piece. An axis that is not cut may have a run-time extent.
  Shape piece_of(Shape whole, const Axes& axes) const;
  Dim piece_count() const { return element_count(counts); }

  SmallVector<Direction, 0> directions = {};
  Shape counts = {}; ///< of pieces in each direction
};

/// Each buffer of a job must have a place of its own. A division lasts as long as its divider.
class Divider {
public:
  explicit Divider(ModuleOp module) : symbols_(module) {}

  /// Into about one piece for each multiprocessor. Gives nothing unless a block has code for each kernel,
  /// and its pieces have fixed shapes that fit its memory.
  std::optional<Division> divide(const Job& job);

  KernelOp kernel_of(LaunchOp launch) { return symbols_.lookup<KernelOp>(launch.getKernelAttr().getAttr()); }
  /// The most elements of any value that the kernel goes over or sums.
  static int64_t visited_elements(KernelOp kernel);

private:
  SmallVector<Direction, 0> extend(ArrayRef<Direction> directions, LaunchOp launch);
  bool is_across(const Division& division, const Direction& direction, ArrayRef<LaunchOp> launches);
  bool fits(const Division& division, LaunchOp launch);

  mlir::SymbolTable symbols_;
  DenseMap<Operation*, SmallVector<Cut, 0>> cuts_; ///< by kernel
};

} // namespace fhc
