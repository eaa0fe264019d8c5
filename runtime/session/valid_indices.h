// Made-up inputs that pass an entry's checks of indices, for `bench` and `fhc check`.
#pragma once

#include "runtime/session/session.h"

namespace fh::host {

/// Moves each integer of `inputs` that gives an index out of range to a value nearby that does not, such as
/// a day of 0 to 1 for `day - 1`. One for which it finds none stays out of range.
void move_into_range(const fh_entry& entry, const Sizes& sizes, std::span<Tensor> inputs);

} // namespace fh::host
