#include "runtime/settings/settings.h"

#include "runtime/settings/settings_builder.h"
#include "runtime/support/text_file.h"

#include <array>
#include <charconv>
#include <cmath>
#include <strings.h>

namespace fh::io {
namespace {

std::string real_text(double value) {
  // A whole number is written as "1000000" and not as the shorter "1e+06", so that it can be read as an
  // integer too.
  const bool whole = std::abs(value) < 0x1p63 && value == std::trunc(value);
  std::array<char, 32> digits;
  char* end = whole ? std::to_chars(digits.begin(), digits.end(), value, std::chars_format::fixed).ptr
                    : std::to_chars(digits.begin(), digits.end(), value).ptr;
  return std::isnan(value) ? "nan" : std::string(digits.data(), end);
}

} // namespace

std::string SettingsBuilder::join(const std::string& parent, std::string_view child) {
  key_bytes_ += parent.size() + 1 + child.size();
  if (key_bytes_ > size_t{8} << 20)
    throw std::runtime_error(source_ + ": the settings' keys, written in full, are over the limit of 8 MiB");
  return (parent.empty() ? "" : parent + ".") + std::string(child);
}

void SettingsBuilder::clear(const std::string& key) {
  settings_.erase(key);
  static_assert('.' + 1 == '/');
  settings_.erase(settings_.lower_bound(key + '.'), settings_.lower_bound(key + '/'));
}

void SettingsBuilder::set(const std::string& key, std::string value) {
  clear(key);
  if (!added_.emplace(key, std::move(value)).second)
    throw std::runtime_error(source_ + ": the setting '" + key + "' is given twice");
}

void SettingsBuilder::set_real(const std::string& key, double value) { set(key, real_text(value)); }

Settings SettingsBuilder::finish() && {
  settings_.merge(added_);
  return std::move(settings_);
}

std::string canonical_number(const std::string& text) {
  // An integer is tried first, as a double would round a large one.
  const auto is_whole_text = [&](auto& number) {
    const char* end = text.data() + text.size();
    const auto result = std::from_chars(text.data() + (text.starts_with('+') ? 1 : 0), end, number);
    return result.ec == std::errc() && result.ptr == end;
  };
  if (int64_t integer = 0; is_whole_text(integer)) return std::to_string(integer);
  double real = 0;
  return is_whole_text(real) ? real_text(real) : text;
}

Settings read_settings(const std::filesystem::path& path, Settings base) {
  const auto parse =
      strcasecmp(path.extension().c_str(), ".json") == 0 ? parse_json_settings : parse_toml_settings;
  return parse(read_file(path), path.string(), std::move(base));
}

} // namespace fh::io
