#include "compiler/reference/evaluate.h"

#include "compiler/ir/properties.h"
#include "compiler/reference/primitives.h"

#include <fh/formats/formats.h>

#include <llvm/ADT/TypeSwitch.h>

#include <deque>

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

class Evaluator {
public:
  Evaluator(ModuleOp module, const Call& call, Observer observe)
      : symbols_(module), call_(call), observe_(observe), results_{{}, call.state} {}

  Results run(EntryOp entry) && {
    run(*entry.getBody());
    return std::move(results_);
  }

private:
  /// Returns what the block yields.
  std::vector<Array> run(mlir::Block& block) {
    DenseMap<Value, Operation*> last_user;
    for (Operation& op : block)
      op.walk([&](Operation* user) {
        for (Value operand : user->getOperands())
          if (operand.getParentBlock() == &block) last_user[operand] = &op;
      });
    DenseMap<Operation*, SmallVector<Value>> dying;
    for (const auto& [value, user] : last_user) dying[user].push_back(value);

    std::vector<Array> yielded;
    for (Operation& op : block) {
      const SmallVector<const Array*> in = llvm::map_to_vector(
          op.getOperands(), [&](Value operand) -> const Array* { return live_.at(operand).get(); });
      if (auto output = dyn_cast<OutputOp>(op)) {
        results_.outputs.insert_or_assign(output.getName().str(), *in[0]);
      } else if (auto write = dyn_cast<WriteOp>(op)) {
        results_.state.insert_or_assign(write.getVariable().str(), *in[0]);
      } else if (isa<YieldOp>(op)) {
        for (const Array* value : in) yielded.push_back(*value);
      } else if (auto scan = dyn_cast<ScanOp>(op)) {
        run(scan, in);
      } else {
        Array out = blank(op.getResult(0));
        compute(&op, in, out);
        define(op.getResult(0), std::move(out));
      }
      for (const Value value : dying.lookup(&op)) live_.erase(value);
    }
    return yielded;
  }

  void run(ScanOp scan, Operands in) {
    const size_t carried = scan.getCarried();
    std::vector<Array> results;
    for (const mlir::OpResult result : scan.getResults())
      results.push_back(result.getResultNumber() < carried ? *in[result.getResultNumber()] : blank(result));
    const int64_t count = in[carried]->shape[0];
    for (int64_t iteration = 0; iteration < count; ++iteration) {
      const int64_t position = scan.getReverse() ? count - 1 - iteration : iteration;
      for (const auto [i, argument] : llvm::enumerate(scan.getBody()->getArguments())) {
        Array given = i < carried ? results[i] : blank(argument);
        if (i >= carried)
          std::copy_n(in[i]->elements.begin() + (position * given.size()), given.size(),
                      given.elements.begin());
        define(argument, std::move(given));
      }
      for (const auto& [i, next] : llvm::enumerate(run(*scan.getBody())))
        llvm::copy(next.elements, results[i].elements.begin() + (i < carried ? 0 : position * next.size()));
    }
    for (const auto& [result, array] : llvm::zip(scan.getResults(), results))
      define(result, std::move(array));
  }

  Array blank(Value value) const { return {type_of(value).dtype, extents_of(shape_of(value), call_.sizes)}; }

  void define(Value value, Array array) {
    if (observe_) observe_(value, array);
    live_[value] = std::make_unique<Array>(std::move(array));
  }

  int64_t at_call(const Dim& dim) const { return value_of(dim, call_.sizes); }

  void read(Array& out, StringRef name) const {
    if (call_.load && !call_.state.contains(name.str()) && !call_.parameters.contains(name.str()))
      out = call_.load(name);
    else if (symbols_.lookup<ParameterOp>(name) && !call_.state.contains(name.str()))
      copy_named(out, call_.parameters, name, "parameter");
    else if (call_.state.contains(name.str()))
      copy_named(out, call_.state, name, "state");
  }

