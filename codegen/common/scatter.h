// A scatter along one line. Updates are applied in order, so every back end gives the same sums.
#pragma once

#include "codegen/common/lines.h"

namespace fhc {

/// How many partial sums a scatter keeps beside its target, in the target's widened type.
int64_t partial_sum_count(ScatterOp op);

/// Applies the updates whose position leaves the remainder `share` when it is divided by `shares`.
void scatter_line(Kernel& kernel, ScatterOp op, const Line& line, const Buffer& partial_sums,
                  const Index& share = 0, int64_t shares = 1);

} // namespace fhc
