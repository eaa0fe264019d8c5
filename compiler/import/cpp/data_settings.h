// The settings under "data." and "train.", as the commands `train` and `predict` will read them. The build
// reads them with the commands' own code, so that what cannot work is refused now.
#pragma once

#include "compiler/import/cpp/model_options.h"
#include "compiler/ir/dialect.h"
#include "runtime/data/csv_layout.h"

namespace fhc {

/// Gives the settings that the file of --data adds to those that are `given`.
fh::io::Settings settings_from_data(const ModelOptions& options, const fh::io::Settings& given);

/// Whether the model is a forecaster that cannot scale each window by itself.
bool needs_fitted_scaling(ModuleOp model);

struct DataSettings {
  fh::training::Kind kind;
  std::optional<fh::training::CsvLayout> layout; ///< of a series or a table
  bool accumulates = false;                      ///< A step of training takes several batches.
};

/// Gives nothing for a model with neither command's entry. Throws for a setting that cannot work.
std::optional<DataSettings> data_settings(ModuleOp model);

} // namespace fhc
