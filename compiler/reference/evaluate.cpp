#include "compiler/reference/evaluate.h"

#include "compiler/reference/primitives.h"

#include <llvm/ADT/TypeSwitch.h>

namespace fhc::reference {
namespace {

void copy_named(Array& out, const Arrays& arrays, std::string_view name, std::string_view what) {
  const auto found = arrays.find(std::string(name));
  fh::require(found != arrays.end(), "the ", what, " '", name, "' is missing");
  const auto spelling = [](const Array& array) { return fh::text(array.dtype, to_axes(array.shape)); };
  const Array& given = found->second;
  fh::require(given.dtype == out.dtype && given.shape == out.shape, "the ", what, " '", name, "' must be ",
              spelling(out), ", but is ", spelling(given));
  out = given;
}

Number constant(mlir::Attribute value, DType dtype) {
  if (auto real = dyn_cast<mlir::FloatAttr>(value)) return {.real = rounded(real.getValueAsDouble(), dtype)};
  return {.integer = wrapped(cast<mlir::IntegerAttr>(value).getInt(), dtype)};
}

void map(Array& out, Operands in, Function function) {
  for (int64_t i = 0; i < out.size(); ++i) {
    const Number first = in.front()->elements[i];
    out.elements[i] = function == Function::select
                          ? in[first.integer != 0 ? 1 : 2]->elements[i]
                          : apply(function, in[0]->dtype, first, in.back()->elements[i]);
  }
}

class Evaluator {
public:
  Evaluator(ModuleOp module, const Call& call) : symbols_(module), call_(call) {}

  Results run(EntryOp entry, Observer observe) {
    Results results{{}, call_.state};
    for (Operation& op : *entry.getBody()) {
      const SmallVector<const Array*> in = llvm::map_to_vector(
          op.getOperands(), [&](Value operand) -> const Array* { return &live_.at(operand).array; });
      if (auto output = dyn_cast<OutputOp>(op)) {
        results.outputs.insert_or_assign(output.getName().str(), *in[0]);
      } else if (auto write = dyn_cast<WriteOp>(op)) {
        results.state.insert_or_assign(write.getVariable().str(), *in[0]);
      } else {
        const Value result = op.getResult(0);
        Array out(type_of(result).dtype, extents_of(shape_of(result), call_.sizes));
        compute(&op, in, out);
        if (observe) observe(result, out);
        live_.try_emplace(result, Live{std::move(out), result.getNumUses()});
      }
      for (const Value operand : op.getOperands())
        if (--live_.find(operand)->second.uses_left == 0) live_.erase(operand);
    }
    return results;
  }

private:
  struct Live {
    Array array;
    unsigned uses_left;
  };

  int64_t at_call(const Dim& dim) const { return value_of(dim, call_.sizes); }

  void read(Array& out, StringRef name) const {
    if (symbols_.lookup<ParameterOp>(name))
      copy_named(out, call_.parameters, name, "parameter");
    else if (call_.state.contains(name.str()))
      copy_named(out, call_.state, name, "state");
  }

  void compute(Operation* any, Operands in, Array& out) const {
    llvm::TypeSwitch<Operation*>(any)
        .Case([&](InputOp op) { copy_named(out, call_.inputs, op.getName(), "input"); })
        .Case([&](ReadOp op) { read(out, op.getVariable()); })
        .Case([&](ConstantOp op) { out.elements[0] = constant(op.getValue(), out.dtype); })
        .Case([&](SizeOp op) { out.elements[0].integer = at_call(op.getValue()); })
        .Case([&](IotaOp) {
          for (int64_t i = 0; i < out.size(); ++i) out.elements[i].integer = i;
        })
        .Case([&](MapOp op) { map(out, in, op.getFunction()); })
        .Case([&](ConvertOp) {
          for (int64_t i = 0; i < out.size(); ++i)
            out.elements[i] = convert(in[0]->elements[i], in[0]->dtype, out.dtype);
        })
        .Case([&](BroadcastOp) { broadcast(out, *in[0]); })
        .Case([&](ReshapeOp) { out.elements = in[0]->elements; })
        .Case([&](TransposeOp op) { transpose(out, *in[0], op.getPermutation()); })
        .Case([&](SliceOp op) { slice(out, *in[0], op.getAxis(), at_call(op.getStart()), op.getStep()); })
        .Case([&](WindowOp op) { window(out, *in[0], op.getAxis(), op.getStride(), op.getDilation()); })
        .Case([&](ConcatOp op) { concat(out, in, op.getAxis()); })
        .Case([&](UpdateOp op) { update(out, *in[0], *in[1], op.getAxis(), at_call(op.getStart())); })
        .Case([&](GatherOp op) { gather(out, *in[0], {*in[1], op.getAxis(), op.getBatchRank()}); })
        .Case([&](ScatterOp op) {
          scatter(out, *in[0], *in[2], {*in[1], op.getAxis(), op.getBatchRank()}, op.getAccumulate());
        })
        .Case([&](ReduceOp op) { reduce(out, *in[0], op.getFunction()); })
        .Case([&](CumsumOp op) { cumsum(out, *in[0], op.getAxis()); })
        .Case([&](TopKOp) { top_k(out, *in[0]); })
        .Case([&](ContractOp) { contract(out, *in[0], *in[1]); })
        .Case([&](AttentionOp op) {
          AttentionOptions options{op.getMask() ? in[3] : nullptr, op.getCausal(), op.getWindow(), {}};
          if (const mlir::FloatAttr scale = op.getScaleAttr()) options.scale = scale.getValueAsDouble();
          attention(out, *in[0], *in[1], *in[2], options);
        })
        .Default([](Operation* op) {
          fh::require(false, "the reference evaluator cannot run ",
                      std::string_view(op->getName().getStringRef()));
        });
  }

  mlir::SymbolTable symbols_;
  const Call& call_;
  DenseMap<Value, Live> live_;
};

} // namespace

Results evaluate(ModuleOp module, StringRef entry, const Call& call, Observer observe) {
  fh::require(module.getOps<KernelOp>().empty(), "the reference evaluator needs a module without kernels");
  const auto entries = module.getOps<EntryOp>();
  const auto found = llvm::find_if(entries, [&](EntryOp candidate) { return candidate.getName() == entry; });
  fh::require(found != entries.end(), "the model has no entry '", std::string_view(entry), "'");
  return Evaluator(module, call).run(*found, observe);
}

} // namespace fhc::reference
