// Prepares at build time everything that a library saves except the parameters' values, so that its runtime
// needs no names and no JSON.
#pragma once

#include "compiler/ir/dialect.h"
#include "runtime/library/tables.h"

#include <filesystem>

namespace fhc::library {

bool trains(ModuleOp model);

/// The fields of fh_library with these names. All are empty if the model trains nothing.
struct Saving {
  uint64_t settings_hash = 0;
  std::string saved_records;
  std::string base_records;
  std::string checkpoint_head;
  std::vector<fh_piece> pieces;
};

/// A checkpoint holds the parameters that lie in their plain layout. For any others it names the checkpoint
/// `weights` as its base, as a file of adapters does. If they have no base, there can be no checkpoint.
Saving plan_saving(ModuleOp model, const std::filesystem::path& weights);

} // namespace fhc::library
