// What the generator of any GPU kernel works with. A kernel of the dialect becomes one launch, or a few.
//
// The runtime chooses the grid, so every loop over tasks or items is a grid-stride loop, and no result
// depends on the grid. With 4 blocks and 10 tasks, block 1 runs tasks 1, 5 and 9.
#pragma once

#include "codegen/common/kernel.h"
#include "codegen/cuda/target.h"
#include "compiler/ir/properties.h"

namespace fhc::cuda {

inline constexpr int64_t warp_size = 32;
/// A 16-byte access has this many f32 elements.
inline constexpr int64_t vector_lanes = 4;

/// Global memory that the launches of one kernel share. It starts uninitialised.
struct Workspace {
  int64_t offset;
  DType dtype;
};

/// What a kernel finds in the function that it is emitted into.
struct Frame {
  const Target& target;
  int64_t threads;
  /// This block's number among those that share the kernel's work, and their count. They may be the whole
  /// grid, a range of it, or this block alone.
  Val block = {};
  Val blocks = {};
  Val workspace = {};
  llvm::StringMap<Val> sizes = {};
  SmallVector<Value> tensors = {}; ///< The arguments come first, and then the results.
  int64_t taken_shared_bytes = 0;
  Operation* wait = nullptr; ///< This op waits for earlier launches.
};

/// Builds the code of one launch. Buffers are aligned to 16 bytes, and `Buffer::from` must keep them so.
class Kernel final : public fhc::Kernel, private Elements::Team {
public:
  /// The frame must outlive the kernel.
  Kernel(KernelOp op, Builder& builder, const Frame& frame);

  /// Allocates shared memory, which starts uninitialised.
  Buffer shared(DType dtype, int64_t count);
  Buffer buffer(const Workspace& workspace);
  int64_t warps() const { return threads / warp_size; }

  /// `most` bounds `count`. Each task goes to one block, and all its threads run `body`. Nothing is hoisted
  /// out of that, and it needs a barrier at its end if the next task could overwrite what this one reads.
  void for_each_task(const Index& count, int64_t most, function_ref<void(Index)> body);
  /// Each item goes to one warp of the grid, or to one thread.
  void for_each_by_warp(const Index& count, int64_t most, function_ref<void(Index)> body);
  void for_each_by_thread(const Index& count, int64_t most, function_ref<void(Index)> body);
  /// Each item goes to a team of `size` adjacent lanes, a power of two. Within `body`, shuffles and shared
  /// reductions cover the team rather than the warp.
  void for_each_by_team(int64_t size, const Index& count, int64_t most, function_ref<void(Index)> body);

  /// Runs `body` for first, first + step, ... below `count`. Passing `thread` and `threads` spreads a loop
  /// over a block, and passing `lane` and `warp_size` over a warp. If `block_iterations` is not 0, the
  /// carried values are summed in blocks of that many iterations, which limits rounding errors.
  Vals fold_from(const Index& first, const Index& count, int64_t step, const Vals& carried,
                 function_ref<Vals(Index, const Vals&)> body, int64_t block_iterations = 0);
  void for_each_from(const Index& first, const Index& count, int64_t step, function_ref<void(Index)> body);

  /// Hopper has programmatic dependent launch: a launch starts while earlier ones still run, and until it has
  /// waited for them it may read only frozen weights and write only shared memory. By default it waits at its
  /// start; calling this moves the wait here, or to several places. Every thread must pass a wait, even one
  /// without work, since later launches rely on that.
  void wait_for_earlier();
  void barrier();
  /// Orders the memory accesses of a warp's lanes, or a team's, which must all call this.
  void warp_barrier();
  /// Gives the value of the lane whose number differs in these bits, by a butterfly shuffle. The whole warp
  /// must call this.
  Val from_other_lane(Val x, int64_t flipped);
  /// Reduces over the lanes whose numbers differ only in the bits from `low` up to, but not including,
  /// `high`. All those lanes get the result.
  Val combine_lanes(Val x, function_ref<Val(Val, Val)> combine, int64_t low = 1, int64_t high = warp_size);

  int64_t shared_bytes() const { return shared_bytes_; }
  int64_t most_blocks() const { return most_blocks_; }

