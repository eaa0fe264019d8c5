// The settings under "data." and "train.", which the commands `train` and `predict` read beside the model.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace fh::io {

/// These say what each element of an input or an output stands for, so they belong to trained weights.
inline constexpr auto data_layout_keys = std::to_array<std::string_view>(
    {"data.calendar", "data.categorical", "data.categories", "data.classes", "data.history", "data.horizon",
     "data.known", "data.known_categories", "data.label", "data.max_labels", "data.numbers", "data.observed",
     "data.observed_categories", "data.quantiles", "data.scaling", "data.static", "data.static_categories",
     "data.targets"});

/// These say how one file is read or one run goes.
inline constexpr auto run_keys = std::to_array<std::string_view>(
    {"data.dates",  "data.decimal",        "data.gaps",       "data.holidays",    "data.id",
     "data.kind",   "data.missing",        "data.pack",       "data.series",      "data.spacing",
     "data.split",  "data.split_by",       "data.time",       "data.too_long",    "train.accumulate",
     "train.batch", "train.patience",      "train.precision", "train.save_every", "train.seed",
     "train.steps", "train.validate_every"});

/// A checkpoint that does not record `data.scaling` was trained with this.
inline constexpr const char* unrecorded_scaling = "standard";

/// Among a checkpoint's settings, this and a column's name give the labels that training found in it.
inline constexpr std::string_view labels_prefix = "fitted.labels.";

/// The state through which `train --set` changes a model's schedule, and the scope of a stream's statistics.
/// The DSL declares them in fh/train/.
inline constexpr std::string_view schedule_state = "train.schedule",
                                  running_scaling_state = "scaling.running";

inline bool is_command_setting(std::string_view key) {
  return key.starts_with("data.") || key.starts_with("train.");
}

/// Whether `key` is `table` itself, or an element or a member of it.
inline bool lies_under(std::string_view key, std::string_view table) {
  return key.starts_with(table) && (key.size() == table.size() || key[table.size()] == '.');
}

bool lies_under_any(std::string_view key, const auto& tables) {
  return std::ranges::any_of(tables, [&](std::string_view table) { return lies_under(key, table); });
}

} // namespace fh::io
