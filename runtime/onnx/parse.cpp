// Reads ONNX's protobuf messages with protozero. The numbers of the fields are those of onnx.proto.
#include "runtime/onnx/protos.h"

#include <algorithm>
#include <stdexcept>

#include <protozero/pbf_reader.hpp>

namespace fh::onnx {
namespace {

using protozero::pbf_reader;
using Wire = protozero::pbf_wire_type;

constexpr int max_graph_depth = 32;

/// A field of a message. protozero only asserts the wire type, so each getter checks it.
class Field {
public:
  explicit Field(pbf_reader& message) : message_(message) {}

  uint32_t number() const { return message_.tag(); }
  bool is_read() const { return is_read_; }

  int64_t integer() { return take(Wire::varint).get_int64(); }
  io::Bytes bytes() {
    const protozero::data_view view = take(Wire::length_delimited).get_view();
    return std::as_bytes(std::span(view.data(), view.size()));
  }
  std::string string() { return std::string(io::as_text(bytes())); }

  /// Repeated numbers come packed, or each in a field of its own.
  void append_to(std::vector<int64_t>& integers) {
    if (message_.wire_type() != Wire::length_delimited) return integers.push_back(integer());
    for (const int64_t one : take(Wire::length_delimited).get_packed_int64()) integers.push_back(one);
  }
  void append_to(std::vector<std::byte>& all, Wire single) {
    if (message_.wire_type() == Wire::length_delimited) {
      const io::Bytes packed = bytes();
      all.insert(all.end(), packed.begin(), packed.end());
      return;
    }
    const uint64_t bits = single == Wire::fixed32 ? take(single).get_fixed32() : take(single).get_fixed64();
    const io::Bytes own = std::as_bytes(std::span(&bits, 1)).first(single == Wire::fixed32 ? 4 : 8);
    all.insert(all.end(), own.begin(), own.end());
  }

private:
  pbf_reader& take(Wire wanted) {
    if (message_.wire_type() != wanted) throw std::runtime_error("a field has the wrong wire type");
    is_read_ = true;
    return message_;
  }

