// Decides whether an adapter that is given as --weights goes on the base that it names, or on the program's.
#pragma once

#include "runtime/checkpoints/adapter.h"
#include "runtime/cli/commands.h"

namespace fh::host {

/// Gives the adapter, in the model's rank, if it goes on the program's own base. The program must have room
/// for adapters. One that fhc trained must have the fingerprint of the base in the packed file.
std::optional<io::Adapter> adapter_for_own_base(const Invocation& invocation);

} // namespace fh::host
