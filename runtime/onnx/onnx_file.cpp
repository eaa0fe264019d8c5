#include "runtime/onnx/onnx_file.h"

#include "runtime/onnx/dynamic_quantization.h"
#include "runtime/support/excerpt.h"

#include <algorithm>
#include <charconv>

#include <xxhash.h>

namespace fh::onnx {
namespace fs = std::filesystem;
namespace {

/// A larger tensor is always a weight. Shapes and lists of axes, which must be compiled in, are far shorter.
constexpr int64_t max_compiled_elements = 64;

/// Small tensors of floats are weights too, so that they can be trained, unless a shape depends on them.
bool is_weight(const TensorProto& tensor, const Uses& uses) {
  if (element_bytes(tensor.element) == 0) return false;
  const auto decides_shape = [](const Uses::Use& use) {
    return use.node != nullptr && use.input > 0 &&
           (use.node->op == "Resize" || use.node->op == "Upsample" || use.node->op == "OneHot");
  };
  return tensor.count() > max_compiled_elements ||
         (tensor.is_initializer && is_real(tensor.element) && !tensor.shape.empty() && tensor.count() > 0 &&
          std::ranges::none_of(uses.of(tensor.name), decides_shape));
}

void for_each_tensor(auto& graph, const auto& visit) {
  for (auto& tensor : graph.initializers) visit(tensor, tensor.name);
  for (const NodeProto& node : graph.nodes)
    for (const AttributeProto& attribute : node.attributes)
      if (attribute.tensor) visit(*attribute.tensor, node.outputs.empty() ? node.name : node.outputs[0]);
}

bool lies_within(const fs::path& file, const fs::path& folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

/// A link may lead to a file beside the model's own bytes, as in a Hugging Face cache, but nowhere else.
fs::path external_path(const fs::path& model, const fs::path& location) {
  const fs::path folder = fs::absolute(model).parent_path();
  if (!location.empty() && location.is_relative() && std::ranges::count(location, "..") == 0) {
    const fs::path target = fs::weakly_canonical(folder / location);
    if (lies_within(target, fs::canonical(folder)) ||
        target.parent_path() == fs::canonical(model).parent_path())
      return model.parent_path() / location;
  }
  throw std::runtime_error("its external data " + io::excerpt(location.string()) +
                           " lies outside its folder");
}

size_t external_number(const TensorProto& tensor, const std::string& key, size_t otherwise) {
  const auto found = tensor.external_data.find(key);
  if (found == tensor.external_data.end()) return otherwise;
  const std::string& digits = found->second;
  size_t number = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  if (error != std::errc() || end != digits.data() + digits.size())
    throw std::runtime_error("the tensor '" + tensor.name + "' has the " + key + " " + io::excerpt(digits));
  return number;
}

class Fingerprint {
public:
  void add(io::Bytes bytes) { value_ = XXH64(bytes.data(), bytes.size(), value_); }
  void add(const std::string& text) { add(io::as_bytes(text)); }
  void add(const std::vector<std::string>& texts) {
    for (const std::string& text : texts) add(text);
    add(std::to_string(texts.size()));
  }
  void add(const AttributeProto& attribute) {
    add(attribute.name + ' ' + attribute.reference);
    add(attribute.strings);
    add(std::as_bytes(std::span(attribute.integers)));
    add(std::as_bytes(std::span(attribute.reals)));
  }
  void add(const GraphProto& graph) {
    for (const auto* values : {&graph.inputs, &graph.outputs})
      for (const ValueInfoProto& value : *values) add(value.name);
    for (const NodeProto& node : graph.nodes) {
      add(node.op);
      add(node.inputs);
      add(node.outputs);
      for (const AttributeProto& attribute : node.attributes) add(attribute);
    }
  }
  std::string text() const { return "xxh64-" + std::to_string(value_); }

private:
  uint64_t value_ = 0;
};

} // namespace

bool OnnxFile::recognises(const fs::path& path) {
  return path.extension() == ".onnx" || path.extension() == ".ONNX";
}

OnnxFile::OnnxFile(const fs::path& path) : file_(path) {
  try {
    model_ = parse_model(file_.bytes());
    for_each_body([&](GraphProto& graph) {
      for_each_tensor(graph, [&](TensorProto& tensor, const std::string&) { find_bytes(tensor); });
    });
  } catch (const std::runtime_error& fault) {
    throw std::runtime_error(path.string() + " cannot be read as an ONNX model: " + fault.what());
  }
  raise_dynamic_quantization(model_.graph);
  drop_empty_zero_points(model_.graph);

  Fingerprint hash;
  hash.add(std::to_string(model_.opset));
  for (const auto& [name, function] : model_.functions)
    for (const AttributeProto& attribute : function.defaults) hash.add(attribute);
  for_each_body([&](const GraphProto& graph) {
    add_weights(graph);
    hash.add(graph);
    for_each_tensor(graph, [&](const TensorProto& tensor, const std::string& name) {
      hash.add(name + element_name(tensor.element) + io::shape_text(tensor.shape));
      if (weight_of(tensor) == nullptr) hash.add(tensor.bytes);
    });
  });
  fingerprint_ = hash.text();
}

void OnnxFile::for_each_body(const std::function<void(GraphProto&)>& visit) {
  for_each_graph(model_.graph, visit);
  for (auto& [name, function] : model_.functions) {
    for_each_graph(function.body, visit);
    // The defaults may hold tensors and graphs, as a node's attributes do.
    GraphProto defaults{.nodes = {{name, name, {}, {}, function.defaults}}};
    for_each_graph(defaults, visit);
  }
}

void OnnxFile::find_bytes(TensorProto& tensor) {
  const auto needed = static_cast<size_t>(tensor.count() * element_bytes(tensor.element));
  if (!tensor.external_data.empty()) {
    const std::string& location = tensor.external_data["location"];
    const io::Bytes whole =
        external_files_.try_emplace(location, external_path(file_.path(), location)).first->second.bytes();
    tensor.bytes = whole.subspan(std::min(external_number(tensor, "offset", 0), whole.size()));
    tensor.bytes =
        tensor.bytes.first(std::min(external_number(tensor, "length", needed), tensor.bytes.size()));
  }
  if (element_bytes(tensor.element) != 0 && tensor.bytes.size() != needed)
    throw std::runtime_error("the tensor '" + tensor.name + "' has " + std::to_string(tensor.bytes.size()) +
                             " bytes, but its shape needs " + std::to_string(needed));
}

void OnnxFile::add_weights(const GraphProto& graph) {
  const Uses uses(graph);
  for_each_tensor(graph, [&](const TensorProto& tensor, std::string name) {
    if (!is_weight(tensor, uses)) return;
    // Two branches or functions may use one name.
    while (name.empty() || weights_.contains(name)) name += "#" + std::to_string(weights_.size());
    by_tensor_[&tensor] = &weights_.emplace(name, Weight::of(tensor, uses, name)).first->second;
  });
}

const Weight* OnnxFile::weight_of(const TensorProto& tensor) const {
  const auto found = by_tensor_.find(&tensor);
  return found != by_tensor_.end() ? found->second : nullptr;
}

std::vector<fs::path> OnnxFile::files() const {
  std::vector<fs::path> paths = {file_.path()};
  for (const auto& [location, file] : external_files_) paths.push_back(file.path());
  return paths;
}

void OnnxFile::evict(io::Bytes part) const {
  file_.evict(part);
  for (const auto& [location, file] : external_files_) file.evict(part);
}

} // namespace fh::onnx
