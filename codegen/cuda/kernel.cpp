#include "codegen/cuda/kernel.h"

#include "codegen/common/sums.h"

#include <llvm/Support/SaveAndRestore.h>
#include <mlir/Dialect/LLVMIR/NVVMDialect.h>
#include <mlir/Dialect/SCF/IR/SCF.h>

namespace fhc::cuda {
namespace {

namespace arith = mlir::arith;
namespace LLVM = mlir::LLVM;
namespace NVVM = mlir::NVVM;

constexpr unsigned shared_address_space = 3;
constexpr const char* shared_symbol = "fh_shared";

bool has_result_in_argument(KernelOp op, ArrayRef<Value> tensors) {
  const size_t arguments = op.getBody()->getNumArguments();
  return llvm::any_of(tensors.drop_front(arguments), [&](Value result) {
    return llvm::is_contained(tensors.take_front(arguments), result);
  });
}

} // namespace

Kernel::Kernel(KernelOp op, Builder& builder, const Frame& frame)
    : fhc::Kernel(op, builder, frame.tensors, 1), target(frame.target), threads(frame.threads),
      overwrites_argument(has_result_in_argument(op, frame.tensors)), block(indices.of(frame.block)),
      blocks(indices.of(frame.blocks)), workspace_(frame.workspace), shared_(shared_memory(builder)),
      first_wait_(frame.wait), shared_bytes_(frame.taken_shared_bytes) {
  code.is_for_gpu = true;
  elements.share_reductions(*this);
  for (const auto& [name, size] : frame.sizes) indices.define_size(name, size);

  const Val id = thread_number(code);
  const Val warp_id = id >> 5;
  uniform_[id.value()] = false;
  uniform_[warp_id.value()] = true;
  thread = indices.of(id);
  lane = indices.of(id & (warp_size - 1));
  warp = indices.of(warp_id);
}

Buffer Kernel::shared(DType dtype, int64_t count) {
  // The kernel's total is checked once it is emitted, but the code for a huge tile would fill the memory
  // first.
  if (count > target.max_shared_bytes() / byte_width(dtype))
    throw std::runtime_error(source_line(code.location) + "one tile of this op needs " +
                             std::to_string(count * byte_width(dtype)) +
                             " bytes of a GPU's shared memory, and the limit is " +
                             std::to_string(target.max_shared_bytes()));
  const int64_t offset =
      std::exchange(shared_bytes_, shared_bytes_ + round_up(count * byte_width(dtype), 128));
  return Buffer(indices, shared_, DType::i8).from(offset, dtype);
}

Buffer Kernel::buffer(const Workspace& workspace) {
  return Buffer(indices, workspace_, DType::i8).from(workspace.offset, workspace.dtype);
}

Vals Kernel::fold_from(const Index& first, const Index& count, int64_t step, const Vals& carried,
                       function_ref<Vals(Index, const Vals&)> body, int64_t block_iterations) {
  return loop_in_blocks(indices.value(first), indices.value(count), step, block_iterations, carried,
                        carried.size(),
                        [&](Val i, const Vals& values) { return body(indices.of(i), values); });
}

void Kernel::for_each_from(const Index& first, const Index& count, int64_t step,
                           function_ref<void(Index)> body) {
  fold_from(first, count, step, {}, [&](const Index& i, const Vals&) { return body(i), Vals(); });
}

void Kernel::stride_by_grid(const Index& count, int64_t most, int64_t in_block, const Index& own,
                            function_ref<void(Index)> body) {
  most_blocks_ = std::max(most_blocks_, llvm::divideCeilSigned(most, in_block));
  const Val first = (indices.value(block) * in_block) + indices.value(own);
  code.loop(first, indices.value(count), indices.value(blocks) * in_block, {}, [&](Val i, const Vals&) {
    // Hoisting stops at a branch, so idle threads compute nothing.
    code.when(code.constant(code.ops.getI1Type(), 1),
              [&] { body(count == 1 ? indices.of(Dim(0)) : indices.of(i)); });
    return Vals();
  });
}

void Kernel::for_each_task(const Index& count, int64_t most, function_ref<void(Index)> body) {
  stride_by_grid(count, most, 1, 0, body);
}

void Kernel::for_each_by_warp(const Index& count, int64_t most, function_ref<void(Index)> body) {
  stride_by_grid(count, most, warps(), warp, body);
}

void Kernel::for_each_by_thread(const Index& count, int64_t most, function_ref<void(Index)> body) {
  stride_by_grid(count, most, threads, thread, body);
}

void Kernel::for_each_by_team(int64_t size, const Index& count, int64_t most,
                              function_ref<void(Index)> body) {
  const Val team = indices.value(thread) >> llvm::Log2_64(size);
  uniform_[team.value()] = true;
  const llvm::SaveAndRestore within(team_size_, size);
  stride_by_grid(count, most, threads / size, indices.of(team), body);
}

void Kernel::wait_for_earlier() {
  if (first_wait_ != nullptr) std::exchange(first_wait_, nullptr)->erase();
  emit_wait(code, target);
}

void Kernel::barrier() { emit_barrier(code, threads); }

/// Has a bit for each lane of this thread's team.
Value Kernel::team_mask() {
  const mlir::Type i32 = code.ops.getI32Type();
  if (team_size_ == warp_size) return code.constant(i32, -1).value();
  const Val first_lane = cast_to<arith::TruncIOp>(i32, indices.value(lane) & -team_size_);
  return (code.constant(i32, (1 << team_size_) - 1) << first_lane).value();
}

void Kernel::warp_barrier() { NVVM::SyncWarpOp::create(code.ops, code.location, team_mask()); }

Val Kernel::from_other_lane(Val x, int64_t flipped) {
  const mlir::Type i32 = code.ops.getI32Type();
  if (x.is_vector())
    return each_lane(x.lanes(), [&](int64_t i) { return from_other_lane(lane_of(x, i), flipped); });
  const unsigned bits = x.element().getIntOrFloatBitWidth();
  if (bits == 64) return reinterpret(x.element(), from_other_lane(reinterpret(i32, x), flipped));
  if (bits < 32)
    return cast_to<arith::TruncIOp>(x.element(), from_other_lane(cast_to<arith::ExtUIOp>(i32, x), flipped));
  const auto word = [&](int64_t number) { return code.constant(i32, number).value(); };
  const Value team = team_mask();
  return code.emit<NVVM::ShflOp>(x.type(), team, x.value(), word(flipped), word(warp_size - 1),
                                 NVVM::ShflKind::bfly, mlir::UnitAttr());
}

Val Kernel::combine_lanes(Val x, function_ref<Val(Val, Val)> combine, int64_t low, int64_t high) {
  for (int64_t bit = high / 2; bit >= low; bit /= 2) x = combine(x, from_other_lane(x, bit));
  return x;
}

bool Kernel::is_uniform_control(Operation* op) {
  if (auto loop = dyn_cast<mlir::scf::ForOp>(op))
    return is_uniform(loop.getLowerBound()) && is_uniform(loop.getUpperBound()) && is_uniform(loop.getStep());
  auto branch = dyn_cast<mlir::scf::IfOp>(op);
  return branch && is_uniform(branch.getCondition());
}

/// Tells whether all lanes of a team agree on the value. It errs toward no: whatever a loop carries or a
/// branch gives is taken to differ between lanes.
bool Kernel::is_uniform(Value value) {
  if (const auto known = uniform_.find(value); known != uniform_.end()) return known->second;
  bool result = false;
  if (Operation* source = value.getDefiningOp()) {
    result = source->getNumRegions() == 0 &&
             llvm::all_of(source->getOperands(), [&](Value x) { return is_uniform(x); });
  } else {
    Operation* owner = value.getParentBlock()->getParentOp();
    result = isa<LLVM::LLVMFuncOp>(owner) ||
             (cast<mlir::BlockArgument>(value).getArgNumber() == 0 && is_uniform_control(owner));
  }
  return uniform_[value] = result;
}

bool Kernel::is_together(const Coordinates& coordinates) {
  for (Operation* around = code.ops.getInsertionBlock()->getParentOp(); !isa<LLVM::LLVMFuncOp>(around);
       around = around->getParentOp())
    if (!is_uniform_control(around)) return false;
  return llvm::all_of(coordinates, [&](const Index& index) {
    return llvm::all_of(index.atoms(), [&](Value atom) { return is_uniform(atom); });
  });
}

Val Kernel::fold(ReduceOp reduction, const Dim& extent, Val identity,
                 function_ref<Val(Index, const Lanes&)> element, function_ref<Val(Val, Val)> combine) {
  const Index count = indices.of(extent);
  const int64_t lanes = count.is_multiple_of(vector_lanes) ? vector_lanes : 1;
  const auto add_vector = [&](const Index& i, const Vals& so_far) {
    return Vals{combine(so_far[0], element((i * lanes).along_lanes(lanes), {lanes}))};
  };
  const Val own = fold_from(team_size_ == warp_size ? lane : lane % team_size_, count / lanes, team_size_,
                            {identity.spread(lanes)}, add_vector,
                            iterations_in_block(reduction, extent.max() / lanes / team_size_))[0];
  const Val total = combine_lanes(fold_lanes(own, combine), combine, 1, team_size_);
  uniform_[total.value()] = true;
  return total;
}

void declare_shared_memory(ModuleOp code) {
  OpBuilder ops = OpBuilder::atBlockEnd(code.getBody());
  LLVM::GlobalOp::create(ops, code.getLoc(), LLVM::LLVMArrayType::get(ops.getI8Type(), 0), false,
                         LLVM::Linkage::External, shared_symbol, mlir::Attribute(), 1024,
                         shared_address_space);
}

Val thread_number(Builder& code) {
  return cast_to<arith::ExtUIOp>(code.ops.getI64Type(), code.emit<NVVM::ThreadIdXOp>(code.ops.getI32Type()));
}

Val shared_memory(Builder& code) {
  return code.emit<LLVM::AddressOfOp>(LLVM::LLVMPointerType::get(code.ops.getContext(), shared_address_space),
                                      shared_symbol);
}

void emit_barrier(Builder& code, int64_t threads) {
  const auto word = [&](int64_t number) { return code.constant(code.ops.getI32Type(), number).value(); };
  LLVM::CallIntrinsicOp::create(code.ops, code.location,
                                code.ops.getStringAttr("llvm.nvvm.barrier.cta.sync.count"),
                                mlir::ValueRange{word(0), word(threads)});
}

Operation* emit_wait(Builder& code, const Target& target) {
  // This is inline PTX, since LLVM assumes that its own intrinsic touches no memory, and would move loads
  // ahead of it.
  return target.is_hopper() ? emit_ordered(code, "griddepcontrol.wait;") : nullptr;
}

Operation* emit_ordered(Builder& code, StringRef instruction) {
  return LLVM::InlineAsmOp::create(code.ops, code.location, mlir::TypeRange(), mlir::ValueRange(),
                                   instruction, "~{memory}",
                                   /*has_side_effects=*/true, /*is_align_stack=*/false,
                                   LLVM::TailCallKind::None, LLVM::AsmDialectAttr(), mlir::ArrayAttr());
}

bool is_multiple(const Dim& extent, int64_t divisor) {
  const auto divides = [&](const Dim::Term& term) { return term.coefficient % divisor == 0; };
  return extent.constant() % divisor == 0 && llvm::all_of(extent.terms(), divides);
}

int64_t lanes_along(const Dim& extent) { return is_multiple(extent, vector_lanes) ? vector_lanes : 1; }

} // namespace fhc::cuda
