// Guard zones between the arena's buffers. No sanitizer sees into generated code, and a kernel that strays
// from one buffer into the next stays within the arena.
#pragma once

#include "runtime/core/model.h"

#include <cstddef>
#include <span>

namespace mlir {
class ModuleOp;
} // namespace mlir

namespace fh::test {

/// Gives each buffer of a lowered model for the CPU room of its own, with a zone on either side. The zones
/// travel among the compiled model's options.
void add_arena_zones(mlir::ModuleOp model);

/// Whether each of the model's zones is still all `pattern`.
bool zones_are_intact(const fh_model& model, std::span<const std::byte> arena, std::byte pattern);

} // namespace fh::test
