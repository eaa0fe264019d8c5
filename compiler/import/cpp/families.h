// Finds the model's file for a checkpoint, through the table models/families.toml.
#pragma once

#include "compiler/import/cpp/model_options.h"
#include "runtime/settings/settings.h"

namespace fh::io {
class Checkpoint;
}

namespace fhc {

/// The installed table. The files that it names lie beside it.
std::filesystem::path family_table();

/// Gives the file for the family that a config.json or GGUF's metadata states, or that --config or --set puts
/// in its place. Throws if there is none.
std::filesystem::path source_of_family(const ModelOptions& options, fh::io::Settings stated);

/// The same for a checkpoint, and it says on stderr which file that is. An adapter has its base's family.
std::filesystem::path choose_source(const ModelOptions& options, const fh::io::Checkpoint& checkpoint);

} // namespace fhc