  pbf_reader& message_;
  bool is_read_ = false;
};

/// Fields that `visit` does not read are skipped.
void for_each_field(io::Bytes bytes, const auto& visit) {
  pbf_reader message(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  while (message.next()) {
    Field field(message);
    visit(field);
    if (!field.is_read()) message.skip();
  }
}

Element parse_element(Field& field) {
  return static_cast<Element>(std::clamp<int64_t>(field.integer(), 0, 255));
}

std::pair<std::string, std::string> parse_pair(io::Bytes bytes) {
  std::pair<std::string, std::string> pair;
  for_each_field(bytes, [&](Field& field) {
    if (field.number() == 1)
      pair.first = field.string();
    else if (field.number() == 2)
      pair.second = field.string();
  });
  return pair;
}

TensorProto parse_tensor(io::Bytes bytes) {
  TensorProto tensor;
  std::vector<std::byte> listed;
  std::vector<int64_t> integers;
  for_each_field(bytes, [&](Field& field) {
    switch (field.number()) {
    case 1: field.append_to(tensor.shape); break;
    case 2: tensor.element = parse_element(field); break;
    case 4: field.append_to(listed, Wire::fixed32); break;
    case 5:
    case 7:
    case 11: field.append_to(integers); break;
    case 8: tensor.name = field.string(); break;
    case 9: tensor.bytes = field.bytes(); break;
    case 10: field.append_to(listed, Wire::fixed64); break;
    case 13: tensor.external_data.insert(parse_pair(field.bytes())); break;
    default: break;
    }
  });
  if (!io::is_possible(tensor.shape))
    throw std::runtime_error("the tensor '" + tensor.name + "' has the shape " +
                             io::shape_text(tensor.shape) +
                             "; its extents must be 0 or more, and multiply to less than 2^56");
  // Narrow integers, and the bits of 16-bit floats, are listed as wide integers.
  for (const int64_t& integer : integers) {
    const io::Bytes low = std::as_bytes(std::span(&integer, 1)).first(element_bytes(tensor.element));
    listed.insert(listed.end(), low.begin(), low.end());
  }
  if (!listed.empty())
    tensor.bytes = *(tensor.own_bytes = std::make_shared<std::vector<std::byte>>(std::move(listed)));
  return tensor;
}

ValueInfoProto::Extent parse_extent(io::Bytes bytes) {
  ValueInfoProto::Extent extent;
  for_each_field(bytes, [&](Field& field) {
    if (field.number() == 1)
      extent.value = field.integer();
    else if (field.number() == 2)
      extent.name = field.string();
  });
  return extent;
}

void parse_tensor_type(io::Bytes bytes, ValueInfoProto& info) {
  for_each_field(bytes, [&](Field& field) {
    if (field.number() == 1) info.element = parse_element(field);
    if (field.number() != 2) return;
    std::vector<ValueInfoProto::Extent>& shape = info.shape.emplace();
    for_each_field(field.bytes(), [&](Field& axis) {
      if (axis.number() == 1) shape.push_back(parse_extent(axis.bytes()));
    });
  });
}

ValueInfoProto parse_value_info(io::Bytes bytes) {
  ValueInfoProto info;
  for_each_field(bytes, [&](Field& field) {
    if (field.number() == 1) info.name = field.string();
    if (field.number() != 2) return;
    for_each_field(field.bytes(), [&](Field& kind) {
      if (kind.number() == 1) parse_tensor_type(kind.bytes(), info);
    });
  });
  return info;
}

GraphProto parse_graph(io::Bytes bytes, int depth);

AttributeProto parse_attribute(io::Bytes bytes, int depth) {
  AttributeProto attribute;
  std::vector<std::byte> floats;
  int64_t kind = 0;
  for_each_field(bytes, [&](Field& field) {
    switch (field.number()) {
    case 1: attribute.name = field.string(); break;
    case 2:
    case 7: field.append_to(floats, Wire::fixed32); break;
    case 3:
    case 8: field.append_to(attribute.integers); break;
    case 4:
    case 9: attribute.strings.push_back(field.string()); break;
    case 5: attribute.tensor = std::make_shared<TensorProto>(parse_tensor(field.bytes())); break;
    case 6: attribute.graph = std::make_shared<GraphProto>(parse_graph(field.bytes(), depth + 1)); break;
    case 20: kind = field.integer(); break;
    case 21: attribute.reference = field.string(); break;
    default: break;
    }
  });
  const TensorProto view{.element = Element::f32, .bytes = floats};
  for (size_t i = 0; i < floats.size() / sizeof(float); ++i)
    attribute.reals.push_back(view.real(static_cast<int64_t>(i)));
  // Some writers leave out a single value that is zero or empty.
  if (kind == 1) attribute.reals.resize(1);
  if (kind == 2) attribute.integers.resize(1);
  if (kind == 3) attribute.strings.resize(1);
  return attribute;
}

bool is_own_domain(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

std::string full_name(const std::string& domain, const std::string& op, const std::string& overload) {
  return (is_own_domain(domain) ? "" : domain + ".") + op + (overload.empty() ? "" : ":" + overload);
}

NodeProto parse_node(io::Bytes bytes, int depth) {
  NodeProto node;
  std::string domain;
  std::string overload;
  for_each_field(bytes, [&](Field& field) {
    switch (field.number()) {
    case 1: node.inputs.push_back(field.string()); break;
    case 2: node.outputs.push_back(field.string()); break;
    case 3: node.name = field.string(); break;
    case 4: node.op = field.string(); break;
    case 5: node.attributes.push_back(parse_attribute(field.bytes(), depth)); break;
    case 7: domain = field.string(); break;
    case 8: overload = field.string(); break;
    default: break;
    }
  });
  node.op = full_name(domain, node.op, overload);
  if (node.name.empty() && !node.outputs.empty()) node.name = node.outputs[0];
  return node;
}

GraphProto parse_graph(io::Bytes bytes, int depth) {
  if (depth > max_graph_depth)
    throw std::runtime_error("its graphs are nested over " + std::to_string(max_graph_depth) + " deep");
  GraphProto graph;
  for_each_field(bytes, [&](Field& field) {
    switch (field.number()) {
    case 1: graph.nodes.push_back(parse_node(field.bytes(), depth)); break;
    case 5: graph.initializers.emplace_back(parse_tensor(field.bytes())).is_initializer = true; break;
    case 11: graph.inputs.push_back(parse_value_info(field.bytes())); break;
    case 12: graph.outputs.push_back(parse_value_info(field.bytes())); break;
    case 15: throw std::runtime_error("it has a sparse initializer");
    default: break;
    }
  });
  return graph;
}

void parse_opset(io::Bytes bytes, int64_t& own_version) {
  std::string domain;
  int64_t version = 0;
  for_each_field(bytes, [&](Field& field) {
    if (field.number() == 1)
      domain = field.string();
    else if (field.number() == 2)
      version = field.integer();
  });
  if (is_own_domain(domain)) own_version = version;
}

std::pair<std::string, FunctionProto> parse_function(io::Bytes bytes) {
  FunctionProto function;
  std::string name;
  std::string domain;
  std::string overload;
  for_each_field(bytes, [&](Field& field) {
    switch (field.number()) {
    case 1: name = field.string(); break;
    case 4: function.body.inputs.push_back({field.string()}); break;
    case 5: function.body.outputs.push_back({field.string()}); break;
    case 7: function.body.nodes.push_back(parse_node(field.bytes(), 1)); break;
    case 9: parse_opset(field.bytes(), function.opset); break;
    case 10: domain = field.string(); break;
    case 11: function.defaults.push_back(parse_attribute(field.bytes(), 1)); break;
    case 13: overload = field.string(); break;
    default: break;
    }
  });
  return {full_name(domain, name, overload), std::move(function)};
}

} // namespace

ModelProto parse_model(io::Bytes file) {
  ModelProto model;
  bool has_opsets = false;
  try {
    for_each_field(file, [&](Field& field) {
      if (field.number() == 7)
        model.graph = parse_graph(field.bytes(), 0);
      else if (field.number() == 25)
        model.functions.insert(parse_function(field.bytes()));
      if (field.is_read() || field.number() != 8) return;
      parse_opset(field.bytes(), model.opset);
      has_opsets = true;
    });
  } catch (const protozero::end_of_buffer_exception&) {
    throw std::runtime_error("it is cut short");
  } catch (const protozero::exception&) {
    throw std::runtime_error("it is not a protobuf message");
  }
  if (model.graph.outputs.empty()) throw std::runtime_error("it has no graph with outputs");
  if (!has_opsets) throw std::runtime_error("it names no opset");
  return model;
}

} // namespace fh::onnx
