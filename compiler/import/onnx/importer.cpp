#include "compiler/import/onnx/importer.h"

#include <fh/model/names.h>
#include <fh/model/onnx.h>

#include <ranges>

namespace fh::onnx {
namespace {

constexpr int max_call_depth = 64;
constexpr int64_t max_folded_elements = 16;

/// This is thrown for a value that is missing because of a problem that is listed already.
struct Unavailable : std::exception {};

const Definitions& all_definitions() {
  static const Definitions all = [] {
    Definitions merged;
    for (const auto kind : {attention_ops, control_flow_ops, convolution_ops, elementwise_ops, indexing_ops,
                            linear_ops, loss_ops, norm_ops, quantization_ops, recurrent_ops, reduction_ops,
                            sampling_ops, shape_ops, spectral_ops})
      merged.merge(kind());
    return merged;
  }();
  return all;
}

Value look_up(const Frame* frame, const std::string& name) {
  for (; frame != nullptr; frame = frame->outer)
    if (const auto found = frame->values.find(name); found != frame->values.end()) {
      if (const std::optional<Value>& value = found->second) return *value;
      throw Unavailable();
    }
  throw ModelError("nothing before it gives the value '" + name + "'");
}

/// Gives the nodes that the wanted values depend on, and adds the names that they read.
std::vector<const NodeProto*> live_nodes(const GraphProto& graph, const Frame& frame,
                                         std::set<std::string>& needed) {
  std::vector<const NodeProto*> live;
  const auto is_needed = [&](const std::string& name) {
    return !name.empty() && needed.contains(name) && !frame.values.contains(name);
  };
  for (const NodeProto& node : std::views::reverse(graph.nodes)) {
    if (std::ranges::none_of(node.outputs, is_needed)) continue;
    live.push_back(&node);
    for (const std::string& name : names_read_by(node)) needed.insert(name);
  }
  std::ranges::reverse(live);
  return live;
}

Shape as_shape(const io::Shape& extents) {
  Shape shape;
  for (const int64_t extent : extents) shape.push_back(extent);
  return shape;
}

/// While it lives, new ops are located at an ONNX node.
class Origin {
public:
  Origin(Graph& graph, const std::string& name)
      : graph_(graph), outer_(std::exchange(graph.origin, Text(name))) {}
  Origin(const Origin&) = delete;
  Origin& operator=(const Origin&) = delete;
  ~Origin() { graph_.origin = std::move(outer_); }

private:
  Graph& graph_;
  Text outer_;
};

} // namespace

const AttributeProto* Frame::resolve(const AttributeProto* attribute) const {
  if (attribute == nullptr || attribute->reference.empty()) return attribute;
  const auto found = arguments.find(attribute->reference);
  return found != arguments.end() ? found->second : nullptr;
}

Importer::Importer(Model& model, const OnnxFile& file)
    : model_(model), file_(file), evaluator_(model.root().graph()) {
  // A program compares the settings that its model read, so reading this one ties it to this graph.
  const Text stated = model.settings().string(fingerprint_setting, Text(file.fingerprint()));
  require(stated.view() == file.fingerprint(), "the weights are those of another graph than ",
          file.files()[0].string());
  // The file may hold weights that no live node reads.
  model.settings().tensors().skip({"*"});
}

void Importer::note_problem(const std::string& problem, const std::string& node) {
  auto found = std::ranges::find(problems_, problem, &decltype(problems_)::value_type::first);
  if (found == problems_.end()) found = problems_.insert(found, {problem, {}});
  if (!node.empty() && std::ranges::count(found->second, node) == 0) found->second.push_back(node);
}

std::string Importer::list_of_problems() const {
  constexpr size_t max_named_nodes = 3;
  std::string list = file_.files()[0].string() + " cannot be imported:";
  for (const auto& [problem, nodes] : problems_) {
    list += "\n  " + problem;
    for (size_t i = 0; i < std::min(nodes.size(), max_named_nodes); ++i)
      list += (i == 0 ? " (node '" : ", '") + nodes[i] + "'";
    if (nodes.size() > max_named_nodes)
      list += " and " + std::to_string(nodes.size() - max_named_nodes) + " more";
    if (!nodes.empty()) list += ')';
  }
  std::ranges::replace_if(list, [](unsigned char c) { return c < ' ' && c != '\n'; }, ' ');
  return list;
}

void Importer::freeze(const Tensor& parameter) const {
  const Node& node = parameter.graph().nodes[parameter.id()];
  const int64_t read = node.op == "convert" ? node.operands[0] : parameter.id();
  for (detail::Variable& variable : model_.declarations().variables)
    variable.is_frozen |= variable.value.id() == read;
}

Value Importer::import_weight(const Weight& weight) {
  const TensorProto& source = *weight.source;
  const Text name(weight.view.name);
  // Without the file as its checkpoint, the model would not know that the weight is quantized, nor its type.
  if (model_.settings().stored_type(name) == nullptr)
    model_.settings().set_stored_type(name, Text(weight.view.type));
  const bool is_quantized = weight.form == Weight::Form::int8 || weight.form == Weight::Form::nibbles;
  // Other matrices, such as a graph's masks, must not be rounded by --quantize.
  const Quantizing quantizing = weight.order.empty() ? Quantizing::never : Quantizing::if_matrix;
  const Tensor stored =
      model_.root().parameter_kept(quantizing, name, as_shape(weight.view.shape), Fill::constant(0),
                                   is_quantized ? f32 : widened(stored_as(source.element)));
  if (!source.is_initializer) freeze(stored);
  if (weight.form == Weight::Form::plain)
    return is_real(source.element) ? Value(stored, source.element) : from_stored(stored, source.element);

  Value value(stored, source.element);
  if (is_quantized) value.quantized.matrix = stored;
  if (weight.form == Weight::Form::nibbles) return value;
  if (source.element == Element::u8) value.tensor = stored + 128;
  Shape arranged;
  Axes inverse(weight.order.size(), 0);
  for (const int64_t axis : weight.order) {
    inverse[axis] = std::ssize(arranged);
    arranged.push_back(source.shape[axis]);
  }
  value.tensor = transpose(reshape(value.tensor, arranged), inverse);
  if (is_quantized) value.tensor = convert(value.tensor, held_as(source.element));
  return value;
}

Value Importer::import_tensor(const TensorProto& tensor) {
  const Type type{held_as(tensor.element), as_shape(tensor.shape)};
  if (const Weight* weight = file_.weight_of(tensor)) return import_weight(*weight);
  std::vector<Literal> numbers;
  numbers.reserve(tensor.count());
  for (int64_t i = 0; i < tensor.count(); ++i)
    numbers.push_back(is_real(tensor.element) ? Literal(tensor.real(i)) : Literal(tensor.integer(i)));
  return {literal_tensor(model_, numbers, type), tensor.element};
}

/// Replaces a value that is known already by a constant, if it has few numbers or repeats one. The passes
/// then see a scale as a number, and drop a mask that hides nothing.
Value Importer::folded(const Value& value) {
  const Numbers* known = evaluator_.find(value.tensor);
  if (known == nullptr || value.quantized.matrix.is_set()) return value;
  const auto differ = [](const Number& a, const Number& b) {
    return a.whole != b.whole || std::bit_cast<uint64_t>(a.real) != std::bit_cast<uint64_t>(b.real);
  };
  const bool is_uniform = !known->empty() && std::ranges::adjacent_find(*known, differ) == known->end();
  if (!is_uniform && std::ssize(*known) > max_folded_elements) return value;
  std::vector<Literal> numbers;
  for (const Number& number : std::span(*known).first(is_uniform ? 1 : known->size())) {
    if (!number.whole.is_static()) return value;
    numbers.push_back(is_real(value.element) ? Literal(number.real) : Literal(number.whole.value()));
  }
  return {literal_tensor(model_, numbers, value.tensor.type()), value.element};
}

Values Importer::call_function(const FunctionProto& function, const NodeProto& node, const Frame& frame,
                               const Values& inputs) {
  Frame own{.opset = function.opset != 0 ? function.opset : frame.opset, .depth = frame.depth + 1};
  for (const AttributeProto& attribute : function.defaults) own.arguments[attribute.name] = &attribute;
  for (const AttributeProto& attribute : node.attributes)
    if (const AttributeProto* given = frame.resolve(&attribute)) own.arguments[attribute.name] = given;
  Values arguments = inputs;
  while (arguments.size() < function.body.inputs.size()) arguments.push_back({});
  return import_body(function.body, std::move(own), arguments);
}

Values Importer::apply(const NodeProto& node, const Frame& frame, const Values& inputs) {
  if (const auto function = file_.model().functions.find(node.op); function != file_.model().functions.end())
    return call_function(function->second, node, frame, inputs);
  const Definition& definition = all_definitions().at(node.op);
  const Layout layout = definition.is_elementwise ? Layout::common_to(inputs) : Layout();
  Values arranged = inputs;
  for (Value& input : arranged)
    if (input.tensor.is_set()) input.tensor = layout.enter(input.tensor);
  const Call call(*this, frame, node, arranged);
  Values results = definition(call);
  call.require_all_attributes_read();
  for (Value& result : results) {
    if (!result.tensor.is_set()) continue;
    if (result.element == Element::undefined)
      result.element = result.tensor.dtype() == boolean ? Element::boolean : call.element();
    result.tensor = convert_in_layout(result.tensor, held_as(result.element));
    if (definition.is_elementwise) result.tensor = layout.leave(wrapped(result.tensor, result.element));
    result = folded(result);
  }
  return results;
}

void Importer::import_node(const NodeProto& node, Frame& frame) {
  // A chain of functions that each call the next twice expands exponentially.
  if (++imported_nodes_ > rules::max_ops)
    throw std::runtime_error(file_.files()[0].string() + " has over " + std::to_string(rules::max_ops) +
                             " nodes, once its functions and loops are expanded");
  Values results;
  try {
    const Origin origin(model_.root().graph(), node.name);
    require(all_definitions().contains(node.op) || file_.model().functions.contains(node.op),
            "the op is not supported");
    Values inputs;
    for (const std::string& name : node.inputs)
      inputs.push_back(name.empty() ? Value() : look_up(&frame, name));
    const Values all = apply(node, frame, inputs);
    for (size_t i = 0; i < node.outputs.size(); ++i)
      require(node.outputs[i].empty() || (i < all.size() && all[i].tensor.is_set()), "its output ", i,
              " is not supported");
    results = all;
  } catch (const ModelError& error) {
    note_problem(node.op + ": " + error.what(), node.name);
  } catch (const Unavailable&) {
    results = {};
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i].empty()) continue;
    frame.values[node.outputs[i]] = results.empty() ? std::nullopt : std::optional(results[i]);
    if (!results.empty() && frame.depth == 0 && evaluator_.find(results[i].tensor) == nullptr)
      named(Text(node.outputs[i]), results[i].tensor);
  }
}

