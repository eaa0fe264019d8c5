// The settings under "data." and "train.", which the commands `train` and `predict` read beside the model.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace fh::io {

/// These say what each element of an input or an output stands for, so they belong to trained weights.
inline constexpr std::array<std::string_view, 12> data_layout_keys = {"data.categories",
                                                                      "data.history",
                                                                      "data.horizon",
                                                                      "data.known",
                                                                      "data.known_categories",
                                                                      "data.observed",
                                                                      "data.observed_categories",
                                                                      "data.quantiles",
                                                                      "data.scaling",
                                                                      "data.static",
                                                                      "data.static_categories",
                                                                      "data.targets"};

/// These say how one file is read or one run goes.
inline constexpr std::array<std::string_view, 14> run_keys = {
    "data.dates",       "data.decimal", "data.gaps",   "data.kind",           "data.missing",
    "data.series",      "data.split",   "data.time",   "train.batch",         "train.patience",
    "train.save_every", "train.seed",   "train.steps", "train.validate_every"};

inline constexpr const char* default_scaling = "standard";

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
