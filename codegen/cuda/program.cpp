#include "codegen/cuda/program.h"

#include "codegen/common/lowering.h"
#include "codegen/cuda/schedule/horizontal_fusion.h"
#include "compiler/ir/properties.h"
#include "runtime/session/tables.h"

#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/Utils/Cloning.h>
#include <mlir/Dialect/LLVMIR/NVVMDialect.h>
#include <mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h>

#include <future>

namespace fhc::cuda {
namespace {

class Launcher {
public:
  Launcher(ModuleOp model, ModuleOp code, Program& program)
      : model_(model), program_(program), symbols_(model), device_functions_(model, code, program.target),
        fuser_(code, program) {
    const SmallVector<fh::Symbol> sizes = symbols_under(model);
    sizes_bytes_ = 8 * std::ssize(sizes);
    program.slot_size = place_among(sizes, fh::host::slot_size);
  }

  void add(EntryOp entry) {
    planned_ = entry.getArenaBytesAttr().getInt();
    add(*entry.getBody());
  }

private:
  /// Gives the most that a wave of the block needs past the planned tensors.
  int64_t add(mlir::Block& block) {
    std::vector<Program::LaunchedWave>& launched = program_.waves[&block];
    int64_t most = 0;
    for (const LaunchWave& wave : launch_waves_of(block)) {
      Program::LaunchedWave& own = launched.emplace_back(launch(wave));
      for (const Job& job : llvm::make_filter_range(wave, is_loop_of_launches)) {
        auto loop = cast<LoopOp>(job.front());
        counters_.push_back(loop.getIndex().terms()[0].factors[0].symbol);
        if (loop.isParallel())
          own.sequence_bytes = std::max(own.sequence_bytes, add_at_once(loop));
        else
          most = std::max(most, add(*loop.getBody()));
        counters_.pop_back();
      }
      most = std::max({most, own.workspace_bytes, own.sequence_bytes});
    }
    program_.arena_bytes = std::max(program_.arena_bytes, planned_ + most);
    return most;
  }

  /// Each launch runs all iterations. Their tensors lie side by side past the planned ones, and then their
  /// workspaces.
  int64_t add_at_once(LoopOp loop) {
    at_once_ = {loop.getCount().max(), planned_, round_up(loop.getPrivateBytesAttr().getInt(), FH_ALIGNMENT)};
    const int64_t tensor_bytes = at_once_.iterations * at_once_.private_bytes;
    planned_ += tensor_bytes;
    const int64_t workspace_bytes = add(*loop.getBody());
    planned_ -= tensor_bytes;
    at_once_ = {};
    return tensor_bytes + workspace_bytes;
  }

  Argument argument_at(PlaceAttr place) const {
    if (place.getSpace() == "private")
      return {{FH_ARGUMENT_ARENA, at_once_.private_offset + place.getAt()}, 0, at_once_.private_bytes};
    return {{llvm::StringSwitch<fh_argument_kind>(place.getSpace())
                 .Case("input", FH_ARGUMENT_INPUT)
                 .Case("output", FH_ARGUMENT_OUTPUT)
                 .Case("weights", FH_ARGUMENT_WEIGHTS)
                 .Case("state", FH_ARGUMENT_STATE)
                 .Default(FH_ARGUMENT_ARENA),
             place.getAt()},
            slot_stride(place, model_)};
  }

  /// A job may need several launches, which are its parts. The first parts of all jobs are fused
  /// horizontally, then the second parts, and so on.
  Program::LaunchedWave launch(const LaunchWave& wave) {
    Program::LaunchedWave launched{wave};
    SmallVector<SmallVector<Member, 0>> by_part;
    for (const Job& job : wave) {
      if (is_loop_of_launches(job)) continue;
      if (auto alone = dyn_cast<LaunchOp>(job.front());
          alone && is_alias(alone, symbols_.lookup<KernelOp>(alone.getKernel())))
        continue;
      const auto [callee, tensors] = device_functions_.call_for(job);
      const bool is_at_once = at_once_.iterations > 1;
      SmallVector<Argument> arguments(2, {{FH_ARGUMENT_SIZES, 0}, 0, is_at_once ? sizes_bytes_ : 0});
      if (callee->workspace_bytes > 0)
        arguments.back() = {{FH_ARGUMENT_ARENA, planned_ + launched.workspace_bytes},
                            0,
                            is_at_once ? callee->workspace_bytes : 0};
      launched.workspace_bytes += callee->workspace_bytes * at_once_.iterations;
      for (const PlaceAttr place : tensors) arguments.push_back(argument_at(place));
      for (const fh::Symbol& counter : callee->counters)
        arguments.push_back({{FH_ARGUMENT_COUNTER, llvm::find(counters_, counter) - counters_.begin()}});
      by_part.resize(std::max(by_part.size(), callee->parts.size()));
      for (const auto [part, device_function] : llvm::enumerate(callee->parts))
        by_part[part].push_back({&device_function, {job, static_cast<int64_t>(part)}, arguments});
    }
    for (SmallVector<Member, 0>& members : by_part)
      launched.launches.append(fuser_.launches_for(std::move(members)));
    return launched;
  }

