#include "tests/support/harness/foreign.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>

#include <stdexcept>
#include <utility>

namespace fh::test {
namespace {

using Emitter = llvm::IRBuilder<>;

unsigned lane_count(llvm::Value* x) {
  return llvm::cast<llvm::FixedVectorType>(x->getType())->getNumElements();
}

/// The sums of each `run` adjacent products, as i32.
llvm::Value* dot(Emitter& emit, llvm::Value* a, bool a_is_signed, llvm::Value* b, unsigned run) {
  auto* wide = llvm::FixedVectorType::get(emit.getInt32Ty(), lane_count(a));
  llvm::Value* products = emit.CreateMul(emit.CreateIntCast(a, wide, a_is_signed), emit.CreateSExt(b, wide));
  llvm::Value* sums = nullptr;
  for (unsigned first = 0; first < run; ++first) {
    llvm::Value* part =
        emit.CreateShuffleVector(products, llvm::createStrideMask(first, run, lane_count(a) / run));
    sums = first == 0 ? part : emit.CreateAdd(sums, part);
  }
  return sums;
}

llvm::Value* saturated(Emitter& emit, llvm::Value* x, llvm::Type* halves) {
  x = emit.CreateBinaryIntrinsic(llvm::Intrinsic::smin, x,
                                 llvm::ConstantInt::getSigned(x->getType(), INT16_MAX));
  x = emit.CreateBinaryIntrinsic(llvm::Intrinsic::smax, x,
                                 llvm::ConstantInt::getSigned(x->getType(), INT16_MIN));
  return emit.CreateTrunc(x, halves);
}

llvm::Value* shuffled(Emitter& emit, llvm::Value* table, llvm::Value* bytes) {
  llvm::Value* result = bytes;
  for (unsigned lane = 0; lane < lane_count(bytes); ++lane) {
    llvm::Value* entry =
        emit.CreateOr(emit.CreateAnd(emit.CreateExtractElement(bytes, lane), 15), lane & ~15U);
    result = emit.CreateInsertElement(result, emit.CreateExtractElement(table, entry), lane);
  }
  llvm::Value* zeros = llvm::Constant::getNullValue(bytes->getType());
  return emit.CreateSelect(emit.CreateICmpSLT(bytes, zeros), zeros, result);
}

/// Null if the call can stay.
llvm::Value* emulated(llvm::CallInst& call, int64_t vector_bytes) {
  const auto operand = [&](unsigned number) { return call.getArgOperand(number); };
  // Inline assembly is an empty optimization barrier. It stays if a register can hold its operand, because
  // one of them keeps LLVM from miscompiling masked stores.
  if (call.isInlineAsm())
    return std::cmp_greater(call.getType()->getPrimitiveSizeInBits().getFixedValue(), 8 * vector_bytes)
               ? operand(0)
               : nullptr;
  const llvm::StringRef name = call.getCalledOperand()->getName();
  if (!name.starts_with("llvm.x86.")) return nullptr;
  Emitter emit(&call);
  if (name.contains("vpdpbusd"))
    return emit.CreateAdd(operand(0), dot(emit, operand(1), false, operand(2), 4));
  if (name.contains("pmaddubs"))
    return saturated(emit, dot(emit, operand(0), false, operand(1), 2), call.getType());
  if (name.contains("pmaddw") || name.contains("pmadd.wd")) return dot(emit, operand(0), true, operand(1), 2);
  if (name.contains("pshuf.b")) return shuffled(emit, operand(0), operand(1));
  throw std::runtime_error("cannot emulate " + name.str());
}

} // namespace

void emulate_intrinsics(llvm::Module& module, int64_t vector_bytes) {
  for (llvm::Function& function : module) {
    for (llvm::Instruction& instruction : llvm::make_early_inc_range(llvm::instructions(function))) {
      auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
      if (llvm::Value* plain = call != nullptr ? emulated(*call, vector_bytes) : nullptr) {
        call->replaceAllUsesWith(plain);
        call->eraseFromParent();
      }
    }
  }
}

} // namespace fh::test
