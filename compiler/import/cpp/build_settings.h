// The settings of one build: where each comes from, and which of them give weights their meaning.
#pragma once

#include "compiler/import/cpp/model_options.h"
#include "compiler/ir/dialect.h"
#include "runtime/checkpoints/checkpoint.h"
#include "runtime/core/model.h"

namespace fhc {

class BuildSettings {
public:
  /// Gives the text of the model's graph under other settings, or nothing if the model refuses those.
  using Describe = function_ref<std::optional<std::string>(const fh::io::Settings&)>;

  /// Lays --config over the checkpoint's settings, and --set over both. `checkpoint` may be null.
  BuildSettings(const ModelOptions& options, const fh::io::Checkpoint* checkpoint);

  const fh::io::Settings& values() const { return values_; }

  /// Throws for a key of the user's that is surely a mistake, and warns of others that nothing reads.
  void check_keys(ModuleOp model) const;

  /// Gives the model its tables of settings and options, and throws if the checkpoint was trained with
  /// others. `graph` is the model's text.
  void record(ModuleOp model, const std::string& graph, Describe describe) const;

private:
  struct Use;

  fh_setting_source source_of(const std::string& key) const;
  bool sets_only_bounds(const std::string& key, const Use& use, const std::string& graph,
                        Describe describe) const;
  fh_match match_with_stated(const std::string& key) const;
  bool is_recorded(const std::string& key) const;
  void record_options(ModuleOp model, std::map<std::string, Use>& uses) const;

  std::filesystem::path config_;
  const fh::io::Checkpoint* checkpoint_;
  fh::io::Settings configured_;
  fh::io::Settings assigned_;
  fh::io::Settings values_;
};

} // namespace fhc
