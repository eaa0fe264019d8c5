#include "compiler/import/onnx/forward_entry.h"

#include "compiler/import/onnx/importer.h"
#include "runtime/support/nearest.h"

#include <fh/model/describe.h>

#include <charconv>
#include <sstream>
#include <utility>

namespace fh::onnx {
namespace {

template <class Number>
Number parse_option(const std::string& text, const std::string& option) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size())
    throw std::runtime_error(option + ": '" + text + "' is not a " +
                             (std::integral<Number> ? "whole number" : "number"));
  return number;
}

void require_known(const std::string& option, const std::string& name, const std::vector<std::string>& known,
                   const std::string& kind) {
  if (std::ranges::count(known, name) == 0)
    throw std::runtime_error(option + ": the graph has no " + kind + " '" + name + "'" +
                             io::suggest(name, known));
}

/// The DSL checks a number only against the type that holds it, which may be wider than the graph's own.
Literal fixed_number(const std::string& text, Element element) {
  if (is_real(element)) return parse_option<double>(text, "--fix");
  if (element == Element::u64) return static_cast<int64_t>(parse_option<uint64_t>(text, "--fix"));
  const auto number = parse_option<int64_t>(text, "--fix");
  const bool is_unsigned = element == Element::u8 || element == Element::u16 || element == Element::u32;
  const bool fits = is_unsigned ? number >> (8 * element_bytes(element)) == 0
                                : element != Element::i16 || std::in_range<int16_t>(number);
  require(fits, "the number ", number, " does not fit in ", element_name(element));
  return number;
}

/// An extent without a name is called after its input and its axis.
std::string name_of_extent(const ValueInfoProto& input, const ValueInfoProto::Extent& extent, size_t axis) {
  return !extent.name.empty() ? extent.name : input.name + "_" + std::to_string(axis);
}

void check_options(const GraphProto& graph, const EntryOptions& options) {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<std::string> dimensions;
  for (const ValueInfoProto& input : graph.inputs) {
    inputs.push_back(input.name);
    for (size_t axis = 0; const auto& extent : input.shape.value_or(std::vector<ValueInfoProto::Extent>())) {
      if (extent.value < 0) dimensions.push_back(name_of_extent(input, extent, axis));
      ++axis;
    }
  }
  outputs.resize(graph.outputs.size());
  std::ranges::transform(graph.outputs, outputs.begin(), &ValueInfoProto::name);
  for (const auto& [name, bound] : options.bounds) require_known("--dim", name, dimensions, "dimension");
  for (const auto& [name, numbers] : options.fixed) require_known("--fix", name, inputs, "input");
  for (const auto& [output, input] : options.states) {
    require_known("--state", output, outputs, "output");
    require_known("--state", input, inputs, "input");
    if (options.fixed.contains(input))
      throw std::runtime_error("--state: the input '" + input + "' is fixed");
  }
}

class ForwardEntry {
public:
  /// With `fixes_sizes`, a dimension that has only a bound takes exactly that.
  ForwardEntry(const OnnxFile& file, const EntryOptions& options, const std::filesystem::path& settings,
               bool fixes_sizes)
      : file_(file), options_(options), fixes_sizes_(fixes_sizes) {
    detail::read_settings(settings.c_str(), model_.settings());
  }

  std::string describe() {
    const GraphProto& graph = file_.model().graph;
    const Uses uses(graph);
    Importer importer(model_, file_);
    std::map<std::string, Value> inputs;
    for (const ValueInfoProto& input : graph.inputs) {
      // Older files list their weights among the inputs too.
      if (uses.initializer(input.name) != nullptr && !options_.fixed.contains(input.name)) continue;
      Value& value = inputs[input.name];
      try {
        value = declare(input);
      } catch (const ModelError& error) {
        importer.note_problem("the input '" + input.name + "': " + error.what());
      }
    }
    std::vector<std::string> names(graph.outputs.size());
    std::ranges::transform(graph.outputs, names.begin(), &ValueInfoProto::name);
    const Values outputs = importer.import_model(inputs, names);
    for (size_t i = 0; i < names.size(); ++i) declare(graph.outputs[i], outputs[i]);
    return to_mlir(model_);
  }

private:
  Dim size_named(const std::string& name) {
    const auto given = options_.bounds.find(name);
    require(given != options_.bounds.end(), "its dimension '", name, "' needs a bound; give --dim ", name,
            "=N");
    const std::string& bounds = given->second;
    const size_t colon = bounds.find(':');
    const auto max = parse_option<int64_t>(bounds.substr(colon + 1), "--dim");
    int64_t min = fixes_sizes_ ? max : std::min<int64_t>(1, max);
    if (colon != std::string::npos) min = parse_option<int64_t>(bounds.substr(0, colon), "--dim");
    if (min == max && min >= 0) return max;

    const auto [known, is_new] = identifiers_.try_emplace(name, name);
    if (is_new) {
      std::string& identifier = known->second;
      std::ranges::replace_if(
          identifier, [](unsigned char c) { return c > 127 || std::isalnum(c) == 0; }, '_');
      if (std::isdigit(identifier[0]) != 0) identifier.insert(0, "_");
      if (identifier != name) identifier += "_" + std::to_string(identifiers_.size());
    }
    return model_.dim(Text(known->second), {min, max});
  }

