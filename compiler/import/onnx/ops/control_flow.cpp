// Ops that hold graphs. Their trip counts and shapes must follow from constants and sizes.
#include "compiler/import/onnx/call.h"

namespace fh::onnx {
namespace {

/// A loop of at most this many iterations is unrolled, so that its shapes may depend on the iteration.
constexpr int64_t max_unrolled = 32;

Tensor held(const Value& value) { return convert(value.tensor, held_as(value.element)); }

std::optional<bool> known_truth(const Call& c, const Tensor& condition) {
  const Numbers* known = c.find(condition);
  if (known == nullptr || known->size() != 1) return std::nullopt;
  return known->front().whole != 0;
}

Values branch(const Call& c) {
  c.ignore({"then_branch", "else_branch"});
  if (const std::optional<bool> holds = known_truth(c, c[0]))
    return c.import_graph(*holds ? "then_branch" : "else_branch", {});
  // A condition that depends on data chooses between the results of both branches.
  Values results = c.import_graph("then_branch", {});
  const Values others = c.import_graph("else_branch", {});
  require(results.size() == others.size(), "its branches differ in their number of outputs");
  for (size_t i = 0; i < results.size(); ++i) {
    const Tensor one = held(results[i]);
    require(one.type() == held(others[i]).type(), "its condition is not known, and its branches give ",
            one.type(), " and ", others[i].tensor.type());
    results[i] = {where(reshape(c[0], {}), one, held(others[i])), results[i].element};
  }
  return results;
}

/// Scans with values that keep their ONNX types. `body` gives the carried values, and then one of each
/// output.
Values scan_values(const Values& carried, const Values& sequences, const auto& body) {
  const auto tensors_of = [](const Value* first, const Value* last) {
    Tensors tensors;
    for (; first != last; ++first) tensors.push_back(held(*first));
    return tensors;
  };
  const auto typed_as = [](const Tensors& tensors, const Values& models) {
    Values values;
    for (size_t i = 0; i < tensors.size(); ++i) values.push_back({tensors[i], models[i].element});
    return values;
  };
  Values yields;
  const auto step = [&](const Tensors& old, const Tensors& now) {
    yields = body(typed_as(old, carried), typed_as(now, sequences));
    require(yields.size() >= carried.size(), "its body has too few outputs");
    const Value* outputs = yields.begin() + carried.size();
    return Step{tensors_of(yields.begin(), outputs), tensors_of(outputs, yields.end())};
  };
  const Step last =
      scan(tensors_of(carried.begin(), carried.end()), tensors_of(sequences.begin(), sequences.end()), step);
  return typed_as(joined(last.carry, last.outputs), yields);
}

Values inputs_between(const Call& c, int64_t first, int64_t end) {
  Values values;
  for (int64_t input = first; input < end; ++input) values.push_back(c.value(input));
  return values;
}

bool goes_on(const Call& c, const Tensor& condition) {
  const std::optional<bool> holds = known_truth(c, condition);
  require(holds.has_value(), "its number of iterations depends on data");
  return holds.value_or(false);
}

/// Gives what the body of a Loop gives, with the condition first.
Values iterate(const Call& c, const Tensor& number, const Values& carried) {
  const Values results = c.import_graph(
      "body",
      joined(Values{{convert(number, i64), Element::i64}, {c.model().full({}, 1, boolean), Element::boolean}},
             carried));
  require(results.size() > carried.size(), "its body has too few outputs");
  return results;
}

Values unrolled_loop(const Call& c, Values carried) {
  List<Values> iterations;
  const int64_t limit = c.has(0) ? c.constant(0) : INT64_MAX;
  for (bool continues = true; continues && std::ssize(iterations) < limit;) {
    require(std::ssize(iterations) < max_unrolled, "without a trip count it may have ", max_unrolled,
            " iterations at most");
    iterations.push_back(iterate(c, c.model().scalar(iterations.size()), carried));
    carried = Values(iterations.back().begin() + 1, iterations.back().begin() + 1 + carried.size());
    continues = !c.has(1) || goes_on(c, iterations.back()[0].tensor);
  }
  for (size_t output = carried.size() + 1; !iterations.empty() && output < iterations[0].size(); ++output) {
    Tensors steps;
    for (const Values& results : iterations) steps.push_back(held(results[output]));
    carried.push_back({stack(steps, 0), iterations[0][output].element});
  }
  return carried;
}

Values loop(const Call& c) {
  c.ignore({"body"});
  Values carried = inputs_between(c, 2, c.input_count());
  if (c.has(1) && !goes_on(c, c[1])) return carried;
  const Shape count = c.has(0) ? c.sizes(0) : Shape{0};
  require(count.size() == 1, "its trip count must be one number");
  // Exporters write a `while` loop with the largest i64 as its trip count, which so counts as none.
  if (count[0].is_static() && (count[0].value() <= max_unrolled || count[0].value() == INT64_MAX))
    return unrolled_loop(c, carried);
  return scan_values(carried, {{c.model().range(0, count[0]), Element::i32}},
                     [&](const Values& old, const Values& now) {
                       const Values results = iterate(c, now[0].tensor, old);
                       require(!c.has(1) || goes_on(c, results[0].tensor), "its body ends it early");
                       return Values(results.begin() + 1, results.end());
                     });
}

/// Moves an axis to the front, or with `is_output` the front to that axis.
Tensor along_scan_axis(const Call& c, const Tensor& x, size_t number, bool is_output) {
  const std::string prefix = is_output ? "scan_output_" : "scan_input_";
  const auto stated = [&](const std::string& name) {
    const Axes all = c.integers(prefix + name);
    return number < all.size() ? all[number] : 0;
  };
  const int64_t axis = x.axis(stated("axes"));
  Axes order = detail::axes_between(0, x.rank());
  std::rotate(order.begin(), order.begin() + (is_output ? 1 : axis), order.begin() + axis + 1);
  const Tensor moved = transpose(x, order);
  return stated("directions") != 0 ? reverse(moved, is_output ? axis : 0) : moved;
}

Values scan_op(const Call& c) {
  require(c.opset() >= 9, "it is supported from opset 9 on");
  const int64_t states = c.input_count() - c.integer("num_scan_inputs");
  require(states >= 0 && states < c.input_count(), "its num_scan_inputs is out of range");
  c.ignore({"scan_output_axes", "scan_output_directions"});
  Values sequences;
  for (int64_t input = states; input < c.input_count(); ++input)
    sequences.push_back({along_scan_axis(c, c.bits(input), sequences.size(), false), c.element(input)});
  Values results =
      scan_values(inputs_between(c, 0, states), sequences, [&](const Values& old, const Values& now) {
        return c.import_graph("body", joined(old, now));
      });
  for (size_t i = states; i < results.size(); ++i)
    results[i].tensor = along_scan_axis(c, results[i].tensor, i - states, true);
  return results;
}

} // namespace

Definitions control_flow_ops() { return {{"If", branch}, {"Loop", loop}, {"Scan", scan_op}}; }

} // namespace fh::onnx
