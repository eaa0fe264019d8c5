// What the readers of settings.h share.
#pragma once

#include "runtime/settings/settings.h"

namespace fh::io {

class SettingsBuilder {
public:
  SettingsBuilder(std::string_view source, Settings base) : source_(source), settings_(std::move(base)) {}

  /// Joins two keys with a dot. Each key repeats its parent's, so a small file could make huge ones; this
  /// throws once their total length passes a limit.
  std::string join(const std::string& parent, std::string_view child);

  /// Drops what the base holds at and under `key`.
  void clear(const std::string& key);
  void set(const std::string& key, std::string value);
  void set_real(const std::string& key, double value);

  Settings finish() &&;

private:
  std::string source_;
  Settings settings_;
  Settings added_;
  size_t key_bytes_ = 0;
};

} // namespace fh::io
