// Chooses the parameters `scaling.INPUT.mean` and `scaling.INPUT.deviation` that a run starts with. A
// deviation of 0 has the model scale each window by itself; see dsl/fh/train/scaling.h.
#pragma once

#include "runtime/checkpoints/checkpoint.h"
#include "runtime/data/dataset.h"

namespace fh::training {

using ParameterValues = std::map<std::string, std::vector<double>>;

struct FittedScaling {
  ParameterValues values;          ///< These replace the starting checkpoint's, or the seeded ones.
  std::optional<ScalingMode> mode; ///< Only a forecaster has one.
};

/// Weights keep their kind of scaling. They keep their statistics too, unless those do not suit the data of a
/// new run, as when it is in other units.
FittedScaling fit_scaling(const fh_model& model, const Options& options, const Dataset& data,
                          const io::Checkpoint* start, bool resumes, const Note& note);

} // namespace fh::training
