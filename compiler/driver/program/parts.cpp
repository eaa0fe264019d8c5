#include "compiler/driver/program/parts.h"

#include "compiler/import/cpp/data_settings.h"

namespace fhc {

std::vector<std::string> part_options(ModuleOp model) {
  using fh::training::Kind;
  const std::optional<DataSettings> data = data_settings(model);
  const auto reads = [&](Kind kind) { return data && data->kind == kind; };

  const bool sees = static_cast<bool>(entry_with(Role::prepare_image, model));
  const bool has_source = static_cast<bool>(entry_with(Role::source_encoder, model));
  bool takes_tokens = reads(Kind::text);
  for (EntryOp entry : model.getOps<EntryOp>()) {
    if (entry.getPacker() || entry.getRole() == Role::prepare_image) continue;
    takes_tokens |= entry.getRole() == Role::next_token || entry.getRole() == Role::all_tokens;
    // `tokenize` serves any model of text, such as an encoder. The integers of a CSV file are categories, and
    // those beside pictures are classes.
    for (InputOp input : entry.getOps<InputOp>())
      takes_tokens |=
          !reads(Kind::series) && !reads(Kind::table) && !sees && is_integer(type_of(input).dtype);
  }

  std::vector<std::string> options;
  if (data) options.emplace_back("-Wl,-u,fh_training_part");
  if (reads(Kind::series)) options.emplace_back("-Wl,-u,fh_series_part");
  if (reads(Kind::table)) options.emplace_back("-Wl,-u,fh_table_part");
  if (reads(Kind::images)) options.emplace_back("-Wl,-u,fh_image_data_part");
  if (sees) options.emplace_back("-Wl,-u,fh_classifier_part");
  if (has_source && entry_with(Role::spectrogram, model)) options.emplace_back("-Wl,-u,fh_speech_part");
  if (takes_tokens) options.emplace_back("-Wl,-u,fh_text_part");
  const bool encodes_text = takes_tokens && entry_with(Role::text_encoder, model);
  if (encodes_text) options.emplace_back("-Wl,-u,fh_encoder_part");
  if (encodes_text || (entry_with(Role::next_token, model) && !has_source))
    options.emplace_back("-Wl,-u,fh_serving_part");
  return options;
}

} // namespace fhc
