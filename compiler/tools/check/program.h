// A model, compiled as `fhc build` would and running in this process.
#pragma once

#include "compiler/driver/pipeline.h"
#include "compiler/reference/evaluate.h"
#include "runtime/diagnostics/trace.h"
#include "runtime/weights/packing.h"

namespace fhc::checking {

namespace host = fh::host;
namespace io = fh::io;
using reference::Array;
using reference::Arrays;
using reference::Sizes;
using Bytes = std::vector<std::byte>;

/// Ends a check that has failed. Its text is the report.
struct Failure : std::runtime_error {
  Failure(const std::string& place, const std::string& text) : runtime_error(place + ": error: " + text) {}
};

struct Call {
  /// "entry 'next' with chunk = 13, past = 0"
  std::string text() const;

  std::string entry;
  Sizes sizes;
  Arrays inputs;
  io::Bytes state = {}; ///< as it is before the call; all programs of one model lay it out alike
};

/// The keys of results, which serve in messages too.
inline std::string output_key(StringRef name) { return host::source_text("output", name); }
inline std::string state_key(StringRef name) { return host::source_text("new value of", name); }
inline std::string value_key(StringRef name) { return "'" + name.str() + "'"; }

inline Array array_of(const host::Tensor& tensor) {
  return {static_cast<DType>(tensor.dtype), tensor.shape, tensor.bytes};
}

/// Looks among a model's own entries, and never gives a variant.
EntryOp find_entry(ModuleOp model, StringRef name);

/// Generates the code of a lowered model, and loads it.
std::shared_ptr<const fh_model> compile_here(ModuleOp lowered, const Target& target);

/// Gives the sizes in the order of the model's table. One that `sizes` lacks is at its minimum.
host::Sizes in_order(const fh_model& model, const Sizes& sizes);

/// Reads parameters from a checkpoint, or seeds them. A matrix is quantized once for all the programs.
class Parameters {
public:
  explicit Parameters(std::filesystem::path weights) : path_(std::move(weights)) {}

  host::ReadParameter reader(const fh_model& model);

private:
  std::filesystem::path path_;
  std::optional<io::Checkpoint> checkpoint_;
  std::map<std::string, Bytes> quantized_;
};

class Program {
public:
  /// Only `entries` get code, which is the same as if all did.
  Program(ModuleOp source, const Target& target, Parameters& parameters, ArrayRef<std::string> entries,
          bool with_traced_clones);

  const Target& target() const { return target_; }
  ModuleOp lowered() const { return *lowered_; }
  const fh_model& tables() const { return *tables_; }
  const std::byte* packed_weights() const { return weights_.get(); }

  /// Gives the outputs, and the new values of what the entry writes, named by their keys.
  std::vector<host::Tensor> run(const Call& call);
  host::Trace trace(const Call& call);
  /// Gives the state as the last run left it.
  Bytes state();

  /// Gives a parameter in its plain layout, or state as it is before the call.
  Array variable(StringRef name, const Call& call) const;

private:
  template <typename Function>
  auto with_arguments(const Call& call, Function function);

  Target target_;
  mlir::OwningOpRef<ModuleOp> lowered_;
  std::shared_ptr<const fh_model> tables_;
  host::ReadParameter read_;
  host::Weights weights_;
  host::Session session_;
};

} // namespace fhc::checking
