#include "codegen/cuda/registers.h"

#include <llvm/Support/SaveAndRestore.h>
#include <mlir/Dialect/LLVMIR/NVVMDialect.h>

namespace fhc::cuda {
namespace {

namespace LLVM = mlir::LLVM;

const char* constraint_for(mlir::Type type) {
  if (type.isF32()) return "f";
  return type.isInteger(64) ? "l" : "r";
}

} // namespace

Val vector_from(ArrayRef<Val> lanes) {
  return each_lane(std::ssize(lanes), [&](int64_t i) { return lanes[i]; });
}

Vals lanes_in(Val vector) {
  return llvm::map_to_vector(llvm::seq(vector.lanes()), [&](int64_t i) { return lane_of(vector, i); });
}

Val tf32_word(Val x) {
  return x.builder().emit<mlir::NVVM::ConvertFloatToTF32Op>(x.builder().ops.getI32Type(), x.value(),
                                                            mlir::NVVM::FPRoundingMode::RNA);
}

Vals inline_ptx(Builder& code, StringRef text, ArrayRef<mlir::Type> types, ArrayRef<Val> operands,
                size_t tied, bool is_ordered) {
  SmallVector<std::string> constraints;
  for (const mlir::Type type : types) constraints.push_back(std::string("=") + constraint_for(type));
  for (const auto [number, operand] : llvm::enumerate(operands))
    constraints.push_back(number < tied ? std::to_string(number) : constraint_for(operand.type()));
  if (is_ordered) constraints.emplace_back("~{memory}");
  const Val all = code.emit<LLVM::InlineAsmOp>(
      types.size() == 1 ? types[0] : LLVM::LLVMStructType::getLiteral(code.ops.getContext(), types),
      llvm::map_to_vector(operands, [](const Val& x) { return x.value(); }), text,
      llvm::join(constraints, ","), is_ordered, /*is_align_stack=*/false, LLVM::TailCallKind::None,
      LLVM::AsmDialectAttr(), mlir::ArrayAttr());
  if (types.size() == 1) return {all};
  return llvm::map_to_vector(llvm::seq(std::ssize(types)),
                             [&](int64_t i) { return code.emit<LLVM::ExtractValueOp>(all.value(), i); });
}

Val word_instruction(StringRef text, ArrayRef<Val> operands) {
  Builder& code = operands[0].builder();
  return inline_ptx(code, text, {code.ops.getI32Type()}, operands, 0, false)[0];
}

Vals held_here(const Vals& values) {
  if (values.empty()) return {};
  return inline_ptx(values[0].builder(), "", SmallVector<mlir::Type>(values.size(), values[0].type()), values,
                    values.size(), true);
}

Index digit_of(Kernel& kernel, const Index& x, int64_t unit, int64_t count) {
  IndexBuilder& indices = kernel.indices;
  return count == 1 ? 0 : indices.of(divide_unsigned(indices.value(x), unit) & (count - 1));
}

void with_thread_anew(Kernel& kernel, function_ref<void()> body) {
  const auto most_threads = static_cast<int64_t>(llvm::PowerOf2Ceil(kernel.threads));
  const Val id = held_here({narrow(kernel.indices, kernel.thread)})[0] & (most_threads - 1);
  const llvm::SaveAndRestore thread(kernel.thread, widen(kernel.indices, id));
  const llvm::SaveAndRestore lane(kernel.lane, widen(kernel.indices, id & (warp_size - 1)));
  const llvm::SaveAndRestore warp(kernel.warp, widen(kernel.indices, divide_unsigned(id, warp_size)));
  body();
}

void forbid_unrolling(Operation* loop) {
  mlir::MLIRContext* context = loop->getContext();
  const auto never =
      mlir::LLVM::LoopUnrollAttr::get(context, mlir::BoolAttr::get(context, true), {}, {}, {}, {}, {}, {});
  loop->setAttr("loop_annotation", mlir::LLVM::LoopAnnotationAttr::get(context, {}, {}, {}, never, {}, {}, {},
                                                                       {}, {}, {}, {}, {}, {}, {}, {}));
}

} // namespace fhc::cuda
