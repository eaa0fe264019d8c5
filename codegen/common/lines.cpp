#include "codegen/common/lines.h"

#include "codegen/common/numerics.h"
#include "codegen/common/sums.h"

namespace fhc {

bool is_blocked(CumsumOp op) {
  return is_float(type_of(op).dtype) && shape_of(op)[op.getAxis()].max() > max_plain_terms;
}

void cumsum_line(Kernel& kernel, CumsumOp op, const Line& line) {
  IndexBuilder& indices = kernel.indices;
  const fh::Type& type = type_of(op);
  const Index length = indices.of(type.shape[op.getAxis()]);
  const Val zero = identity_of(kernel.code, Function::add, type.dtype).spread(line.lanes.count);
  const auto sum_from_zero = [&](const Index& first, const Index& count, function_ref<Val(Val)> result) {
    return indices.fold(count, 1, {zero}, [&](const Index& i, const Vals& before) {
      const Coordinates at = line.through(first + i);
      const Val sum = before[0] + kernel.elements.at(op.getInput(), at, line.lanes);
      kernel.result(op).store(indices.flatten(at, type.shape), result(sum), line.lanes);
      return Vals{sum};
    })[0];
  };
  if (!is_blocked(op)) {
    sum_from_zero(0, length, std::identity());
    return;
  }
  // A block's last result is the next block's total, so the sums of positive numbers never descend.
  indices.fold(length, terms_in_block, {zero, zero}, [&](const Index& first, const Vals& before) {
    const Val part = sum_from_zero(first, min(length - first, terms_in_block),
                                   [&](Val sum) { return before[0] + (sum + before[1]); });
    const Compensated added = add_compensated(before[0], part + before[1], type.dtype);
    return Vals{added.total, added.remainder};
  });
}

} // namespace fhc
