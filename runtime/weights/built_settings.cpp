#include "runtime/weights/built_settings.h"

#include "runtime/support/pairs.h"

namespace fh::host {

io::Settings settings_to_record(BuiltSettings built) {
  io::Settings recorded{{io::trained::version_key, io::trained::version}};
  for (const fh_built_setting& setting : built)
    if (setting.is_recorded != 0) recorded[setting.name] = setting.value;
  return recorded;
}

std::string find_difference(BuiltSettings built, const io::Checkpoint& checkpoint, const char* reader) {
  return find_difference(built, checkpoint.settings(), io::recorded_settings(checkpoint), reader);
}

std::string find_difference(BuiltSettings built, const io::Settings& stated_settings,
                            const io::Settings& recorded_settings, const char* reader) {
  const std::string stated = io::encode_pairs(stated_settings);
  const std::string recorded = io::encode_pairs(recorded_settings);
  fh_message fault;
  const fh_claims claims{io::as_core_bytes(stated), io::as_core_bytes(recorded)};
  return fh_settings_agree(built.data(), std::ssize(built), claims, reader, &fault) ? "" : fault.text;
}

} // namespace fh::host
