// The evaluator's view of one entry: its results and its named values, by their keys.
#pragma once

#include "compiler/tools/check/oracle.h"

namespace fhc::checking {

struct ClampedIndex {
  std::string place; ///< of the gather or scatter in the model's source
  int64_t index;
  int64_t limit;
};

class Expectation {
public:
  Expectation(ModuleOp source, const std::string& entry) : oracle_(with_keys(isolate(source, entry))) {}

  const Oracle& oracle() const { return oracle_; }
  /// These describe the named values and the gradients, in order.
  const std::vector<host::Label>& labels() const { return labels_; }
  const std::string& place_of(const std::string& key) const { return places_.at(key); }

  /// Throws, with advice, if the call is too large.
  void require_affordable(const Sizes& sizes) const;

  struct Run {
    Arrays results;
    std::vector<host::Observation> values;
    host::SourceVerdicts sources;
    std::optional<ClampedIndex> clamped; ///< the first
  };
  Run run(const Call& call, Oracle::Load load) const;

private:
  mlir::OwningOpRef<ModuleOp> with_keys(mlir::OwningOpRef<ModuleOp> model);

  std::vector<host::Label> labels_;
  std::map<std::string, std::string> places_;
  Oracle oracle_;
};

} // namespace fhc::checking
