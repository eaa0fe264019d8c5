#pragma once

#include "runtime/checkpoints/checkpoint.h"

namespace fh::fuzz {

/// Reads the settings and every tensor, and checks what the packers take on trust.
void read_all_of(const io::Checkpoint& checkpoint);

} // namespace fh::fuzz
