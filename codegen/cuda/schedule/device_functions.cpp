#include "codegen/cuda/schedule/device_functions.h"

#include "codegen/cuda/loop.h"
#include "codegen/cuda/schedule/vertical_fusion.h"
#include "compiler/ir/properties.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Dialect/LLVMIR/NVVMDialect.h>

namespace fhc::cuda {
namespace {

namespace LLVM = mlir::LLVM;

constexpr unsigned global_space = 1;
constexpr size_t first_tensor_parameter = 2;

void emit_kernel(Launches& launches) {
  Operation* hero = hero_of(launches.op);
  if (hero == nullptr) return emit_loop(launches);
  llvm::TypeSwitch<Operation*>(hero)
      .Case([&](ContractOp) { emit_matmul(launches); })
      .Case([&](AttentionOp op) { emit_attention(launches, op); })
      .Case([&](AttentionGradOp op) { emit_attention_grad(launches, op); })
      .Case([&](ScatterOp op) { emit_scatter(launches, op); })
      .Case([&](CumsumOp op) { emit_cumsum(launches, op); })
      .Case([&](TopKOp op) { emit_top_k(launches, op); })
      .Case([&](InterleaveOp op) { emit_interleave(launches, op); })
      .Case([](UndefinedOp) {})
      .Default([](Operation* op) {
        llvm::reportFatalInternalError("the GPU has no generator for " + op->getName().getStringRef());
      });
}

} // namespace

LLVM::LLVMFuncOp add_function(OpBuilder& ops, ModuleOp code, mlir::Location location, StringRef name,
                              ArrayRef<mlir::Type> parameters) {
  ops.setInsertionPointToEnd(code.getBody());
  auto function = LLVM::LLVMFuncOp::create(
      ops, location, name,
      LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(ops.getContext()), parameters));
  function.setDenormalFpMathF32("preserve-sign,preserve-sign");
  function.setConvergent(true);
  ops.setInsertionPointToEnd(function.addEntryBlock(ops));
  return function;
}

DeviceFunctions::DeviceFunctions(ModuleOp model, ModuleOp code, const Target& target)
    : code_(code), partitioner_(model), all_sizes_(symbols_under(model)) {
  this->target = target;
  model.walk([&](LoopOp loop) {
    // A sequence finds its number among its sizes.
    if (!loop.getFirstSequence()) collect_symbols(loop.getIndex(), all_counters_);
  });
  declare_shared_memory(code);
}

DeviceFunctions::Call DeviceFunctions::call_for(const Job& job) {
  if (auto launch = dyn_cast<LaunchOp>(job.front()); launch && job.size() == 1) {
    op = partitioner_.kernel_of(launch);
    if (!callees_.contains(op.getSymName())) {
      start_callee(op.getSymName(), symbols_under(op));
      workspace_bytes = 0;
      emit_kernel(*this);
      callee_->workspace_bytes = workspace_bytes;
    }
    return {&callees_.at(op.getSymName()), places_touched_by(launch)};
  }

  const VerticalFusion fusion(job, partitioner_);
  const std::string signature = fusion.signature();
  if (!callees_.contains(signature)) {
    const std::string name =
        (job.size() == 1 ? "fh_recurrence_" : "fh_fused_") + std::to_string(callees_.size());
    start_callee(signature, fusion.sizes());
    add_part(name, job.front()->getLoc(), loop_threads, fusion.tensors.size(),
             [&](Builder& code, const Frame& frame, DeviceFunction& device_function) {
               device_function.shared_bytes = emit_vertical_fusion(fusion, code, frame);
               device_function.blocks = fusion.partition.tile_count().max();
             });
  }
  return {&callees_.at(signature), llvm::to_vector(fusion.tensors)};
}

void DeviceFunctions::start_callee(StringRef signature, ArrayRef<fh::Symbol> sizes) {
  callee_ = &callees_[signature];
  callee_->counters = llvm::filter_to_vector(
      sizes, [&](const fh::Symbol& size) { return llvm::is_contained(all_counters_, size); });
  sizes_.assign(sizes.begin(), sizes.end());
}

void DeviceFunctions::add(int64_t threads, function_ref<void(Kernel&)> body) {
  std::string name = "fh_" + op.getSymName().str();
  if (!callee_->parts.empty()) name += "_part" + std::to_string(callee_->parts.size() + 1);
  add_part(name, op.getLoc(), threads, op.getBody()->getNumArguments() + op.getYielded().size(),
           [&](Builder& code, const Frame& frame, DeviceFunction& device_function) {
             Kernel kernel(op, code, frame);
             body(kernel);
             device_function.blocks = kernel.most_blocks();
             device_function.shared_bytes = kernel.shared_bytes();
             device_function.resident_blocks = kernel.resident_blocks;
             // `is_needed` may depend on a call's sizes, which the runtime knows, but not on a loop's
             // counter.
             if (callee_->counters.empty()) device_function.is_needed = kernel.is_needed;
           });
}

void DeviceFunctions::add_part(const std::string& name, mlir::Location location, int64_t threads,
                               size_t tensors,
                               function_ref<void(Builder&, const Frame&, DeviceFunction&)> body) {
  OpBuilder ops(code_.getContext());
  SmallVector<mlir::Type> types(first_tensor_parameter + tensors, global_pointer(ops));
  types.append(callee_->counters.size(), ops.getI64Type());
  types.append(2, ops.getI32Type());
  DeviceFunction device_function{add_function(ops, code_, location, name + "_body", types), name, threads};
  device_function.function.setLinkage(LLVM::Linkage::Internal);

  Builder code(ops, location);
  code.is_for_gpu = true;
  const mlir::ValueRange parameters = device_function.function.getArguments();
  const auto widened = [&](Value word) {
    return cast_to<mlir::arith::ExtUIOp>(ops.getI64Type(), {code, word});
  };
  Frame frame{.target = target,
              .threads = threads,
              .block = widened(parameters.drop_back().back()),
              .blocks = widened(parameters.back()),
              .workspace = {code, parameters[1]},
              .tensors = parameters.slice(first_tensor_parameter, tensors)};
  for (const fh::Symbol& size : sizes_)
    if (!llvm::is_contained(callee_->counters, size))
      frame.sizes[size.name.view()] =
          load_word({code, parameters[0]}, place_among(all_sizes_, size.name.view()), ops.getI64Type());
  for (const auto [counter, iteration] :
       llvm::zip(callee_->counters, parameters.drop_front(first_tensor_parameter + tensors)))
    frame.sizes[counter.name.view()] = {code, iteration};
  if (target.is_hopper())
    mlir::NVVM::GriddepcontrolOp::create(ops, location, mlir::NVVM::GridDepActionKind::launch_dependents);
  frame.wait = emit_wait(code, target);
  body(code, frame, device_function);
  LLVM::ReturnOp::create(ops, location, mlir::ValueRange());

  if (device_function.shared_bytes > target.max_shared_bytes())
    throw std::runtime_error(source_line(location) + "the kernel for this op needs " +
                             std::to_string(device_function.shared_bytes) +
                             " bytes of a GPU's shared memory, and the limit is " +
                             std::to_string(target.max_shared_bytes()));
  callee_->parts.push_back(std::move(device_function));
}

mlir::Type global_pointer(OpBuilder& ops) {
  return LLVM::LLVMPointerType::get(ops.getContext(), global_space);
}

} // namespace fhc::cuda