  const Target& target;
  const int64_t threads;
  /// In a vertical fusion, a result may take the place of an argument. Threads that compute an element only
  /// to help with its reduction read that place too, and must have done so before the element is stored.
  const bool overwrites_argument;
  Index block; ///< `Frame` describes `block` and `blocks`.
  Index blocks;
  Index thread; ///< This counts within the block.
  Index lane;
  Index warp;
  /// A multiprocessor must be able to hold this many blocks at once, which limits a thread's registers. With
  /// one, ptxas never spills to make room for a second.
  int64_t resident_blocks = 1;
  /// This is 0 at sizes for which the launch does nothing, and otherwise 1. A CUDA graph leaves the launch
  /// out at those sizes.
  Dim is_needed = 1;

private:
  bool is_together(const Coordinates& coordinates) override;
  Val fold(ReduceOp reduction, const Dim& extent, Val identity,
           function_ref<Val(Index, const Lanes&)> element, function_ref<Val(Val, Val)> combine) override;

  Value team_mask();
  bool is_uniform(Value value);
  bool is_uniform_control(Operation* op);
  /// Emits a grid-stride loop in which a block takes `in_block` items at a time, and this thread item `own`
  /// of those.
  void stride_by_grid(const Index& count, int64_t most, int64_t in_block, const Index& own,
                      function_ref<void(Index)> body);

  Val workspace_;
  Val shared_;
  Operation* first_wait_;
  int64_t shared_bytes_;
  int64_t most_blocks_ = 1;
  int64_t team_size_ = warp_size;
  DenseMap<Value, bool> uniform_; ///< This caches `is_uniform`.
};

/// The launches of one kernel, in order.
class Launches {
public:
  virtual ~Launches() = default;
  /// Adds a launch. `threads` must be a multiple of the warp size.
  virtual void add(int64_t threads, function_ref<void(Kernel&)> body) = 0;

  Workspace workspace(DType dtype, int64_t count) {
    return {std::exchange(workspace_bytes, workspace_bytes + round_up(count * byte_width(dtype), 64)), dtype};
  }

  KernelOp op;
  Target target;
  int64_t workspace_bytes = 0;
};

/// Adds the array that stands for a block's shared memory, which is aligned to 1,024 bytes.
void declare_shared_memory(ModuleOp code);
Val shared_memory(Builder& code);
/// Gives the thread's number within its block, as an i64.
Val thread_number(Builder& code);

/// Emits a barrier for the block's first `threads` threads. A kernel has only those, even if horizontal
/// fusion puts it into a wider block.
void emit_barrier(Builder& code, int64_t threads);
/// Emits the wait for earlier launches. Gives null if the target's launches do not overlap.
Operation* emit_wait(Builder& code, const Target& target);

/// Emits an instruction without results, across which no access to memory is moved.
Operation* emit_ordered(Builder& code, StringRef instruction);

/// These convert between i64 indices and i32, which takes half the registers and instructions.
inline Val narrow(IndexBuilder& indices, const Index& index) {
  return cast_to<mlir::arith::TruncIOp>(indices.code.ops.getI32Type(), indices.value(index));
}
inline Index widen(IndexBuilder& indices, Val count) {
  return indices.of(cast_to<mlir::arith::ExtUIOp>(indices.code.ops.getI64Type(), count));
}

/// Whether `divisor` divides the extent in every call.
bool is_multiple(const Dim& extent, int64_t divisor);
/// Gives `vector_lanes` if that divides the extent, and otherwise 1.
int64_t lanes_along(const Dim& extent);

/// Tells whether K is longer than that of any weight matrix. Such products are summed in blocks, to limit
/// rounding errors.
inline bool has_long_sums(ContractOp op) {
  return !is_quantized(op) && shape_of(op.getLhs()).back().max() > 32'768;
}

// Each hero has a generator, and `emit_loop` serves kernels without a hero.
void emit_loop(Launches& launches);
void emit_matmul(Launches& launches);
void emit_gemv(Launches& launches);
void emit_attention(Launches& launches, AttentionOp op);
void emit_attention_grad(Launches& launches, AttentionGradOp op);
void emit_scatter(Launches& launches, ScatterOp op);
void emit_cumsum(Launches& launches, CumsumOp op);
void emit_top_k(Launches& launches, TopKOp op);
void emit_interleave(Launches& launches, InterleaveOp op);

} // namespace fhc::cuda