Values Importer::import_nodes(const GraphProto& graph, Frame& frame, const std::vector<std::string>& wanted) {
  std::set<std::string> needed(wanted.begin(), wanted.end());
  const std::vector<const NodeProto*> nodes = live_nodes(graph, frame, needed);
  for (const TensorProto& tensor : graph.initializers) {
    if (!needed.contains(tensor.name) || frame.values.contains(tensor.name)) continue;
    std::optional<Value>& value = frame.values[tensor.name];
    try {
      const Origin origin(model_.root().graph(), tensor.name);
      value = import_tensor(tensor);
    } catch (const ModelError& error) {
      note_problem("the initializer '" + tensor.name + "': " + error.what());
    }
  }
  for (const NodeProto* node : nodes) import_node(*node, frame);
  Values values;
  for (const std::string& name : wanted) {
    values.push_back(look_up(&frame, name));
    require(values.back().tensor.is_set(), "its output '", name, "' is an input that is left out");
  }
  return values;
}

Values Importer::import_body(const GraphProto& graph, Frame frame, const Values& inputs) {
  require(frame.depth <= max_call_depth, "functions and graphs are nested over ", max_call_depth, " deep");
  for (size_t i = 0; i < graph.inputs.size(); ++i) frame.values[graph.inputs[i].name] = inputs[i];
  std::vector<std::string> outputs(graph.outputs.size());
  std::ranges::transform(graph.outputs, outputs.begin(), &ValueInfoProto::name);
  return import_nodes(graph, frame, outputs);
}

