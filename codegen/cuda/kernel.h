// What the generator of any GPU kernel works with. A kernel of the dialect becomes one launch, or a few.
//
// The grid is the runtime's choice, so every loop over tasks or items strides by it, and no result depends on
// it.
#pragma once

#include "codegen/common/kernel.h"
#include "codegen/cuda/target.h"

namespace fhc::cuda {

inline constexpr int64_t warp_size = 32;
/// The f32 elements of a 16-byte access.
inline constexpr int64_t vector_lanes = 4;

/// Memory that the launches of one kernel share. It holds nothing at first.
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
  SmallVector<Value> tensors = {}; ///< the arguments, and then the results
  int64_t taken_shared_bytes = 0;
  Operation* wait = nullptr; ///< for earlier launches
};

/// One launch. Buffers are aligned to 16 bytes, and `Buffer::from` must keep them so.
class Kernel final : public fhc::Kernel, private Elements::Team {
public:
  /// The frame must outlive it.
  Kernel(KernelOp op, Builder& builder, const Frame& frame);

  /// A block's own memory. It holds nothing at first.
  Buffer shared(DType dtype, int64_t count);
  Buffer buffer(const Workspace& workspace);
  int64_t warps() const { return threads / warp_size; }

  /// `most` bounds `count`. Each task goes to one block, and all its threads run `body`. Nothing is hoisted
  /// out of that, and it needs a barrier at its end if the next task could overwrite what this one reads.
  void for_each_task(const Index& count, int64_t most, function_ref<void(Index)> body);
  /// Each item goes to one warp of the grid, or to one thread.
  void for_each_by_warp(const Index& count, int64_t most, function_ref<void(Index)> body);
  void for_each_by_thread(const Index& count, int64_t most, function_ref<void(Index)> body);
  /// Or to a team of `size` adjacent lanes, a power of two, which within `body` stands for the warp in
  /// shuffles and shared reductions.
  void for_each_by_team(int64_t size, const Index& count, int64_t most, function_ref<void(Index)> body);

  /// Runs `body` for first, first + step, ... below `count`. With `thread` and `threads` that shares a loop
  /// among a block, and with `lane` and `warp_size` among a warp. With `block_turns`, it sums in blocks.
  Vals fold_from(const Index& first, const Index& count, int64_t step, const Vals& carried,
                 function_ref<Vals(Index, const Vals&)> body, int64_t block_iterations = 0);
  void for_each_from(const Index& first, const Index& count, int64_t step, function_ref<void(Index)> body);

  /// On Hopper a launch starts while earlier ones still run, and until it has waited for them it may read
  /// only frozen weights and write only shared memory. It waits at its start, unless this moves the wait to
  /// here, or to several places. Every thread must pass one, even one without work, since later launches rely
  /// on that.
  void wait_for_earlier();
  void barrier();
  /// Orders the accesses of a warp's lanes, which must all be here.
  void warp_barrier();
  /// The value in the lane whose number differs in these bits. The whole warp must be here.
  Val from_other_lane(Val x, int64_t flipped);
  /// Combines the lanes whose numbers differ only in the bits from `low` up to, but not with, `high`.
  Val combine_lanes(Val x, function_ref<Val(Val, Val)> combine, int64_t low = 1, int64_t high = warp_size);

  int64_t shared_bytes() const { return shared_bytes_; }
  int64_t most_blocks() const { return most_blocks_; }

  const Target& target;
  const int64_t threads;
  Index block; ///< as in the frame
  Index blocks;
  Index thread; ///< within the block
  Index lane;
  Index warp;
  /// How many blocks a multiprocessor must hold at once, which limits a thread's registers. With one, ptxas
  /// never spills to make room for a second.
  int64_t resident_blocks = 1;
  /// 0 at sizes for which the launch does nothing, and else 1. Graphs may then leave it out.
  Dim is_needed = 1;

private:
  bool is_together(const Coordinates& coordinates) override;
  Val fold(ReduceOp reduction, const Dim& extent, Val identity,
           function_ref<Val(Index, const Lanes&)> element, function_ref<Val(Val, Val)> combine) override;

  bool is_uniform(Value value);
  bool is_uniform_control(Operation* op);
  /// `in_block` items are a block's, and this thread starts at `own` among them.
  void stride_by_grid(const Index& count, int64_t most, int64_t in_block, const Index& own,
                      function_ref<void(Index)> body);

  Val workspace_;
  Val shared_;
  Operation* first_wait_;
  int64_t shared_bytes_;
  int64_t most_blocks_ = 1;
  int64_t team_size_ = warp_size;
  DenseMap<Value, bool> uniform_; ///< within a team
};

/// The launches of one kernel, in order.
class Launches {
public:
  virtual ~Launches() = default;
  /// `threads` is a multiple of a warp.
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
/// Within the block, as an i64.
Val thread_number(Builder& code);

/// Of the block's first `threads`, which are all that a kernel has even if it shares a launch with wider
/// ones.
void emit_barrier(Builder& code, int64_t threads);
/// For earlier launches. Gives null if the target's launches do not overlap.
Operation* emit_wait(Builder& code, const Target& target);

/// Emits an instruction without results, across which no access to memory is moved.
Operation* emit_ordered(Builder& code, StringRef instruction);

/// Counts that fit into an i32 take half the registers and instructions as one.
inline Val narrow(IndexBuilder& indices, const Index& index) {
  return cast_to<mlir::arith::TruncIOp>(indices.code.ops.getI32Type(), indices.value(index));
}
inline Index widen(IndexBuilder& indices, Val count) {
  return indices.of(cast_to<mlir::arith::ExtUIOp>(indices.code.ops.getI64Type(), count));
}

/// Whether `divisor` divides the extent in every call.
bool is_multiple(const Dim& extent, int64_t divisor);
/// `vector_lanes` if they divide the extent, and otherwise 1.
int64_t lanes_along(const Dim& extent);

/// Whether a contraction is deeper than any weight, so that its products are summed in blocks.
inline bool has_long_sums(ContractOp op) {
  return !op.getRounds() && shape_of(op.getLhs()).back().max() > 32'768;
}

// The generators: one for each hero, and one for kernels without any.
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
