// An ONNX file, which is both a model and its checkpoint. Its larger tensors are weights, and so are packed
// like any checkpoint's. The rest, such as shapes and scalars, are compiled into the code with the graph.
#pragma once

#include "runtime/onnx/weights.h"
#include "runtime/support/mapped_file.h"

namespace fh::onnx {

/// The setting in which the file states its `fingerprint`, so that a program refuses the weights of another
/// graph.
inline constexpr const char* fingerprint_setting = "onnx.graph";

class OnnxFile {
public:
  /// A protobuf file has no signature, so this goes by the name.
  static bool recognises(const std::filesystem::path& path);

  /// Throws, naming the file, if it is damaged or its external data lies outside its folder.
  explicit OnnxFile(const std::filesystem::path& path);
  OnnxFile(const OnnxFile&) = delete;
  OnnxFile& operator=(const OnnxFile&) = delete;

  const ModelProto& model() const { return model_; }
  /// The key is the weight's name, which is unique.
  const std::map<std::string, Weight, std::less<>>& weights() const { return weights_; }
  /// Gives null for a tensor that is part of the graph.
  const Weight* weight_of(const TensorProto& tensor) const;
  /// The model's own file comes first, and then those of its external data.
  std::vector<std::filesystem::path> files() const;
  /// Gives a hash of everything but the weights' values.
  const std::string& fingerprint() const { return fingerprint_; }
  void evict(io::Bytes part) const;

private:
  void for_each_body(const std::function<void(GraphProto&)>& visit);
  void find_bytes(TensorProto& tensor);
  void add_weights(const GraphProto& graph);

  io::MappedFile file_;
  std::map<std::string, io::MappedFile> external_files_;
  ModelProto model_;
  std::map<std::string, Weight, std::less<>> weights_;
  std::map<const TensorProto*, const Weight*> by_tensor_;
  std::string fingerprint_;
};

} // namespace fh::onnx
