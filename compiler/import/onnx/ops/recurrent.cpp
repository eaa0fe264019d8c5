// RNN, GRU and LSTM. The inputs of all steps are projected in one matmul, so a scan holds only the
// recurrence.
#include "compiler/import/onnx/call.h"

namespace fh::onnx {
namespace {

/// This is one direction of a layer.
class Cell {
public:
  Cell(const Call& c, int64_t direction, const std::vector<std::string>& activations)
      : c_(c), direction_(direction), activations_(activations), clip_(c.real("clip", infinity)) {
    if (const AttributeProto* given = c.attribute("activations")) {
      const auto first = static_cast<size_t>(direction) * activations.size();
      require(given->strings.size() >= first + activations.size(), "it names too few activations");
      std::copy_n(&given->strings[first], activations.size(), activations_.begin());
    }
  }

  const Call& call() const { return c_; }
  Tensor own(int64_t input) const { return at(c_[input], 0, direction_); }
  Dim width() const { return c_[2].extent(-1); }
  /// Gives the biases of the input's weights, or of the recurrent ones.
  Tensor bias(int64_t half) const {
    return c_.has(3) ? at(unflatten(own(3), 0, {2, -1}), 0, half)
                     : c_.model().full({c_[2].extent(1)}, 0, c_[2].dtype());
  }
  Tensors gates(const Tensor& all) const {
    return split(all, -1, Shape((all.extent(-1) / width().value()).value(), width()));
  }

  Tensor gate(size_t activation, const Tensor& x) const {
    return activate(activation, clip_ < infinity ? clamp(x, -clip_, clip_) : x);
  }
  Tensor activate(size_t activation, const Tensor& x) const {
    const std::string& name = activations_[activation];
    if (name == "Sigmoid") return sigmoid(x);
    require(name == "Tanh" || name == "Relu", "the activation '", name, "' is not supported");
    return name == "Tanh" ? tanh(x) : relu(x);
  }

private:
  const Call& c_;
  int64_t direction_;
  std::vector<std::string> activations_;
  double clip_;
};

Tensors rnn_step(const Cell& cell, const Tensors& old, const Tensor& input) {
  return {cell.gate(0, input + contract(old[0], cell.own(2)) + cell.bias(1))};
}

/// The gates are in the order update, reset, candidate.
Tensors gru_step(const Cell& cell, const Tensors& old, const Tensor& input) {
  const bool resets_product = cell.call().flag("linear_before_reset");
  const Dim first_two = cell.width() * 2;
  const auto recalled_from = [&](const Tensor& hidden, const Dim& begin, const Dim& end) {
    return contract(hidden, slice(cell.own(2), 0, begin, end)) + slice(cell.bias(1), 0, begin, end);
  };
  const Tensors given = cell.gates(input);
  const Tensors recalled =
      cell.gates(recalled_from(old[0], 0, resets_product ? input.extent(-1) : first_two));
  const Tensor reset = cell.gate(0, given[1] + recalled[1]);
  const Tensor kept =
      resets_product ? reset * recalled[2] : recalled_from(reset * old[0], first_two, input.extent(-1));
  const Tensor candidate = cell.gate(1, given[2] + kept);
  return {candidate + (cell.gate(0, given[0] + recalled[0]) * (old[0] - candidate))};
}

/// The gates are in the order input, output, forget, candidate. The first three may have peepholes.
Tensors lstm_step(const Cell& cell, const Tensors& old, const Tensor& input) {
  const Call& c = cell.call();
  require(!c.flag("input_forget"), "input_forget is not supported");
  const Tensors gates = cell.gates(input + contract(old[0], cell.own(2)) + cell.bias(1));
  const auto open = [&](int64_t gate, const Tensor& state) {
    return cell.gate(0, c.has(7) ? gates[gate] + (at(unflatten(cell.own(7), 0, {3, -1}), 0, gate) * state)
                                 : gates[gate]);
  };
  const Tensor state = (open(2, old[1]) * old[1]) + (open(0, old[1]) * cell.gate(1, gates[3]));
  return {open(1, state) * cell.activate(2, state), state};
}

struct Recurrence {
  Tensors (*step)(const Cell&, const Tensors& old, const Tensor& input);
  int64_t gates;
  std::vector<std::string> activations;
  int64_t states = 1;
};

/// `x` is [steps, batch, inputs]. A sequence that has ended keeps its state, and gives zeros.
Step run_direction(const Recurrence& kind, const Cell& cell, const Tensor& x, const Tensors& initial,
                   Direction order) {
  const Call& c = cell.call();
  const auto step = [&](const Tensors& old, const Tensors& now) {
    Tensors next = kind.step(cell, old, now[0]);
    if (!c.has(4)) return Step{next, {next[0]}};
    const Tensor goes_on = unsqueeze(now[1] < c[4], 1);
    for (size_t i = 0; i < next.size(); ++i) next[i] = where(goes_on, next[i], old[i]);
    return Step{next, {where(goes_on, next[0], 0)}};
  };
  Tensors sequences = {contract(x, cell.own(1)) + cell.bias(0)};
  if (c.has(4)) sequences.push_back(c.model().range(0, x.extent(0)));
  return scan(initial, sequences, step, order);
}

Values recur(const Call& c, const Recurrence& kind) {
  const std::string_view direction = c.choice("direction", {"forward", "reverse", "bidirectional"});
  const Dim width = c[2].extent(-1);
  require(c[0].rank() == 3 && width == c.integer("hidden_size", width.value()),
          "its hidden_size or its input does not suit its weights");
  for (const int64_t weights : {1, 2})
    require(c[weights].rank() == 3 && c[weights].extent(1) == width * kind.gates, "its weights ",
            c[weights].type(), " must be [directions, ", width * kind.gates, ", inputs]");
  const int64_t batch_first = c.flag("layout") ? 1 : 0;
  const Tensor x = swap_axes(c[0], 0, batch_first);
  List<Tensors> results(kind.states + 1, {});
  for (int64_t number = 0; number < (direction == "bidirectional" ? 2 : 1); ++number) {
    Tensors initial;
    for (int64_t input = 5; input < 5 + kind.states; ++input)
      initial.push_back(c.has(input) ? at(c[input], batch_first, number)
                                     : c.model().full({x.extent(1), width}, 0, x.dtype()));
    const Direction order = number == 1 || direction == "reverse" ? Direction::backward : Direction::forward;
    const Step last = run_direction(kind, Cell(c, number, kind.activations), x, initial, order);
    results[0].push_back(swap_axes(last.outputs[0], 0, batch_first));
    for (int64_t i = 0; i < kind.states; ++i) results[i + 1].push_back(last.carry[i]);
  }
  Values outputs;
  for (const Tensors& directions : results)
    outputs.push_back(stack(directions, batch_first + (outputs.empty() ? 1 : 0)));
  return outputs;
}

} // namespace

Definitions recurrent_ops() {
  return {
      {"GRU", [](const Call& c) { return recur(c, {gru_step, 3, {"Sigmoid", "Tanh"}}); }},
      {"LSTM", [](const Call& c) { return recur(c, {lstm_step, 4, {"Sigmoid", "Tanh", "Tanh"}, 2}); }},
      {"RNN", [](const Call& c) { return recur(c, {rnn_step, 1, {"Tanh"}}); }},
  };
}

} // namespace fh::onnx
