// What a checkpoint must share with the run that resumes it: the model, the settings and the data.
#pragma once

#include "runtime/checkpoints/checkpoint.h"
#include "runtime/data/dataset.h"

namespace fh::training {

inline bool is_optimizer_state(const fh_variable& variable) {
  return std::string_view(variable.tensor.name).starts_with(io::trained::prefix);
}

/// Gives the metadata by which a checkpoint of this run is known. Only a forecaster has a `scaling`.
io::Metadata identity_of(const fh_model& model, const Options& options, const Dataset& data,
                         std::optional<ScalingMode> scaling);
/// Throws, naming the first difference, unless the checkpoint is of a run with this identity.
void require_identity(const io::Checkpoint& checkpoint, const fh_model& model, const Options& options,
                      const io::Metadata& identity);

} // namespace fh::training
