#include "tests/support/harness/op_case.h"

#include "compiler/reference/scalar.h"

#include <cmath>
#include <random>

namespace fh::test {
namespace {

namespace reference = fhc::reference;

/// The standard fixes this engine's numbers, but not those of its distributions.
using Random = std::mt19937_64;

Array filled(const Input& input, const Sizes& sizes, Random& random) {
  const DType dtype = input.type.dtype;
  Array array(dtype, reference::extents_of(input.type.shape, sizes));
  for (int64_t i = 0; i < array.size(); ++i) {
    const Literal value = input.element(i, std::ldexp(random() >> 11, -53));
    array.elements[i] = value.integer ? reference::convert({.integer = *value.integer}, i64, dtype)
                                      : reference::convert({.real = value.real}, f64, dtype);
  }
  return array;
}

std::vector<Sizes> usual_calls(const std::vector<Input>& inputs) {
  std::map<std::string, Symbol> symbols;
  for (const Input& input : inputs)
    for (const Dim& extent : input.type.shape)
      for (const Dim::Term& term : extent.terms())
        for (const Dim::Factor& factor : term.factors)
          symbols.emplace(factor.symbol.name.view(), factor.symbol);

  std::vector<Sizes> calls;
  const auto add = [&](auto choose) {
    Sizes sizes;
    for (const auto& [name, symbol] : symbols)
      sizes[name] = std::clamp<int64_t>(choose(symbol), symbol.min, symbol.max);
    if (std::ranges::find(calls, sizes) == calls.end()) calls.push_back(sizes);
  };
  const auto odd = [](const Symbol& symbol) { return (symbol.max * 2 / 3) | 1; };
  add([](const Symbol& symbol) { return symbol.min; });
  add([](const Symbol&) { return 1; });
  // A size of 1 gets kernels of its own, so each size is also 1 alone.
  for (const auto& alone : symbols)
    add([&](const Symbol& symbol) { return symbol == alone.second ? 1 : odd(symbol); });
  add(odd);
  add([](const Symbol& symbol) { return symbol.max; });
  return calls;
}

using NamedInputs = std::vector<std::pair<std::string, Input>>;

/// Returns the names of the variables, and adds the weights to `inputs`.
std::vector<std::string> output_gradients(const Net& net, const Tensors& outputs, NamedInputs& inputs) {
  const detail::EntryBody entry = net.model.declarations().entries[0];
  List<detail::Named> results = entry.writes;
  for (size_t i = 0; i < outputs.size(); ++i) results.push_back({fh::text(i), outputs[i], {}});
  Tensor loss;
  for (const auto& [name, result, site, attributes] : results) {
    if (!is_float(result.dtype())) continue;
    const DType dtype = widened(result.dtype());
    inputs.emplace_back(fh::text("weight.", name).view(), Input(dtype, result.shape()));
    const Tensor weight = net.entry.input(fh::text("weight.", name), dtype, result.shape());
    const Tensor term = convert(sum(convert(result, dtype) * weight), f64);
    loss = loss.is_set() ? loss + term : term;
  }

  std::vector<std::string> names;
  Tensors variables;
  const auto add = [&](const Text& name, const Tensor& variable) {
    names.emplace_back(name.view());
    variables.push_back(variable);
  };
  for (const detail::Named& input : entry.inputs)
    if (is_float(input.value.dtype())) add(input.name, input.value);
  for (const Parameter& parameter : net.model.parameters()) add(parameter.name, parameter);
  if (!loss.is_set() || names.empty()) {
    net.entry.output("nothing", net.model.scalar(0));
    return {};
  }
  const Tensors gradients = grad(loss, variables);
  for (size_t i = 0; i < names.size(); ++i) net.entry.output(fh::text("d.", names[i]), gradients[i]);
  return names;
}

/// Returns whether the first entry had enough results to share.
bool split_off_second_entry(Model& model) {
  List<detail::EntryBody>& entries = model.declarations().entries;
  if (entries[0].outputs.size() + entries[0].writes.size() < 2) return false;
  model.entry("other");
  entries[1].inputs = entries[0].inputs;
  size_t dealt = 0;
  for (const auto results : {&detail::EntryBody::outputs, &detail::EntryBody::writes})
    for (const detail::Named& result : std::exchange(entries[0].*results, {}))
      (entries[dealt++ % 2].*results).push_back(result);
  return true;
}

} // namespace

Input::Input(DType dtype, const Shape& shape) : type{dtype, shape} {
  element = [dtype](int64_t, double random) -> Literal {
    if (dtype == boolean) return random < 0.5;
    return is_float(dtype) ? (4 * random) - 2 : std::floor(200 * random) - 100;
  };
}

Input between(Input input, double low, double high) {
  input.element = [=, real = is_float(input.type.dtype)](int64_t, double random) {
    return low + (real ? (high - low) * random : std::floor((high - low) * random));
  };
  return input;
}

Input cycling(Input input, std::vector<Literal> values) {
  input.element = [values = std::move(values)](int64_t position, double) {
    return values[position % values.size()];
  };
  return input;
}

Input spoiled(Input input, Literal value, std::function<bool(int64_t)> chosen) {
  input.element = [value, chosen = std::move(chosen), usual = input.element](int64_t position,
                                                                             double random) {
    return chosen(position) ? value : usual(position, random);
  };
  return input;
}

Input edges(DType dtype) {
  std::vector<Literal> values = {0, 1};
  if (is_integer(dtype)) {
    const int64_t top = reference::highest(dtype).integer;
    values.insert(values.end(), {-1,
                                 2,
                                 -2,
                                 7,
                                 8,
                                 -7,
                                 31,
                                 32,
                                 63,
                                 64,
                                 127,
                                 -128,
                                 255,
                                 257,
                                 2049,
                                 65520,
                                 0x1000001,
                                 0x1010001,
                                 int64_t{1} << 32,
                                 (int64_t{1} << 53) + 1,
                                 top,
                                 -top,
                                 -top - 1});
  } else if (is_float(dtype)) {
    // Ties of round, of f16 and of bf16; the limits of the integers and of f16; f16's denormals.
    values.insert(values.end(), {-0.0,
                                 -1,
                                 0.5,
                                 -0.5,
                                 1.5,
                                 2.5,
                                 -2.5,
                                 0.49999997,
                                 3,
                                 0x1.002p0,
                                 0x1.006p0,
                                 0x1.01p0,
                                 0x1.03p0,
                                 0x1.0100000001p0,
                                 0x1.0020000001p0,
                                 127.9,
                                 -128.9,
                                 8388609,
                                 0x1p31,
                                 -0x1p31,
                                 0x1p63,
                                 -1e19,
                                 65504,
                                 65519,
                                 65520,
                                 0x1p-25,
                                 6e-8,
                                 1e-5,
                                 1e-30,
                                 3e38,
                                 infinity,
                                 -infinity,
                                 not_a_number});
  }
  return cycling({dtype, {values.size()}}, values);
}

std::vector<Sizes> each_of(const std::string& size, const std::vector<int64_t>& values) {
  std::vector<Sizes> calls;
  calls.reserve(values.size());
  for (const int64_t value : values) calls.push_back({{size, value}});
  return calls;
}

Instance::Instance(const Case& source, Form form) {
  Model model;
  model.store_parameters_as(source.options.storage);
  const Net net{model.root(), model, model.entry("main")};
  NamedInputs named_inputs;
  Tensors inputs;
  for (const Input& input : source.inputs) {
    named_inputs.emplace_back(std::to_string(inputs.size()), input);
    inputs.push_back(net.entry.input(fh::text(inputs.size()), input.type.dtype, input.type.shape));
  }
  const Tensors outputs = source.body(net, inputs);
  if (form == Form::gradients)
    variables = output_gradients(net, outputs, named_inputs);
  else
    for (size_t i = 0; i < outputs.size(); ++i) net.entry.output(fh::text(i), outputs[i]);

  Random random(1); // NOLINT(bugprone-random-generator-seed): every run has the same data
  const List<detail::Named> writes = model.declarations().entries[0].writes;
  std::vector<std::string> entries = {"main"};
  if (source.options.has_two_entries && form == Form::results && split_off_second_entry(model))
    entries = {"other", "main"};
  std::optional<Entry> state;
  for (const detail::Variable& variable : model.declarations().variables) {
    if (variable.fill) {
      // Never constant: a weight of 1 or a bias of 0 would hide its own misuse.
      const auto [kind, center, spread] = *variable.fill;
      const double reach = spread == 0 ? 0.5 : spread;
      const Input values =
          between({variable.value.dtype(), variable.value.shape()}, center - reach, center + reach);
      parameters.emplace(variable.name.view(), filled(values, {}, random));
    }
    if (!variable.fill || std::ranges::count(writes, variable.name, &detail::Named::name) > 0) {
      if (!state) state = model.entry("state");
      state->output(variable.name, variable.value);
    }
  }
  has_state = state.has_value();
  text = to_mlir(model);

  for (const Sizes& sizes :
       source.options.calls.empty() ? usual_calls(source.inputs) : source.options.calls) {
    for (const std::string& entry : entries) {
      Arrays arrays;
      for (const auto& [name, input] : named_inputs) arrays.emplace(name, filled(input, sizes, random));
      calls.push_back({sizes, std::move(arrays), entry});
    }
  }
}

void replace_all(std::string& text, std::string_view old, std::string_view replacement) {
  for (size_t at = text.find(old); at != std::string::npos; at = text.find(old, at + replacement.size()))
    text.replace(at, old.size(), replacement);
}

Instance in_f64(Instance instance) {
  for (const std::string_view narrow : {"<f32[", "<bf16[", "<f16["})
    replace_all(instance.text, narrow, "<f64[");
  const auto widen = [](Arrays& arrays) {
    for (auto& [name, array] : arrays)
      if (is_float(array.dtype)) array.dtype = f64;
  };
  widen(instance.parameters);
  for (Instance::Call& call : instance.calls) widen(call.inputs);
  return instance;
}

} // namespace fh::test
