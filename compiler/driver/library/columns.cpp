#include "compiler/driver/library/columns.h"

#include "codegen/common/built_settings.h"
#include "compiler/import/cpp/data_settings.h"
#include "runtime/data/fitted.h"
#include "runtime/settings/command_settings.h"
#include "runtime/weights/built_settings.h"

namespace fhc::library {

std::vector<InputColumns> columns_of(ModuleOp model) {
  const std::optional<DataSettings> data = data_settings(model);
  if (!data || !data->layout) return {};
  fh::training::Fitted fitted(fh::host::settings_to_record(built_settings(model)), std::nullopt);
  std::vector<InputColumns> inputs;
  for (const fh::training::CsvLayout::Input& input : data->layout->inputs) {
    InputColumns& named = inputs.emplace_back(InputColumns{input.name});
    for (const fh::training::Column& column : data->layout->columns_of(input))
      named.columns.push_back(
          {column.name, column.learns_labels ? fitted.labels[column.name] : column.labels});
  }
  return inputs;
}

void bind_labels(ModuleOp model) {
  std::vector<fh_built_setting> settings = built_settings(model);
  for (fh_built_setting& setting : settings)
    if (StringRef(setting.name).starts_with(fh::io::labels_prefix))
      setting.match_recorded = FH_MATCH_IF_PRESENT;
  set_built_settings(model, settings);
}

} // namespace fhc::library
