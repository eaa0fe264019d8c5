// The safetensors file that a library saves, laid out beforehand so that its runtime needs no names or JSON.
#pragma once

#include "compiler/ir/dialect.h"
#include "runtime/library/tables.h"

#include <filesystem>

namespace fhc::library {

/// Empty if the model trains nothing.
struct CheckpointLayout {
  std::string head;
  std::vector<fh_piece> pieces;
};

/// Holds the parameters that lie in their plain layout. For any others it names the checkpoint `weights` as
/// its base, as a file of adapters does.
CheckpointLayout checkpoint_layout(ModuleOp model, const std::filesystem::path& weights);

} // namespace fhc::library
