#include "compiler/tools/check/kernels.h"

#include "compiler/ir/build.h"
#include "compiler/ir/iterations.h"
#include "compiler/ir/names.h"
#include "compiler/ir/properties.h"
#include "compiler/ir/source_lines.h"
#include "compiler/passes/instrument/named_values.h"
#include "compiler/passes/passes.h"
#include "compiler/tools/check/judge.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/Support/FormatVariadic.h>
#include <mlir/IR/IRMapping.h>

#include <set>

namespace fhc::checking {
namespace {

constexpr size_t max_listed_names = 6;

/// Adds an entry of the kernel's name, whose inputs and outputs are named by their numbers.
EntryOp add_entry_for(ModuleOp module, KernelOp kernel, mlir::TypeRange inputs,
                      function_ref<SmallVector<Value>(OpBuilder&, mlir::ValueRange)> body) {
  OpBuilder builder = OpBuilder::atBlockEnd(module.getBody());
  auto entry = EntryOp::create(builder, kernel.getLoc(), kernel.getSymName());
  builder.setInsertionPointToEnd(entry.getBody());
  SmallVector<Value> arguments;
  for (const auto [i, type] : llvm::enumerate(inputs))
    arguments.push_back(InputOp::create(builder, kernel.getLoc(), type, std::to_string(i), PlaceAttr()));
  for (const auto [i, result] : llvm::enumerate(body(builder, arguments)))
    OutputOp::create(builder, kernel.getLoc(), std::to_string(i), result);
  return entry;
}

/// Makes a model with an entry for each kernel that `variant` launches.
mlir::OwningOpRef<ModuleOp> kernels_as_entries(ModuleOp lowered, EntryOp variant) {
  mlir::OwningOpRef<ModuleOp> model = ModuleOp::create(lowered.getLoc());
  for (KernelOp kernel : kernels_of(lowered, [&](EntryOp entry) { return entry == variant; })) {
    model->push_back(kernel->clone());
    const auto launch = [&](OpBuilder& builder, mlir::ValueRange arguments) -> SmallVector<Value> {
      return LaunchOp::create(builder, kernel.getLoc(), kernel.getYielded().getTypes(), kernel.getSymName(),
                              arguments, mlir::ArrayAttr(), mlir::ArrayAttr(), mlir::StringAttr())
          .getResults();
    };
    SmallVector<mlir::Attribute> sizes;
    for (const fh::Symbol& size : symbols_under(kernel))
      sizes.push_back(DimAttr::get(kernel.getContext(), Dim(size)));
    const auto types = llvm::to_vector(kernel.getBody()->getArgumentTypes());
    add_entry_for(*model, kernel, types, launch)
        .setSizesAttr(mlir::ArrayAttr::get(kernel.getContext(), sizes));
  }
  plan_memory(*model);
  return model;
}

/// Rewrites an op that only the passes create into ops that the evaluator has. Quantized rows stay as they
/// are.
SmallVector<Value> in_plain_ops(Operation* op) {
  OpBuilder builder(op);
  GraphBuilder graph(builder, op->getLoc());
  if (isa<InterleaveOp>(op)) return {op->getOperand(0)};
  if (auto unpack = dyn_cast<UnpackOp>(op)) {
    const Shape& panels = shape_of(unpack.getInput());
    const Value rows =
        graph.reshape(graph.transpose(unpack.getInput(), {0, 2, 1}), {panels[0] * panels[2], panels[1]});
    return {graph.slice(rows, 0, 0, shape_of(unpack)[0])};
  }
  auto backward = dyn_cast<AttentionGradOp>(op);
  if (!backward) return {};
  const auto variables = llvm::map_to_vector(op->getOperands().take_front(3),
                                             [&](Value x) { return graph.create<BarrierOp>(type_of(x), x); });
  const fh::Type& type = type_of(backward.getOutput());
  auto mixed =
      AttentionOp::create(builder, op->getLoc(), graph.type(type), variables[0], variables[1], variables[2],
                          backward.getOptions(), backward.getCausal(), backward.getWindow(),
                          backward.getScaleAttr(), backward.getHasSinks(), Compute::full, DimAttr());
  mlir::IRMapping copies;
  backward.getRegion().cloneInto(&mixed.getRegion(), copies);
  // The region also yields the modifier's slope, which is dropped so that the oracle derives its own.
  if (mlir::Block* modifier = mixed.getModifier()) modifier->getTerminator()->eraseOperand(1);
  const Value loss = graph.reduce(Function::add, graph.map(Function::mul, {mixed, backward.getDOutput()}),
                                  long_axes(type.shape, 0, type.rank()));
  return GradOp::create(builder, op->getLoc(), op->getResultTypes(), loss, variables).getResults();
}

Oracle oracle_for(KernelOp kernel, const Arrays& arguments) {
  mlir::OwningOpRef<ModuleOp> model = ModuleOp::create(kernel.getLoc());
  auto types = llvm::to_vector(kernel.getBody()->getArgumentTypes());
  for (DequantizeOp op : kernel.getOps<DequantizeOp>()) {
    const unsigned number = cast<mlir::BlockArgument>(op.getInput()).getArgNumber();
    const io::Shape& rows = arguments.at(std::to_string(number)).shape;
    types[number] = TensorType::get(op.getContext(), {DType::i8, {rows[0], rows[1]}});
  }
  EntryOp entry = add_entry_for(*model, kernel, types, [&](OpBuilder& builder, mlir::ValueRange inputs) {
    mlir::IRMapping copies;
    copies.map(kernel.getBody()->getArguments(), inputs);
    for (Operation& op : kernel.getBody()->without_terminator()) builder.clone(op, copies);
    return llvm::map_to_vector(kernel.getYielded(), [&](Value result) { return copies.lookup(result); });
  });
  for (Operation& op : *entry.getBody())
    if (const SmallVector<Value> plain = in_plain_ops(&op); !plain.empty()) op.replaceAllUsesWith(plain);
  return Oracle(std::move(model));
}

EntryOp variant_for(ModuleOp lowered, const Call& call) {
  const SmallVector<EntryOp> variants = variants_of(find_entry(lowered, call.entry));
  return *llvm::find_if(variants, [&](EntryOp variant) {
    return llvm::all_of(variant.getNarrowedSizes(), [&](StringRef name) {
      const int64_t size = call.sizes.at(name.str());
      return size >= 1 && size <= variant.getLimit();
    });
  });
}

Failure failure_of(LaunchOp launch, const std::string& how) {
  llvm::SetVector<std::string, std::vector<std::string>, std::set<std::string>> names;
  launch.getLoc()->walk([&](mlir::Location part) {
    if (auto name = dyn_cast<mlir::NameLoc>(part)) names.insert(name.getName().str());
    return mlir::WalkResult::advance();
  });
  std::string listed = llvm::join(names.getArrayRef().take_front(max_listed_names), ", ");
  if (names.size() > max_listed_names) listed += " and more";
  return {
      place_text(launch.getLoc()),
      llvm::formatv("the kernel '{0}' is the first that does not compute its ops, which is a fault of fhc\n"
                    "  its lines: {1}\n  its part in: {2}\n  {3}",
                    launch.getKernel(), abbreviate(lines_of(launch.getLoc())), listed, how)};
}

class Replay {
public:
  Replay(const Program& program, const Call& call)
      : program_(program), call_(call), sizes_(call.sizes), kernels_(program.lowered()),
        variant_(variant_for(program.lowered(), call)),
        tables_(compile_here(*kernels_as_entries(program.lowered(), variant_), program.target())),
        session_(*tables_, nullptr, fh_default_threads()) {}

