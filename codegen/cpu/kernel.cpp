#include "codegen/cpu/kernel.h"

#include "compiler/ir/properties.h"
#include "runtime/core/model.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>

namespace fhc::cpu {
namespace {

namespace LLVM = mlir::LLVM;

/// Calls one of the functions in an fh_worker.
LLVM::CallOp call_worker(Val worker, size_t field_offset, mlir::Type result, mlir::ValueRange arguments) {
  Builder& code = worker.builder();
  SmallVector<Value> operands = {
      load_word(worker, static_cast<int64_t>(field_offset / 8), worker.type()).value(), worker.value()};
  llvm::append_range(operands, arguments);
  const auto type = LLVM::LLVMFunctionType::get(
      result, llvm::to_vector(mlir::ValueRange(operands).drop_front().getTypes()));
  return LLVM::CallOp::create(code.ops, code.location, type, operands);
}

/// With so many independent sums, no addition waits for the last, and they share the tests of a padding.
constexpr int64_t max_registers_in_vector = 4;

/// Whether the value is a function of a reduction that keeps a fixed last axis, and of no other reduction.
bool reduces_down_columns(Value value) {
  const SmallVector<ReduceOp> reductions = reductions_under(value);
  return !reductions.empty() && llvm::all_of(reductions, [&](ReduceOp reduce) {
    const Dim& columns = shape_of(reduce).back();
    return columns.is_static() && columns != 1 && columns == shape_of(value).back();
  });
}

} // namespace

Kernel::Kernel(KernelOp op, Builder& builder, const Target& target, ArrayRef<fh::Symbol> sizes)
    : fhc::Kernel(op, builder,
                  builder.ops.getInsertionBlock()->getArguments().drop_front(first_tensor_parameter),
                  target.lanes()),
      target(target), parameters_(builder.ops.getInsertionBlock()->getArguments()) {
  const Val worker = parameter(worker_parameter);
  scratch_ = load_word(worker, offsetof(fh_worker, scratch) / 8, worker.type());
  for (const fh::Symbol& symbol : symbols_under(op)) {
    const int64_t number = place_among(sizes, symbol.name.view());
    indices.define_size(symbol.name.view(),
                        load_word(parameter(sizes_parameter), number, code.ops.getI64Type()));
  }
}

Buffer Kernel::carve(Val base, int64_t& used, DType dtype, int64_t count) {
  fh::require(count <= (fh::rules::max_tensor_bytes - used) / byte_width(dtype),
              "a kernel's working memory is over the limit of 256 TiB");
  const int64_t offset = std::exchange(used, used + round_up(count * byte_width(dtype), FH_ALIGNMENT));
  return {indices, offset_pointer(base, offset), dtype};
}

Buffer Kernel::scratch(DType dtype, int64_t count) {
  return carve(scratch_, needs_.scratch_bytes, dtype, count);
}

Buffer Kernel::workspace(DType dtype, int64_t count) {
  return carve(parameter(workspace_parameter), needs_.workspace_bytes, dtype, count);
}

void Kernel::for_each_task(const Index& count, function_ref<void(Index)> body) {
  cpu::for_each_task(parameter(worker_parameter), indices, count, body);
}

void for_each_task(Val worker, IndexBuilder& indices, const Index& count, function_ref<void(Index)> body) {
  const Value total = indices.value(count).value();
  const auto claim = [&] {
    return Val(indices.code,
               call_worker(worker, offsetof(fh_worker, claim), total.getType(), total).getResult());
  };
  indices.code.repeat(
      claim, [](Val task) { return task >= 0; },
      [&](Val task) { body(count == 1 ? indices.of(Dim(0)) : indices.of(task)); });
}

void Kernel::for_each_vector_of(Value value, const Index& count,
                                function_ref<void(Index, const Lanes&)> body) {
  const int64_t lanes = target.lanes(type_of(value).dtype);
  int64_t done = 0;
  const auto rest = [&](const Index& i, const Lanes& active) { body(i + done, active); };
  if (count.as_constant() && type_of(value).rank() > 0 && reduces_down_columns(value))
    for (int64_t width = max_registers_in_vector * lanes; width > lanes; width /= 2) {
      const int64_t whole = (*count.as_constant() - done) / width * width;
      indices.for_each_vector(whole, width, rest);
      done += whole;
    }
  indices.for_each_vector(count - done, lanes, rest);
}

void Kernel::barrier() { call_barrier(parameter(worker_parameter)); }

void call_barrier(Val worker) {
  call_worker(worker, offsetof(fh_worker, barrier), LLVM::LLVMVoidType::get(worker.type().getContext()), {});
}

void emit_kernel(Kernel& kernel) {
  Operation* hero = hero_of(kernel.op);
  if (hero == nullptr) return emit_loop(kernel);
  llvm::TypeSwitch<Operation*>(hero)
      .Case([&](ContractOp) { emit_matmul(kernel); })
      .Case([&](AttentionOp op) { emit_attention(kernel, op); })
      .Case([&](AttentionGradOp op) { emit_attention_grad(kernel, op); })
      .Case([&](ScatterOp op) { emit_scatter(kernel, op); })
      .Case([&](CumsumOp op) { emit_cumsum(kernel, op); })
      .Case([&](TopKOp op) { emit_top_k(kernel, op); })
      .Case([&](InterleaveOp op) { emit_interleave(kernel, op); })
      .Default([](Operation* op) {
        llvm::reportFatalInternalError("the CPU has no generator for " + op->getName().getStringRef());
      });
}

} // namespace fhc::cpu