  Tensor fixed_tensor(const std::string& list, Element element, const Shape& shape) {
    const Type type{held_as(element), shape};
    std::vector<Literal> numbers;
    std::istringstream items(list.starts_with('[') && list.ends_with(']') ? list.substr(1, list.size() - 2)
                                                                          : list);
    for (std::string item; std::getline(items >> std::ws, item, ',');) {
      if (item == "true" || item == "false") item = item == "true" ? "1" : "0";
      numbers.push_back(fixed_number(item, element));
    }
    require(numbers.size() == 1 || element_count(shape) == numbers.size(), "--fix gives ", numbers.size(),
            " numbers for ", type);
    return literal_tensor(model_, numbers, type);
  }

  /// Gives the attribute by which programs and headers name a type that the DSL lacks, such as u8.
  static Text own_type(Element element) {
    if (name(stored_as(element)) == element_name(element)) return {};
    return text("fh.element = ", detail::quoted(Text(element_name(element))));
  }

  Value declare(const ValueInfoProto& input) {
    require(input.element != Element::undefined, "sequences, maps and optionals are not supported");
    if (!input.shape) throw ModelError("the file does not give its rank");
    Shape shape;
    for (const ValueInfoProto::Extent& extent : *input.shape)
      shape.push_back(extent.value >= 0 ? Dim(extent.value)
                                        : size_named(name_of_extent(input, extent, shape.size())));
    if (const auto fixed = options_.fixed.find(input.name); fixed != options_.fixed.end())
      return {fixed_tensor(fixed->second, input.element, shape), input.element};
    if (std::ranges::any_of(options_.states, [&](const auto& state) { return state.second == input.name; }))
      return {states_[input.name] = model_.root().state(Text(input.name), held_as(input.element), shape),
              input.element};
    const Tensor stored = entry_.input(Text(input.name), stored_as(input.element), shape);
    stored.graph().nodes[stored.id()].attributes = own_type(input.element);
    return from_stored(stored, input.element);
  }

  void declare(const ValueInfoProto& output, const Value& value) {
    require(output.element == Element::undefined || output.element == value.element, "the output '",
            output.name, "' is declared as ", element_name(output.element), ", but is ",
            element_name(value.element));
    if (const auto state = options_.states.find(output.name); state != options_.states.end()) {
      require(states_.contains(state->second), "--state: the input '", state->second, "' is a weight");
      return entry_.write(states_.at(state->second), convert(value.tensor, held_as(value.element)));
    }
    entry_.output(Text(output.name), convert(value.tensor, stored_as(value.element)));
    model_.declarations().entries[0].outputs.back().attributes = own_type(value.element);
  }

  const OnnxFile& file_;
  const EntryOptions& options_;
  bool fixes_sizes_;
  Model model_;
  Entry entry_ = model_.entry("forward");
  std::map<std::string, std::string> identifiers_;
  std::map<std::string, State> states_;
};

} // namespace

std::string describe_file(const OnnxFile& file, const EntryOptions& options,
                          const std::filesystem::path& settings,
                          const std::function<void(const std::string&)>& note) {
  check_options(file.model().graph, options);
  std::string refusal;
  try {
    return ForwardEntry(file, options, settings, false).describe();
  } catch (const ModelError& error) {
    if (options.bounds.empty()) throw;
    refusal = error.what();
  }
  // Exporters name dimensions for which the graph really works at only one size.
  std::string graph = ForwardEntry(file, options, settings, true).describe();
  note("each dimension is fixed at its bound, since with run-time sizes " + refusal);
  return graph;
}

} // namespace fh::onnx
