#include "compiler/driver/program/parts.h"

#include "compiler/import/cpp/data_settings.h"

namespace fhc {

std::vector<std::string> part_options(ModuleOp model) {
  using fh::training::Kind;
  const std::optional<DataSettings> data = data_settings(model);
  const auto reads = [&](Kind kind) { return data && data->kind == kind; };

  bool takes_tokens = reads(Kind::text);
  for (EntryOp entry : model.getOps<EntryOp>()) {
    if (entry.getPacker()) continue;
    takes_tokens |= entry.getRole() == Role::next_token || entry.getRole() == Role::all_tokens;
    // `tokenize` serves any model of text, such as an encoder. The integers of a CSV file are categories.
    for (InputOp input : entry.getOps<InputOp>())
      takes_tokens |= !reads(Kind::series) && !reads(Kind::table) && is_integer(type_of(input).dtype);
  }

  std::vector<std::string> options;
  if (data) options.emplace_back("-Wl,-u,fh_training_part");
  if (reads(Kind::series)) options.emplace_back("-Wl,-u,fh_series_part");
  if (reads(Kind::table)) options.emplace_back("-Wl,-u,fh_table_part");
  if (takes_tokens) options.emplace_back("-Wl,-u,fh_text_part");
  const bool encodes_text = takes_tokens && entry_with(Role::text_encoder, model);
  if (encodes_text) options.emplace_back("-Wl,-u,fh_encoder_part");
  if (encodes_text || entry_with(Role::next_token, model)) options.emplace_back("-Wl,-u,fh_serving_part");
  return options;
}

} // namespace fhc
