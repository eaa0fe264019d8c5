#include "compiler/driver/program/parts.h"

#include "codegen/common/built_settings.h"
#include "runtime/settings/command_settings.h"

namespace fhc {

std::vector<std::string> part_options(ModuleOp model) {
  bool is_series = false;
  std::optional<StringRef> kind;
  for (const fh_built_setting& setting : built_settings(model)) {
    if (setting.value == nullptr) continue;
    is_series |= fh::io::lies_under(setting.name, "data.targets");
    if (StringRef(setting.name) == "data.kind") kind = setting.value;
  }
  if (kind) is_series = kind == "series";

  bool trains = false;
  bool takes_tokens = kind == "text";
  for (EntryOp entry : model.getOps<EntryOp>()) {
    if (entry.getPacker()) continue;
    trains |= entry.getRole() == Role::train || entry.getRole() == Role::predict;
    takes_tokens |= entry.getRole() == Role::next_token || entry.getRole() == Role::all_tokens;
    // `tokenize` serves any model of text, such as an encoder. The integers of a series are categories.
    for (InputOp input : entry.getOps<InputOp>())
      takes_tokens |= !is_series && is_integer(type_of(input).dtype);
  }

  std::vector<std::string> options;
  if (trains) options.emplace_back("-Wl,-u,fh_training_part");
  if (trains && is_series) options.emplace_back("-Wl,-u,fh_series_part");
  if (takes_tokens) options.emplace_back("-Wl,-u,fh_text_part");
  return options;
}

} // namespace fhc
