// A program that is built with --trace has a traced clone of each entry, which writes no state and whose
// outputs are the named values and their gradients. So the entries themselves keep their kernels and their
// results. compiler/passes/instrument/tracing.h makes the traced clones.
#pragma once

#include "runtime/diagnostics/statistics.h"
#include "runtime/session/session.h"

#include <filesystem>

namespace fh::host {

/// What is known of a traced value. Its spelling is the name of the traced clone's output.
struct Label {
  static Label parse(std::string_view spelling);
  std::string spelling() const;

  std::string name;
  std::string place; ///< "FILE:LINE"
  bool is_gradient = false;
  /// These are the parameters, inputs and state that the value reads with no traced value in between. Each is
  /// spelled by `source_text`.
  std::vector<std::string> sources;
};

/// "the parameter 'NAME'", where `kind` is "parameter", "input" or "state".
std::string source_text(std::string_view kind, std::string_view name);
using SourceVerdicts = std::map<std::string, io::Verdict>;

struct Observation {
  /// A single number or an integer that is zero is ordinary.
  io::Verdict verdict() const;
  /// A gradient that is all zero raises no alarm, since many correct models have some.
  bool is_alarming() const {
    return verdict() > (label.is_gradient ? io::Verdict::all_zero : io::Verdict::ordinary);
  }

  Label label;
  fh_dtype dtype;
  io::Shape shape;
  io::Statistics statistics;
};

/// "'NAME' is the first value that holds NaN ...", with the sources that are to blame.
std::string fault_text(const Observation& fault, const SourceVerdicts& sources);

/// What an entry would compute in a call, in order.
struct Trace {
  Trace(Session& session, const fh_entry& entry, const Sizes& sizes, std::span<const void* const> inputs);

  /// Points out the first value that is all zero, the first that is infinite and the first with NaN.
  std::string table() const;
  /// Gives the table, followed by a line on each value that it points out.
  std::string report() const;
  void save(const std::filesystem::path& file) const;

  std::vector<Tensor> tensors;
  std::vector<Observation> values; ///< one for each tensor
  SourceVerdicts sources;          ///< empty unless a value is alarming
};

/// Prints the trace of each entry's first call, and of any later call that is worse than all before it. Each
/// of these is also saved in `file`. Throws if the model has no traced clones.
Session::Watcher tracer(const fh_model& model, std::function<void(const std::string&)> print,
                        std::optional<std::filesystem::path> file);

} // namespace fh::host
