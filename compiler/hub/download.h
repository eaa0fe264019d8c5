// Checkpoints from the Hugging Face Hub. Only fhc links this; a generated program never downloads.
#pragma once

#include "compiler/hub/listing.h"

namespace fhc::hub {

/// Gives a local path as it is. For hf:ORG/NAME[@REVISION][:FILE] it downloads what the cache lacks, and
/// gives a path in the snapshot of one commit, so that what is built from it does not move with the branch.
std::filesystem::path local_checkpoint(const std::filesystem::path& weights,
                                       const CheckConfig& check_config = {});

} // namespace fhc::hub
