// Chooses the compute types that --tf32 allows. A contraction with weights that are stored as bf16 may round
// its other operand to bf16 too, so that tensor cores need one product for each pair and not three.
#include "compiler/analysis/operands.h"
#include "compiler/ir/properties.h"
#include "compiler/passes/passes.h"

namespace fhc {
namespace {

/// Gives the coarsest 16-bit type in which one of the operands is stored, or else tf32.
Compute compute_type_for(ArrayRef<Value> operands) {
  const auto has = [&](DType dtype) {
    return llvm::any_of(operands, [&](Value operand) { return storage_of(operand).dtype == dtype; });
  };
  if (has(DType::bf16)) return Compute::bf16;
  return has(DType::f16) ? Compute::f16 : Compute::tf32;
}

void lower_attention_precision(auto op) {
  if (type_of(op.getQueries()).dtype == DType::f32)
    op.setCompute(compute_type_for({op.getKeys(), op.getValues()}));
}

} // namespace

void lower_precision(ModuleOp module) {
  module.walk([](ContractOp op) {
    if (type_of(op).dtype == DType::f32)
      op.setCompute(is_quantized(op) ? Compute::int8_f16 : compute_type_for(right_storage_of(op).source));
  });
  module.walk([](AttentionOp op) { lower_attention_precision(op); });
  module.walk([](AttentionGradOp op) { lower_attention_precision(op); });
}

} // namespace fhc
