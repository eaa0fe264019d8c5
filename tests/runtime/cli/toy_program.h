#pragma once

#include "runtime/support/tensor.h"
#include "tests/runtime/session/toy_models.h"
#include "tests/support/catch.h"
#include "tests/support/files.h"

namespace fh::test {

using Floats = std::vector<float>;
using Arguments = std::vector<std::string>;

template <class T>
io::TensorView tensor(const std::string& name, const std::string& type, const io::Shape& shape,
                      const std::vector<T>& values) {
  return {name, type, shape, std::as_bytes(std::span(values))};
}

struct Outcome {
  int status;
  std::string out;
  std::string err;
};

/// A program named "toy" in a folder of its own, as if a model had been built there.
class ToyProgram {
public:
  explicit ToyProgram(const fh_model& model) : model(model) {}

  std::string path(std::string_view name) const { return folder.path() / name; }
  void build_with(std::string_view checkpoint);
  void save(std::string_view name, const std::vector<io::TensorView>& tensors) const;
  Floats load(std::string_view name, std::string_view tensor) const;

  Outcome run(const Arguments& arguments, const std::string& input = "") const;
  /// Requires success, and gives stdout.
  std::string output(const Arguments& arguments, const std::string& input = "") const;
  /// Requires the status and nothing on stdout, and gives stderr.
  std::string error(const Arguments& arguments, int status = 1) const;

  TemporaryDirectory folder;
  fh_model model;
  bool reads_from_terminal = false;

private:
  std::string checkpoint_;
};

} // namespace fh::test