  /// The loop whose iterations the current launches run at once.
  struct AtOnce {
    int64_t iterations = 1;
    int64_t private_offset = 0;
    int64_t private_bytes = 0;
  };

  ModuleOp model_;
  Program& program_;
  mlir::SymbolTable symbols_;
  DeviceFunctions device_functions_;
  HorizontalFuser fuser_;
  int64_t planned_ = 0;     ///< The entry's tensors take this many bytes of the arena.
  int64_t sizes_bytes_ = 0; ///< One row of sizes takes this many.
  SmallVector<fh::Symbol> counters_;
  AtOnce at_once_;
};

/// A call would cost registers and a stack frame, and keep `wgmma` from running asynchronously.
void inline_device_functions(llvm::Module& module) {
  for (llvm::Function& device_function : llvm::make_early_inc_range(module)) {
    if (!device_function.hasInternalLinkage()) continue;
    for (llvm::User* call : llvm::make_early_inc_range(device_function.users())) {
      llvm::InlineFunctionInfo info;
      llvm::InlineFunction(*cast<llvm::CallBase>(call), info);
    }
    device_function.eraseFromParent();
  }
}

/// `bar.sync` is `barrier.sync.aligned`, which is cheaper but which every thread of a block must execute. So
/// a device function's barriers become aligned only if its launch has no surplus threads, which would skip
/// them.
void align_full_barriers(llvm::Module& module) {
  llvm::Function* barrier =
      llvm::Intrinsic::getDeclarationIfExists(&module, llvm::Intrinsic::nvvm_barrier_cta_sync_count);
  if (barrier == nullptr) return;
  for (llvm::User* user : llvm::make_early_inc_range(barrier->users())) {
    auto* call = cast<llvm::CallBase>(user);
    const uint64_t threads = call->getFunction()->getFnAttributeAsParsedInteger("nvvm.reqntid");
    if (cast<llvm::ConstantInt>(call->getArgOperand(1))->equalsInt(threads))
      call->setCalledFunction(llvm::Intrinsic::getOrInsertDeclaration(
          &module, llvm::Intrinsic::nvvm_barrier_cta_sync_aligned_count));
  }
}

/// Translation stays on this thread, since MLIR's context serves only one. LLVM's work takes longer, and goes
/// on in another thread.
std::future<std::string> start_ptx(ModuleOp code, const Target& target) {
  LLVMInitializeNVPTXTargetInfo();
  LLVMInitializeNVPTXTarget();
  LLVMInitializeNVPTXTargetMC();
  LLVMInitializeNVPTXAsmPrinter();
  mlir::registerNVVMDialectTranslation(*code.getContext());
  std::unique_ptr<llvm::TargetMachine> machine = machine_for(
      "nvptx64-nvidia-cuda", target.is_hopper() ? "sm_90a" : "sm_80", ptx_version(target).feature);
  auto context = std::make_unique<llvm::LLVMContext>();
  // The context owns the module, and deletes it at its own end.
  llvm::Module* module = to_llvm(code, *machine, *context).release();
  return std::async(std::launch::async | std::launch::deferred,
                    [module, context = std::move(context), machine = std::move(machine)] {
                      optimise(*module, *machine);
                      inline_device_functions(*module);
                      align_full_barriers(*module);
                      llvm::SmallString<0> ptx;
                      llvm::raw_svector_ostream out(ptx);
                      write_code(*module, *machine, MachineCode::assembly, out);
                      return std::string(ptx);
                    });
}

mlir::OwningOpRef<ModuleOp> generate(ModuleOp model, Program& program) {
  load_code_dialects(*model.getContext());
  model.getContext()->loadDialect<mlir::NVVM::NVVMDialect>();
  mlir::OwningOpRef<ModuleOp> code = ModuleOp::create(model.getLoc());
  Launcher launcher(model, *code, program);
  for (EntryOp entry : model.getOps<EntryOp>())
    if (!entry.getPacker()) launcher.add(entry);
  return code;
}

} // namespace

Program plan_launches(ModuleOp model, const Target& target) {
  Program program{target};
  generate(model, program);
  return program;
}

std::vector<Program> compile(ModuleOp model, ArrayRef<Target> targets) {
  std::vector<Program> programs;
  std::vector<std::future<std::string>> texts;
  for (const Target& target : targets)
    texts.push_back(start_ptx(*generate(model, programs.emplace_back(Program{target})), target));
  for (const auto [program, text] : llvm::zip_equal(programs, texts)) program.ptx = text.get();
  return programs;
}

Program compile(ModuleOp model, const Target& target) {
  return std::move(compile(model, ArrayRef(target)).front());
}

} // namespace fhc::cuda
