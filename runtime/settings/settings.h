// A model's settings as one flat table of text, whatever they were read from.
//
// Nested keys are joined with dots, and an array's elements are `key.0`, `key.1`, ... A null is left out.
// Booleans are `true` and `false`. Numbers come back exactly through strtod, and whole ones through
// strtoll too; the non-finite ones are `inf`, `-inf` and `nan`.
//
// Each reader lays what it reads over `base`: tables merge, while a value or an array replaces whatever
// had its key.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

namespace fh::io {

using Settings = std::map<std::string, std::string>;

/// `name` is for messages.
Settings parse_json_settings(std::string_view text, std::string_view name, Settings base = {});
Settings parse_toml_settings(std::string_view text, std::string_view name, Settings base = {});

/// JSON if the file's name ends in ".json", otherwise TOML.
Settings read_settings(const std::filesystem::path& path, Settings base = {});

/// One `KEY=VALUE`. A value that opens with `[`, `{` or a quote is read as TOML; any other stays as typed.
Settings parse_assignment(std::string_view assignment, Settings base = {});

/// The one spelling that the readers give a number, such as "0.001" for "1e-3". Other text stays as it is.
std::string canonical_number(const std::string& text);

} // namespace fh::io
