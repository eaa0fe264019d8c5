#include "codegen/cuda/gemm/pipeline.h"

#include "codegen/cuda/gemm/wgmma.h"

#include <mlir/Dialect/LLVMIR/NVVMDialect.h>

namespace fhc::cuda {
namespace {

namespace LLVM = mlir::LLVM;
namespace NVVM = mlir::NVVM;

Value word_of(Builder& code, int64_t number) { return code.constant(code.ops.getI32Type(), number).value(); }

} // namespace

void Pipeline::open(int64_t loaders, int64_t warps) const {
  code_.when(kernel_.indices.value(kernel_.thread) < stages_, [&] {
    for (const auto& [barrier, count] :
         {std::pair(full(kernel_.thread), loaders), std::pair(free(kernel_.thread), warps)})
      NVVM::MBarrierInitOp::create(code_.ops, code_.location, barrier, word_of(code_, count), Value());
  });
  fence_for_async(code_);
  kernel_.barrier();
}

void Pipeline::close() const {
  kernel_.barrier();
  code_.when(kernel_.indices.value(kernel_.thread) < stages_, [&] {
    for (const Value barrier : {full(kernel_.thread), free(kernel_.thread)})
      NVVM::MBarrierInvalOp::create(code_.ops, code_.location, barrier);
  });
}

Index Pipeline::place(Val step) const { return widen(kernel_.indices, step - (phase(step) * stages_)); }

/// A new `mbarrier` counts as having completed the phase before the first, so the first wait passes at once.
void Pipeline::await_free(Val step) const { await(free(place(step)), phase(step) - 1); }

void Pipeline::await_full(Val step) const { await(full(place(step)), phase(step)); }

void Pipeline::await(Value barrier, Val phase) const {
  const Val parity = phase & 1;
  const auto test = [&] {
    const Val is_over = code_.emit<NVVM::MBarrierTryWaitOp>(code_.ops.getI1Type(), barrier, parity.value(),
                                                            Value(), NVVM::MemScopeKind::CTA, false);
    return cast_to<mlir::arith::ExtUIOp>(code_.ops.getI64Type(), is_over);
  };
  code_.repeat(test, [](Val is_over) { return eq(is_over, 0); }, [](Val) {});
}

void Pipeline::expect(Val step, int64_t bytes) const {
  NVVM::MBarrierArriveExpectTxOp::create(code_.ops, code_.location, mlir::Type(), full(place(step)),
                                         word_of(code_, bytes), NVVM::MemScopeKind::CTA, false, Value());
}

void Pipeline::copy(Val step, Value to, Value from, int64_t bytes) const {
  // This version of PTX can only copy to a cluster's address space, in which a block's own addresses are
  // valid.
  constexpr unsigned cluster_space = 7;
  const Val address = code_.emit<LLVM::PtrToIntOp>(code_.ops.getI64Type(), to);
  const Val in_cluster = code_.emit<LLVM::IntToPtrOp>(
      LLVM::LLVMPointerType::get(code_.ops.getContext(), cluster_space), address.value());
  NVVM::CpAsyncBulkGlobalToSharedClusterOp::create(code_.ops, code_.location, in_cluster.value(), from,
                                                   full(place(step)), word_of(code_, bytes), Value(),
                                                   Value());
}

void Pipeline::deliver(Val step) const {
  NVVM::CpAsyncMBarrierArriveOp::create(code_.ops, code_.location, full(place(step)), /*noinc=*/true);
}

void Pipeline::release(Val step) const {
  if (has_generic_reads_) {
    // An mbarrier does not order loads before a bulk copy, which goes through the async proxy. So each lane
    // fences its own, which may still be in flight, and then the lanes meet.
    fence_for_async(code_);
    kernel_.warp_barrier();
  }
  code_.when(eq(kernel_.indices.value(kernel_.lane), 0), [&] {
    NVVM::MBarrierArriveOp::create(code_.ops, code_.location, mlir::Type(), free(place(step)), Value(),
                                   NVVM::MemScopeKind::CTA, false);
  });
}

} // namespace fhc::cuda
