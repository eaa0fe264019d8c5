// The parts of ONNX's messages that fhc reads, under the names that onnx.proto gives them.
#pragma once

#include "runtime/support/tensor.h"

#include <map>
#include <memory>

namespace fh::onnx {

/// This is TensorProto.DataType. A file may hold other numbers too.
enum class Element : uint8_t {
  undefined = 0,
  f32 = 1,
  u8 = 2,
  i8 = 3,
  u16 = 4,
  i16 = 5,
  i32 = 6,
  i64 = 7,
  string = 8,
  boolean = 9,
  f16 = 10,
  f64 = 11,
  u32 = 12,
  u64 = 13,
  bf16 = 16
};

/// Gives the name that safetensors has for it, in lower case, or else ONNX's own.
std::string element_name(Element element);
/// Gives 0 for a type that fhc lacks.
int64_t element_bytes(Element element);
bool is_real(Element element);

struct TensorProto {
  int64_t count() const { return io::element_count(shape); }
  int64_t integer(int64_t index) const;
  double real(int64_t index) const;

  std::string name;
  Element element = Element::undefined;
  io::Shape shape;
  io::Bytes bytes; ///< is dense and little-endian, unless fhc lacks the type
  /// This holds the bytes if the file spells the elements one by one.
  std::shared_ptr<std::vector<std::byte>> own_bytes;
  std::map<std::string, std::string> external_data;
  bool is_initializer = false;
};

struct GraphProto;

struct AttributeProto {
  std::string name;
  /// In a function, this names the caller's attribute that gives the value.
  std::string reference;
  // A single value is a list of one.
  std::vector<int64_t> integers;
  std::vector<double> reals;
  std::vector<std::string> strings;
  std::shared_ptr<TensorProto> tensor;
  std::shared_ptr<GraphProto> graph;
};

struct NodeProto {
  const AttributeProto* find(std::string_view attribute) const;
  int64_t integer(std::string_view attribute, int64_t otherwise) const;
  /// An input or output that is left out has no name.
  std::string input(size_t number) const { return number < inputs.size() ? inputs[number] : ""; }

  std::string name;
  std::string op; ///< begins with its domain, unless that is ONNX's own
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<AttributeProto> attributes;
};

struct ValueInfoProto {
  /// An extent is a number, a name, or neither.
  struct Extent {
    int64_t value = -1;
    std::string name;
  };

  std::string name;
  Element element = Element::undefined; ///< is undefined for a sequence, a map or an optional
  std::optional<std::vector<Extent>> shape;
};

struct GraphProto {
  std::vector<NodeProto> nodes;
  std::vector<TensorProto> initializers;
  std::vector<ValueInfoProto> inputs;
  std::vector<ValueInfoProto> outputs;
};

struct FunctionProto {
  GraphProto body;
  std::vector<AttributeProto> defaults;
  int64_t opset = 0;
};

struct ModelProto {
  GraphProto graph;
  int64_t opset = 0;
  std::map<std::string, FunctionProto> functions; ///< The key is spelt as `NodeProto::op` is.
};

/// The tensors' bytes lie in `file`. External data is not read. Throws if the file is damaged.
ModelProto parse_model(io::Bytes file);

} // namespace fh::onnx