  int64_t run() {
    run(*variant_.getBody());
    return launches_;
  }

private:
  void run(mlir::Block& block) {
    for (Operation& op : block) {
      if (auto input = dyn_cast<InputOp>(op)) keep(input, call_.inputs.at(input.getName().str()).bytes());
      if (auto read = dyn_cast<ReadOp>(op)) {
        const std::byte* space =
            place_of(read).getSpace() == "state" ? call_.state.data() : program_.packed_weights();
        tensors_[read] = {nullptr,
                          {space + place_of(read).getAt(), static_cast<size_t>(type_of(read).max_bytes())}};
      }
      if (auto loop = dyn_cast<LoopOp>(op)) run(loop);
      if (auto launch = dyn_cast<LaunchOp>(op)) run(launch);
    }
  }

  void run(LoopOp loop) {
    pass(loop.getInputs(), loop.getResults());
    const Sizes outer = sizes_;
    const auto value_of = [&](const Dim& dim) { return reference::value_of(dim, sizes_); };
    const auto set = [&](const fh::Symbol& size, int64_t value) {
      sizes_[std::string(size.name.view())] = value;
    };
    for (int64_t iteration = 0; iteration < value_of(loop.getCount()); ++iteration) {
      set_sizes_of_iteration(loop, iteration, value_of, set);
      pass(loop.getResults(), loop.getBody()->getArguments());
      run(*loop.getBody());
      pass(loop.getYielded(), loop.getResults());
    }
    sizes_ = outer;
  }

