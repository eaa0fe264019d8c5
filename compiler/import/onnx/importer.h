// Builds the graph of an ONNX file through the DSL, a node at a time. It goes on past a node that it refuses,
// so that one message can list all of them.
#pragma once

#include "compiler/import/onnx/call.h"
#include "runtime/onnx/onnx_file.h"

namespace fh::onnx {

/// The names of one graph or function.
struct Frame {
  /// Gives a frame for a graph that lies within this one.
  Frame within() const { return {opset, this, arguments, {}, depth + 1}; }
  /// Follows an attribute's reference to that of the function's caller. It gives null if that is not set.
  const AttributeProto* resolve(const AttributeProto* attribute) const;

  int64_t opset = 0;
  const Frame* outer = nullptr;
  std::map<std::string, const AttributeProto*> arguments = {};
  /// A name holds nothing if its node was refused.
  std::map<std::string, std::optional<Value>> values = {};
  int depth = 0;
};

class Importer {
public:
  static constexpr int64_t max_opset = 27;

  Importer(Model& model, const OnnxFile& file);

  /// Gives the values of these names. Throws a ModelError that lists all that is not supported.
  Values import_model(const std::map<std::string, Value>& inputs, const std::vector<std::string>& wanted);
  /// Adds something to that list.
  void note_problem(const std::string& problem, const std::string& node = "");

  Model& model() const { return model_; }
  Evaluator& evaluator() { return evaluator_; }
  Value import_tensor(const TensorProto& tensor);
  Values import_body(const GraphProto& graph, Frame frame, const Values& inputs);
  void freeze(const Tensor& parameter) const;

private:
  Value import_weight(const Weight& weight);
  Values import_nodes(const GraphProto& graph, Frame& frame, const std::vector<std::string>& wanted);
  void import_node(const NodeProto& node, Frame& frame);
  Values apply(const NodeProto& node, const Frame& frame, const Values& inputs);
  Values call_function(const FunctionProto& function, const NodeProto& node, const Frame& frame,
                       const Values& inputs);
  Value folded(const Value& value);
  std::string list_of_problems() const;

  Model& model_;
  const OnnxFile& file_;
  Evaluator evaluator_;
  int64_t imported_nodes_ = 0;
  /// Each problem comes with the nodes that have it.
  std::vector<std::pair<std::string, std::vector<std::string>>> problems_;
};

} // namespace fh::onnx
