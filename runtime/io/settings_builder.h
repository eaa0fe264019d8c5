// What the readers of settings.h share.
#pragma once

#include "runtime/io/settings.h"

namespace fh::io {

class SettingsBuilder {
public:
  SettingsBuilder(std::string_view source, Settings base) : source_(source), settings_(std::move(base)) {}

  static std::string join(const std::string& parent, std::string_view child);

  /// Drops what the base holds at and under `key`.
  void clear(const std::string& key);
  void set(const std::string& key, std::string value);
  void set_real(const std::string& key, double value);

  Settings finish() &&;

private:
  std::string source_;
  Settings settings_;
  Settings added_;
};

} // namespace fh::io
