#include "compiler/tools/check/gradients.h"

#include "compiler/ir/attributes.h"
#include "compiler/ir/build.h"
#include "compiler/ir/properties.h"
#include "compiler/passes/instrument/named_values.h"
#include "compiler/reference/comparison.h"
#include "runtime/session/seeding.h"
#include "runtime/support/reals.h"

#include <llvm/ADT/SetVector.h>

#include <set>

namespace fhc::checking {
namespace {

constexpr uint64_t direction_count = 2;

Array in_f64(Array array) {
  if (is_float(array.dtype)) array.dtype = DType::f64;
  return array;
}

void widen_to_f64(EntryOp entry) {
  mlir::AttrTypeReplacer replacer;
  replacer.addReplacement([](TensorType tensor) {
    const fh::Type& type = tensor.getValue();
    return TensorType::get(tensor.getContext(), {is_float(type.dtype) ? DType::f64 : type.dtype, type.shape});
  });
  replacer.recursivelyReplaceElementsIn(entry, /*replaceAttrs=*/false, /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
  entry.walk([](ContractOp op) { op.setCompute(Compute::full); });
}

/// Has all users read `value` through a barrier. Once that is marked, the evaluator's observer knows the
/// value.
Operation* add_barrier(Value value) {
  OpBuilder builder(value.getContext());
  builder.setInsertionPointAfterValue(value);
  Operation* barrier = BarrierOp::create(builder, value.getLoc(), value.getType(), value);
  value.replaceAllUsesExcept(barrier->getResult(0), barrier);
  return barrier;
}

/// Whether a gradient treats the op's result as a constant. The finite differences then reuse the result of
/// the unperturbed run, which also keeps them from crossing a kink, such as that of a ReLU.
bool is_held(Operation* op) {
  const bool compares = isa<MapOp>(op) && is_float(type_of(op->getOperand(0)).dtype) &&
                        !is_float(type_of(op->getResult(0)).dtype);
  return compares || is_staircase(op) || isa<TopKOp>(op) || attrs::held.is_on(op);
}

/// Gives the ops from a rule's inputs to its result.
SmallVector<Operation*> ops_under(CustomGradientOp rule) {
  llvm::DenseSet<Value> dependent(llvm::from_range, rule.getInputs().drop_front());
  for (Operation& op : *rule->getBlock())
    if (llvm::any_of(op.getOperands(), [&](Value x) { return dependent.contains(x); }))
      dependent.insert_range(op.getResults());
  for (const Value input : rule.getInputs().drop_front()) dependent.erase(input);
  SmallVector<Operation*> ops;
  for (SmallVector<Value> pending = {rule.getInputs().front()}; !pending.empty();)
    if (const Value value = pending.pop_back_val(); dependent.erase(value))
      llvm::append_range(pending, ops.emplace_back(value.getDefiningOp())->getOperands());
  return ops;
}

void bypass(Operation* op) {
  op->getResult(0).replaceAllUsesWith(op->getOperand(0));
  op->erase();
}

/// Removes the straight-through estimators, which are rules that stand in for a rounding, and returns their
/// places. No finite difference can confirm those.
std::set<std::string> prepare_rules(EntryOp entry) {
  std::set<std::string> surrogates;
  entry.walk([&](CustomGradientOp rule) {
    const SmallVector<Operation*> ops = ops_under(rule);
    if (llvm::any_of(ops, is_staircase)) {
      surrogates.insert(place_text(rule.getLoc()));
      return bypass(rule);
    }
    for (Operation* op : ops)
      if (isa<StopGradientOp>(op)) bypass(op);
  });
  entry.walk([](StopGradientOp op) { attrs::held.mark(add_barrier(op)); });
  return surrogates;
}

/// Checks one `grad` of an entry. Its variables are numbered in the order of the backward pass.
class Request {
public:
  Request(ModuleOp source, size_t number, const Call& call, Oracle::Load load)
      : model_(isolate(source, call.entry)), call_(call),
        load_([load](StringRef name) { return in_f64(load(name)); }) {
    for (auto& [name, input] : call_.inputs) input = in_f64(std::move(input));
    EntryOp entry = sole_entry(*model_);
    const SmallVector<OutputOp> exposed = expose_names(entry);
    widen_to_f64(entry);
    surrogates_ = prepare_rules(entry);
    GradOp request = *std::next(entry.getOps<GradOp>().begin(), static_cast<ptrdiff_t>(number));

    llvm::SetVector<Value> gradients;
    for (OutputOp output : exposed)
      if (output.getValue().getDefiningOp() == request && gradients.insert(output.getValue()))
        labels_.push_back(host::Label::parse(output.getName()));
    for (const auto [variable, gradient] : llvm::zip(request.getVariables(), request.getResults()))
      if (gradients.insert(gradient))
        labels_.push_back({"the gradient of a value", place_text(variable.getLoc()), true, {}});
    for (Operation& op : llvm::make_early_inc_range(*entry.getBody()))
      if (is_exit(&op)) op.erase();

    for (const auto [i, gradient] : llvm::enumerate(gradients))
      attrs::variable.set(
          add_barrier(request.getVariables()[cast<mlir::OpResult>(gradient).getResultNumber()]),
          mlir::Builder(request).getI64IntegerAttr(static_cast<int64_t>(i)));
    OpBuilder builder = OpBuilder::atBlockEnd(entry.getBody());
    OutputOp::create(builder, entry.getLoc(), "loss", request.getLoss());
    forward_ = std::make_unique<Oracle>(model_->clone());
    for (const auto [i, gradient] : llvm::enumerate(gradients))
      OutputOp::create(builder, entry.getLoc(), std::to_string(i), gradient);
    record();
  }

  std::string check() const {
    const Arrays gradients = gradients_with([](const std::string&) { return true; });
    if (contradiction(gradients, labels_.size()).empty()) {
      std::string line = std::to_string(labels_.size()) + " gradients agree with finite differences";
      for (const std::string& place : surrogates_)
        line += "\n  but for the rule at " + place + ", which stands in for a rounding";
      return line;
    }
    const auto numbers = llvm::to_vector(llvm::seq<size_t>(labels_.size() - 1));
    const size_t first =
        llvm::partition_point(numbers, [&](size_t i) { return contradiction(gradients, i + 1).empty(); }) -
        numbers.begin();
    const std::string finding = "'" + labels_[first].name +
                                "' is the first gradient that differs from finite differences\n  " +
                                contradiction(gradients, first + 1) + ", in " + call_.text();
    if (const std::optional<std::string> rule = wrong_rule(first + 1))
      throw Failure(*rule, "this gradient rule is wrong\n" + labels_[first].place + ": note: " + finding);
    throw Failure(labels_[first].place, finding);
  }

private:
  void record() {
    scales_.assign(labels_.size(), 1);
    forward_->run(call_, load_, [&](Value value, Array& array) {
      Operation* op = value.getDefiningOp();
      if (op != nullptr && is_held(op)) held_.push_back(array);
      if (op == nullptr || !attrs::variable.is_on(op)) return;
      const double typical = reference::distance(array, array).size / std::sqrt(array.size());
      if (std::isnormal(typical)) scales_[variable_number(op)] = std::ldexp(1, std::ilogb(typical));
    });
  }

  static size_t variable_number(Operation* barrier) { return attrs::variable.of(barrier).getInt(); }

  double along(uint64_t direction, size_t variable, size_t element) const {
    return scales_[variable] *
           reference::direction_from(host::random_bits((direction << 32) + variable, element));
  }

  /// Evaluates the loss with the first `count` variables moved.
  double loss_at(uint64_t direction, size_t count, double step) const {
    auto next_held = held_.begin();
    const auto move = [&](Value value, Array& array) {
      Operation* op = value.getDefiningOp();
      if (op != nullptr && is_held(op)) array = *next_held++;
      if (op == nullptr || !attrs::variable.is_on(op)) return;
      const size_t variable = variable_number(op);
      for (int64_t i = 0; variable < count && i < array.size(); ++i)
        array.elements[i].real += step * along(direction, variable, i);
    };
    return forward_->run(call_, load_, move).at("loss").elements[0].real;
  }

  /// Says how the first `count` gradients are wrong, or gives an empty text.
  std::string contradiction(const Arrays& gradients, size_t count) const {
    for (uint64_t direction = 0; direction < direction_count; ++direction) {
      reference::Sum claimed;
      for (size_t variable = 0; variable < count; ++variable) {
        const Array& gradient = gradients.at(std::to_string(variable));
        for (int64_t i = 0; i < gradient.size(); ++i)
          claimed.add(gradient.elements[i].real * along(direction, variable, i));
      }
      const std::vector<double> measured = reference::contradicting_slopes({&claimed, 1}, [&](double step) {
        const double above = loss_at(direction, count, step);
        return reference::Sum{(above - loss_at(direction, count, -step)) / (2 * step), std::abs(above)};
      });
      if (!measured.empty())
        return "along a random direction the slope is " + io::rounded_text(measured.front(), 8) + ", not " +
               io::rounded_text(claimed.value, 8);
    }
    return {};
  }

  /// Evaluates the gradients with only some of the model's own rules. Autodiff takes the place of the others.
  Arrays gradients_with(function_ref<bool(const std::string& place)> keeps_rule) const {
    mlir::OwningOpRef<ModuleOp> model = model_.get().clone();
    model->walk([&](CustomGradientOp rule) {
      if (!keeps_rule(place_text(rule.getLoc()))) bypass(rule);
    });
    return Oracle(std::move(model)).run(call_, load_);
  }

  /// Finds the place of a rule that by itself makes the gradients wrong. The search goes from the last rule
  /// to the first, as the backward pass does.
  std::optional<std::string> wrong_rule(size_t count) const {
    std::vector<std::string> places;
    model_.get().walk([&](CustomGradientOp rule) {
      if (!llvm::is_contained(places, place_text(rule.getLoc()))) places.push_back(place_text(rule.getLoc()));
    });
    const auto is_wrong_with = [&](const std::string& only) {
      return !contradiction(gradients_with([&](const std::string& place) { return place == only; }), count)
                  .empty();
    };
    if (places.empty() || is_wrong_with("none")) return std::nullopt;
    const auto found = std::find_if(places.rbegin(), places.rend(), is_wrong_with);
    return found != places.rend() ? std::optional(*found) : std::nullopt;
  }

  mlir::OwningOpRef<ModuleOp> model_;
  Call call_;
  std::function<Array(StringRef)> load_;
  std::set<std::string> surrogates_;
  std::vector<host::Label> labels_;
  std::unique_ptr<Oracle> forward_;
  std::vector<Array> held_; ///< in the order of a run
  std::vector<double> scales_;
};

} // namespace

std::vector<std::string> check_gradients(ModuleOp source, const Call& call, Oracle::Load load) {
  std::vector<std::string> lines(llvm::range_size(find_entry(source, call.entry).getOps<GradOp>()));
  for (const auto [number, line] : llvm::enumerate(lines)) line = Request(source, number, call, load).check();
  return lines;
}

} // namespace fhc::checking