  /// Runs the ops of the modifier on all the scores at once.
  Array modified(AttentionOp op, const Array& scores) const {
    mlir::Block& modifier = *op.getModifier();
    DenseMap<Value, const Array*> known = {{modifier.getArgument(0), &scores}};
    for (const auto [argument, term] : llvm::zip(modifier.getArguments().drop_front(), op.getTerms()))
      known[argument] = live_.at(term).get();
    std::deque<Array> results;
    for (Operation& inner : modifier.without_terminator()) {
      Array& out = results.emplace_back(type_of(inner.getResult(0)).dtype, scores.shape);
      compute(&inner, llvm::map_to_vector(inner.getOperands(), [&](Value x) { return known.at(x); }), out);
      known[inner.getResult(0)] = &out;
    }
    return *known.at(modifier.getTerminator()->getOperand(0));
  }

  void compute(Operation* any, Operands in, Array& out) const {
    llvm::TypeSwitch<Operation*>(any)
        .Case([&](InputOp op) { copy_named(out, call_.inputs, op.getName(), "input"); })
        .Case([&](ReadOp op) { read(out, op.getVariable()); })
        .Case([&](ConstantOp op) { llvm::fill(out.elements, constant(op.getValue(), out.dtype)); })
        .Case([&](DenseOp op) {
          for (int64_t i = 0; i < out.size(); ++i) out.elements[i] = constant(op.getNumber(i), out.dtype);
        })
        .Case([&](SizeOp op) { out.elements[0].integer = at_call(op.getValue()); })
        .Case([&](IotaOp) {
          for (int64_t i = 0; i < out.size(); ++i) out.elements[i].integer = i;
        })
        .Case([&](MapOp op) { map(out, in, op.getFunction()); })
        .Case([&](ConvertOp) { convert(out, *in[0]); })
        .Case([&](BroadcastOp) { broadcast(out, *in[0]); })
        .Case<ReshapeOp, BarrierOp, NameOp, StopGradientOp, RecomputeOp, CustomGradientOp>(
            [&](auto) { out.elements = in[0]->elements; })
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
        .Case([&](DequantizeOp op) { dequantize(out, *in[0], fh::formats::parse(op.getFormat())); })
        .Case([&](ContractOp op) {
          const int64_t sharing = has_row_scales(op) ? in[0]->shape.back() : fh::Format::unit;
          contract(out, is_quantized(op) ? rounded_to_bytes(*in[0], sharing) : *in[0], *in[1]);
        })
        .Case([&](AttentionOp op) {
          AttentionOptions options{op.getMask() ? in[3] : nullptr, op.getCausal(), op.getWindow(), {}};
          if (const mlir::FloatAttr scale = op.getScaleAttr()) options.scale = scale.getValueAsDouble();
          if (op.getSinks()) options.sinks = live_.at(op.getSinks()).get();
          if (op.getModifier() != nullptr)
            options.modify = [&](const Array& scores) { return modified(op, scores); };
          attention(out, *in[0], *in[1], *in[2], options);
        })
        .Default([](Operation* op) {
          fh::require(false, "the reference evaluator cannot run ",
                      std::string_view(op->getName().getStringRef()));
        });
  }

  mlir::SymbolTable symbols_;
  const Call& call_;
  Observer observe_;
  Results results_;
  DenseMap<Value, std::unique_ptr<Array>> live_; // on the heap, so that operands outlast the map's growth
};

} // namespace

Results evaluate(ModuleOp module, StringRef entry, const Call& call, Observer observe) {
  fh::require(module.getOps<KernelOp>().empty(), "the reference evaluator needs a module without kernels");
  const auto entries = module.getOps<EntryOp>();
  const auto found = llvm::find_if(entries, [&](EntryOp candidate) { return candidate.getName() == entry; });
  fh::require(found != entries.end(), "the model has no entry '", std::string_view(entry), "'");
  return Evaluator(module, call, observe).run(*found);
}

} // namespace fhc::reference
