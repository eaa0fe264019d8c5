// What the definition of an op works with: one node's inputs and attributes.
#pragma once

#include "compiler/import/onnx/evaluator.h"
#include "compiler/import/onnx/value.h"

#include <fh/fh.h>

#include <set>
#include <variant>

namespace fh::onnx {

class Importer;
struct Frame;

class Call {
public:
  /// An input that is left out has no tensor.
  Call(Importer& importer, const Frame& frame, const NodeProto& node, Values inputs);

  Model& model() const;
  int64_t opset() const;
  int64_t input_count() const { return std::ssize(inputs_); }
  int64_t output_count() const { return std::ssize(node_.outputs); }
  bool wants(int64_t output) const { return output < output_count() && !node_.outputs[output].empty(); }

  bool has(int64_t input) const { return input < input_count() && inputs_[input].tensor.is_set(); }
  const Value& value(int64_t input) const;
  Element element(int64_t input = 0) const { return value(input).element; }
  /// Gives an input, with 16-bit floats widened. Results are rounded to their types afterward.
  Tensor operator[](int64_t input) const;
  /// Does the same, and also takes u64. It is for ops that do not depend on whether an integer has a sign.
  Tensor bits(int64_t input) const;
  /// Gives an input for comparing; see `ordered` in value.h.
  Tensor key(int64_t input) const { return ordered(bits(input), element(input)); }
  /// Keeps an input that is a parameter from being trained.
  void freeze(int64_t input) const;

  // These give an input that must follow from constants and sizes.
  const Numbers* find(const Tensor& tensor) const;
  Shape sizes(int64_t input) const;
  Axes constants(int64_t input) const;
  int64_t constant(int64_t input) const;
  std::vector<double> real_constants(int64_t input) const;

  // These give attributes. One that no definition asks for refuses the node, since it might change the
  // result.
  const AttributeProto* attribute(std::string_view name) const;
  std::optional<int64_t> optional_integer(std::string_view name) const;
  int64_t integer(std::string_view name) const;
  int64_t integer(std::string_view name, int64_t otherwise) const {
    return optional_integer(name).value_or(otherwise);
  }
  bool flag(std::string_view name, bool otherwise = false) const {
    return integer(name, otherwise ? 1 : 0) != 0;
  }
  double real(std::string_view name, double otherwise) const;
  Axes integers(std::string_view name, const Axes& otherwise = {}) const;
  /// The value must be one of `allowed`, of which the first is the default.
  std::string_view choice(std::string_view name, std::initializer_list<std::string_view> allowed) const;
  std::optional<Element> element_attribute(std::string_view name) const;
  /// Gives what older opsets have as an attribute, and newer ones as an input.
  Axes integers_or_input(std::string_view name, int64_t input) const;
  void ignore(std::initializer_list<std::string_view> names) const;
  void require_all_attributes_read() const;

  Value import_tensor(const TensorProto& tensor) const;
  /// Imports the graph in an attribute, which may read the values around the node.
  Values import_graph(std::string_view name, const Values& inputs) const;

private:
  const Numbers& known(int64_t input) const;

  Importer& importer_;
  const Frame& frame_;
  const NodeProto& node_;
  Values inputs_;
  mutable std::set<std::string, std::less<>> asked_;
};

/// Builds one op. It is made from a function of a Call that returns a Tensor, a Value or Values.
class Definition {
public:
  template <typename Function>
  Definition(Function function) : function_(+function) {}
  Values operator()(const Call& call) const;

  /// The importer gives such an op its operands in a common layout, and wraps its result.
  bool is_elementwise = false;

private:
  std::variant<Tensor (*)(const Call&), Value (*)(const Call&), Values (*)(const Call&)> function_;
};
using Definitions = std::map<std::string, Definition, std::less<>>;

// Each file in ops/ defines one kind.
Definitions attention_ops();
Definitions control_flow_ops();
Definitions convolution_ops();
Definitions elementwise_ops();
Definitions indexing_ops();
Definitions linear_ops();
Definitions loss_ops();
Definitions norm_ops();
Definitions quantization_ops();
Definitions recurrent_ops();
Definitions reduction_ops();
Definitions sampling_ops();
Definitions shape_ops();
Definitions spectral_ops();

// Several kinds share these.

/// Counts negative indices from the end of an axis.
Tensor from_either_end(const Tensor& indices, const Dim& extent);
/// Gives `x` [..., K] times the transposed weight.
Tensor times_quantized(const Tensor& x, const QuantizedWeight& weight);
/// Convolves as the node's attributes say. Both the signal and the result have their channels last.
Tensor convolve_as(const Call& call, const Tensor& x, const Value& filters);
/// Reshapes a vector so that it broadcasts along one axis of a tensor of that rank.
Tensor along_axis(const Tensor& vector, int64_t axis, int64_t rank);

} // namespace fh::onnx