Values Importer::import_model(const std::map<std::string, Value>& inputs,
                              const std::vector<std::string>& wanted) {
  const ModelProto& proto = file_.model();
  if (proto.opset > max_opset)
    note_problem("its opset is " + std::to_string(proto.opset) + ", and the newest that fhc knows is " +
                 std::to_string(max_opset));
  Frame frame{.opset = proto.opset};
  for (const auto& [name, value] : inputs)
    frame.values[name] = value.tensor.is_set() ? std::optional(value) : std::nullopt;
  Values values;
  try {
    values = import_nodes(proto.graph, frame, wanted);
  } catch (const ModelError& error) {
    note_problem(std::string("an output: ") + error.what());
  } catch (const Unavailable&) {
    values = {};
  }
  if (!problems_.empty()) throw ModelError(list_of_problems());
  return values;
}

} // namespace fh::onnx

namespace fh {

Tensors call_onnx(Model& model, const Text& file, const List<OnnxInput>& inputs, const List<Text>& outputs) {
  const onnx::OnnxFile opened(file.view());
  const onnx::GraphProto& graph = opened.model().graph;
  require(model.settings().has(onnx::fingerprint_setting), "call_onnx: give ", file,
          ", or a checkpoint that was trained from it, as --weights");
  std::map<std::string, onnx::Value> given;
  for (const OnnxInput& input : inputs) {
    const std::string name(input.name.view());
    const auto declared = std::ranges::find(graph.inputs, name, &onnx::ValueInfoProto::name);
    require(declared != graph.inputs.end(), "call_onnx: the graph has no input '", name, "'");
    require(input.value.dtype() == onnx::held_as(declared->element), "call_onnx: the input '", name,
            "' must be ", onnx::held_as(declared->element), ", but is ", input.value.type());
    given[name] = {input.value, declared->element};
  }
  std::vector<std::string> wanted;
  for (const Text& name : outputs) wanted.emplace_back(name.view());
  for (size_t i = 0; outputs.empty() && i < graph.outputs.size(); ++i)
    wanted.push_back(graph.outputs[i].name);
  Tensors results;
  for (const onnx::Value& value : onnx::Importer(model, opened).import_model(given, wanted))
    results.push_back(convert(value.tensor, onnx::held_as(value.element)));
  return results;
}

} // namespace fh
