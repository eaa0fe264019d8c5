// Quantized matrices for cases.
#pragma once

#include "tests/support/harness/op_case.h"

namespace fh::test {

/// Every bit is random, but that the scales and offsets are of a moderate size.
Input random_blocks(const Format& format, int64_t rows, int64_t row_length);

/// What no checkpoint has: odd widths, a zero off the middle, and groups longer than a unit.
List<Format> invented_formats();

} // namespace fh::test
