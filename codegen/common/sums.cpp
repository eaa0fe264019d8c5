#include "codegen/common/sums.h"

#include "codegen/common/numerics.h"

namespace fhc {

int64_t iterations_in_block(ReduceOp op, int64_t iterations, int64_t terms) {
  if (op.getFunction() != Function::add || !is_float(type_of(op).dtype) || iterations <= 1 ||
      iterations * terms <= max_plain_terms)
    return 0;
  return std::max<int64_t>(terms_in_block / terms, 1);
}

Compensated add_compensated(Val total, Val part, DType dtype) {
  const Val sum = apply(Function::add, {total, part}, dtype);
  const Val is_total_larger = abs(total) >= abs(part);
  const Val larger = select(is_total_larger, total, part);
  const Val smaller = select(is_total_larger, part, total);
  const Val remainder = smaller - (sum - larger);
  // An infinite sum must stay infinite, but its remainder is not finite and would make it NaN.
  return {sum, select(abs(remainder) < std::numeric_limits<double>::infinity(), remainder, 0)};
}

Vals loop_in_blocks(Val begin, Val end, Operand step, int64_t block, const Vals& carried, size_t sums,
                    function_ref<Vals(Val, const Vals&)> body) {
  Builder& code = begin.builder();
  if (block == 0) return code.loop(begin, end, step, carried, body);
  const Val span = step.value ? step.value * block : code.constant(begin.type(), step.integer * block);

  // The outer loop carries the remainders in the places of the sums, and the totals after all else.
  Vals start = carried;
  for (size_t i = 0; i < sums; ++i)
    start.push_back(std::exchange(start[i], code.constant(start[i].type(), 0)));
  const Vals last = code.loop(begin, end, span, start, [&](Val first, const Vals& before) {
    // A lone sum starts each block from zero, so that the processor need not wait for the block before it.
    const bool starts_from_zero = sums == 1;
    Vals next(ArrayRef<Val>(before).drop_back(sums));
    if (starts_from_zero) next[0] = start[0];
    next = code.loop(first, min(first + span, end), step, next, body);
    if (starts_from_zero) next[0] = next[0] + before[0];
    for (size_t i = 0; i < sums; ++i) {
      const DType dtype = next[i].element().isF64() ? DType::f64 : DType::f32;
      const Compensated added = add_compensated(before[carried.size() + i], next[i], dtype);
      next[i] = added.remainder;
      next.push_back(added.total);
    }
    return next;
  });
  Vals results(ArrayRef<Val>(last).take_back(sums));
  llvm::append_range(results, ArrayRef(last).drop_front(sums).drop_back(sums));
  return results;
}

} // namespace fhc
