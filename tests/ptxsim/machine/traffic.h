// What a warp's access would cost on the hardware.
#pragma once

#include "tests/ptxsim/machine/access.h"

namespace ptxsim {

/// Counts the distinct 32-byte sectors that some lanes touch.
unsigned count_sectors(const Access& access, Mask lanes);

/// Shared memory serves 128 bytes in a pass: the whole warp, or half or a quarter of it for 8 or 16 bytes a
/// lane. Each further word in one bank takes another pass, and those are counted.
unsigned count_bank_conflicts(const Access& access, Mask lanes);

} // namespace ptxsim
