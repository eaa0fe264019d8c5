// Loops over a tensor's elements. They serve a kernel that has the whole grid, and one that a single block
// runs on its tile in a vertical fusion.
#pragma once

#include "codegen/cuda/kernel.h"

namespace fhc::cuda {

inline constexpr int64_t loop_threads = 256;

/// The box within a tensor that the blocks of a frame iterate over.
struct Tile {
  Coordinates origin;
  Shape shape;
  bool is_for_one_block = true;

  /// Gives the whole tensor as one tile, which the whole grid shares.
  static Tile whole(Value tensor) { return {Coordinates(shape_of(tensor).size()), shape_of(tensor), false}; }
  /// Gives the coordinates in the tensor of the tile's element of this number.
  Coordinates at(IndexBuilder& indices, const Index& number) const;
  /// This many threads must have work for no multiprocessor to stand idle.
  int64_t ample_threads() const;
};

using ElementBody = function_ref<void(const Coordinates&, const Lanes&)>;

/// Runs `body` once for each element of a tile of `values`, which all have one shape. It distributes the
/// elements so that threads can cooperate on the reductions that those values need.
void for_each_element(Kernel& kernel, ArrayRef<Value> values, const Tile& tile, ElementBody body);

/// Does the same for values that are element-wise functions of `reductions`. A team of threads computes each
/// element.
void for_each_reduced(Kernel& kernel, ArrayRef<Value> values, ArrayRef<ReduceOp> reductions, const Tile& tile,
                      ElementBody body);

/// `tile` is a tile of the kernel's `loop_root`.
void emit_loop(Kernel& kernel, const Tile& tile);
void emit_cumsum(Kernel& kernel, CumsumOp op, const Tile& tile);

/// Tells whether the reduction runs along the innermost axis of its operand.
bool is_along_rows(ReduceOp op);
/// A thread takes this many elements at a time.
int64_t lanes_in(const Tile& tile, const Shape& whole);

} // namespace fhc::cuda
