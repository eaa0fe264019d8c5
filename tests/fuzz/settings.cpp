// A config.json, a TOML file that is laid over it, and a KEY=VALUE over that.
#include "runtime/settings/settings.h"

#include "tests/fuzz/target.h"

void fh::fuzz::exercise(std::string_view input) {
  const std::vector<std::string_view> parts = parts_of(input, 3);
  io::Settings settings =
      parts[0].empty() ? io::Settings() : io::parse_json_settings(parts[0], "config.json");
  settings = io::parse_toml_settings(parts[1], "model.toml", std::move(settings));
  if (!parts[2].empty()) io::parse_assignment(parts[2], std::move(settings));
}
