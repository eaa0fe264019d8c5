// A scatter along one line. Updates are applied in order, so the sums do not depend on the threads.
#pragma once

#include "codegen/common/lines.h"

namespace fhc {

/// The shape of one batch's indices.
Shape listed_shape(ScatterOp op);

/// How many partial sums a scatter keeps beside its target, in the target's widened type.
int64_t partial_sum_count(ScatterOp op);

/// Applies the updates whose position leaves the remainder `share` when it is divided by `shares`.
void scatter_line(Kernel& kernel, ScatterOp op, const Line& line, const Buffer& partial_sums,
                  const Index& share = 0, int64_t shares = 1);

} // namespace fhc
