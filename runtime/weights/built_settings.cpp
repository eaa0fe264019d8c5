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
  const std::string stated = io::encode_pairs(checkpoint.settings());
  const std::string recorded = io::encode_pairs(io::recorded_settings(checkpoint));
  fh_message fault;
  const fh_claims claims{io::as_core_bytes(stated), io::as_core_bytes(recorded)};
  return fh_settings_agree(built.data(), std::ssize(built), claims, reader, &fault) ? "" : fault.text;
}

} // namespace fh::host
