// The settings that a model was built with: which weights suit them, and what a checkpoint keeps of them.
#pragma once

#include "runtime/checkpoints/checkpoint.h"

namespace fh::host {

using BuiltSettings = std::span<const fh_built_setting>;

/// The settings that go into a checkpoint which this model trains, with the version of the checkpoint's
/// format.
io::Settings settings_to_record(BuiltSettings built);

/// Says how the checkpoint differs in a setting that gives its weights their meaning, in the words that
/// follow its name. It is empty if they agree. `reader` is "program" or "build".
std::string find_difference(BuiltSettings built, const io::Checkpoint& checkpoint, const char* reader);
std::string find_difference(BuiltSettings built, const io::Settings& stated_settings,
                            const io::Settings& recorded_settings, const char* reader);

} // namespace fh::host
