// Turns the code of a program into that of a library.
#pragma once

#include "compiler/driver/library/interface.h"

#include <filesystem>

namespace llvm {
class Module;
}

namespace fhc::library {

/// Parts of a packed file.
struct Embedded {
  StringRef weights;
  StringRef records;
};

/// The constants of the C header.
struct Footprint {
  int64_t context_bytes;
  int64_t arena_bytes;
  int64_t thread_bytes;
  int64_t saved_state_bytes;
  bool has_embedded_weights;
};

/// Drops the packers and the tables that only commands read, and adds the structure of
/// runtime/library/tables.h and each entry's function, with the runtime's prefix. `weights` is the
/// checkpoint of the build, or empty.
Footprint adapt(llvm::Module& code, ModuleOp model, const Interface& interface,
                const std::filesystem::path& weights, const std::optional<Embedded>& embedded, bool has_text);

/// Orders the state so that a saved state of version 1, which lacks some of it, is a prefix. The model must
/// not have been lowered yet.
void put_added_state_last(ModuleOp model);

} // namespace fhc::library