  void run(LaunchOp launch) {
    auto kernel = kernels_.lookup<KernelOp>(launch.getKernel());
    if (only_reserves(kernel)) {
      const fh::Type& type = type_of(launch.getResult(0));
      const int64_t count = reference::value_of(element_count(type.shape), sizes_);
      return keep(launch.getResult(0), Bytes(count * byte_width(type.dtype)));
    }
    ++launches_;
    Call alone{call_.entry, sizes_, {}};
    std::vector<const void*> addresses;
    for (const auto [i, argument] : llvm::enumerate(launch.getArguments())) {
      addresses.push_back(tensors_.at(argument).bytes.data());
      const bool is_panels =
          llvm::any_of(kernel.getBody()->getArgument(i).getUsers(), llvm::IsaPred<DequantizeOp>);
      alone.inputs.emplace(std::to_string(i), is_panels ? rows_of(argument) : array_at(argument));
    }
    std::vector<host::Tensor> results = session_.call(host::require_entry(*tables_, launch.getKernel()),
                                                      in_order(*tables_, sizes_), addresses);

    if (!oracles_.contains(kernel)) oracles_.emplace(kernel, oracle_for(kernel, alone.inputs));
    const Oracle& oracle = oracles_.at(kernel);
    const Arrays expected = oracle.run(alone, nullptr);
    Judge judge(oracle.tolerance().same_rounding, noise_of(oracle, alone, nullptr, program_.target()));
    for (const auto [result, tensor, yielded] :
         llvm::zip(launch.getResults(), results, kernel.getYielded())) {
      if (yielded.getDefiningOp<InterleaveOp>())
        rows_.insert_or_assign(result.getAsOpaquePointer(), expected.at(tensor.name));
      else if (const std::string how =
                   judge.mismatch(tensor.name, array_of(tensor), expected.at(tensor.name));
               !how.empty())
        throw failure_of(launch, "in its result " + tensor.name + " for " + alone.text() + ", " + how);
      keep(result, std::move(tensor.bytes));
    }
  }

  void keep(Value value, Bytes bytes) {
    const auto owner = std::make_shared<const Bytes>(std::move(bytes));
    tensors_[value] = {owner, *owner};
  }

  void pass(mlir::ValueRange from, mlir::ValueRange to) {
    for (const auto [source, target] : llvm::zip(from, to)) {
      const Held held = tensors_.at(source);
      tensors_[target] = held;
    }
  }

  Array array_at(Value value) const {
    return {type_of(value).dtype, reference::extents_of(shape_of(value), sizes_), tensors_.at(value).bytes};
  }

  /// Gives the quantized rows that interleaved panels were made from, which is what the evaluator reads.
  Array rows_of(Value panels) const {
    auto read = panels.getDefiningOp<ReadOp>();
    return read ? program_.variable(read.getVariable(), call_) : rows_.at(panels.getAsOpaquePointer());
  }

  struct Held {
    std::shared_ptr<const Bytes> owner;
    io::Bytes bytes;
  };

  const Program& program_;
  const Call& call_;
  Sizes sizes_; ///< with the counters of the loops that are under way
  mlir::SymbolTable kernels_;
  EntryOp variant_;
  std::shared_ptr<const fh_model> tables_;
  host::Session session_;
  DenseMap<Value, Held> tensors_;
  std::map<const void*, Array> rows_;
  std::map<Operation*, Oracle> oracles_;
  int64_t launches_ = 0;
};

} // namespace

void locate_names(ModuleOp source) {
  const auto claim = [](Operation* user, const std::string& key) {
    const auto name = mlir::StringAttr::get(user->getContext(), key);
    for (SmallVector<Value> pending(user->getOperands()); !pending.empty();) {
      Operation* op = pending.pop_back_val().getDefiningOp();
      if (op == nullptr || isa<mlir::NameLoc>(op->getLoc())) continue;
      op->walk([&](Operation* inner) {
        if (!isa<mlir::NameLoc>(inner->getLoc())) inner->setLoc(mlir::NameLoc::get(name, inner->getLoc()));
        llvm::append_range(pending, inner->getOperands());
      });
    }
  };
  for (NameOp marker : names_in(source)) claim(marker, value_key(io::printable(marker.getName())));
  source.walk([&](OutputOp output) { claim(output, output_key(output.getName())); });
  source.walk([&](WriteOp write) { claim(write, state_key(write.getVariable())); });
}

int64_t check_kernels(const Program& program, const Call& call) { return Replay(program, call).run(); }

} // namespace fhc::checking
