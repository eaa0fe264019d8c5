// How a draft gets an operand of the type that a move needs.
#include "tests/random/draft.h"
#include "tests/random/spelling.h"

namespace fh::test {

Tensor Draft::input(const Type& type) { return input({type.dtype, type.shape}, spelled(type)); }

Tensor Draft::parameter(const Type& type) {
  if (!is_float(type.dtype)) return net.parameter(fresh_name(), type.shape, Fill::uniform(0, 2), type.dtype);
  // A weight that is packed for one reader has to serve the others too.
  if (const Parameters known = net.model.parameters(); !known.empty() && one_in(4))
    return fitted(known[below(std::ssize(known))], type);
  const DType stored = type.dtype == f32 ? one_of({f32, f32, bf16, f16}) : type.dtype;
  return convert(net.parameter(fresh_name(), type.shape, Fill::uniform(-1, 1), stored), type.dtype);
}

Tensor Draft::constants(int64_t count, DType dtype) {
  std::vector<Literal> numbers;
  numbers.reserve(count);
  for (int64_t i = 0; i < count; ++i)
    numbers.push_back(is_float(dtype) ? Literal(0.25 * (below(9) - 4)) : Literal(below(2)));
  return net.model.constants(numbers, dtype);
}

Tensor Draft::operand(const Type& type) {
  const int64_t way = below(12);
  if (way == 0 || way == 1) return input(type);
  if (way == 2 && std::ranges::all_of(type.shape, &Dim::is_static)) return parameter(type);
  if (way == 3 || way == 4) {
    Shape smaller = subshape(type.shape, below(type.rank() + 1), type.rank());
    for (Dim& extent : smaller)
      if (one_in(3)) extent = 1;
    return broadcast(operand({type.dtype, smaller}), type.shape);
  }
  if (way == 5 && one_in(2)) {
    const Literal number = is_float(type.dtype) ? one_of<Literal>({1, 0, -1, 0.5, 2}) : Literal(below(2));
    return net.model.full(type.shape, number, type.dtype);
  }
  if (way == 5 && type.rank() > 0 && type.extent(-1).is_static() && type.extent(-1) != 0)
    return broadcast(constants(type.extent(-1).value(), type.dtype), type.shape);
  // The latest value is usually the move's other operand, so it is mostly passed over.
  const size_t end = pool_.size() - (one_in(6) ? 0 : 1);
  for (size_t i = end, passed = below(2); way < 10 && i-- > 0;)
    if (pool_[i].value.shape() == type.shape && passed-- == 0) return as(take(i), type.dtype);
  return end == 0 ? input(type) : fitted(take(end - 1 - (below(4) % end)), type);
}

Tensor Draft::indices(const Shape& shape, const Dim& limit) {
  require(limit.min() > 0, "there is nothing to index");
  const DType dtype = one_of({i32, i32, i64});
  if (!one_in(2))
    return input(between({dtype, shape}, 0, static_cast<double>(limit.min())),
                 std::string(text("between(", spelled({dtype, shape}), ", 0, ", limit.min(), ')').view()));
  const Tensor remainders = operand({dtype, shape}) % net.model.scalar(limit + below(2), dtype);
  // A call's index checks do not see through `maximum` or `abs`, so the kernels get indices to clamp.
  return one_in(3) ? maximum(remainders, -1) : abs(remainders);
}

Tensor Draft::as(const Tensor& x, DType dtype) {
  if (is_float(x.dtype()) == is_float(dtype) || x.dtype() == boolean) return convert(x, dtype);
  if (is_float(dtype)) return convert(x % 9, dtype) * 0.25;
  return dtype == boolean ? x > 0.1 : convert(x * 16, dtype);
}

Tensor Draft::with_rank(Tensor x, int64_t least, int64_t most) {
  while (x.rank() < least) {
    const int64_t axis = below(x.rank() + 1);
    const int64_t length = axis < x.rank() && x.extent(axis).is_static() ? x.extent(axis).value() : 1;
    const int64_t factor = one_of({2, 3, 4});
    x = length % factor == 0 ? unflatten(x, axis, {factor, length / factor}) : unsqueeze(x, axis);
  }
  while (x.rank() > most) {
    const int64_t axis = below(x.rank());
    x = axis > 0 && one_in(2) ? flatten(x, axis - 1, axis) : squeeze(resized(x, axis, 1), axis);
  }
  return x;
}

Tensor Draft::resized(const Tensor& x, int64_t axis, const Dim& length) {
  const Dim& have = x.extent(axis);
  if (have == length) return x;
  if (have == 1) return broadcast(x, x.type().with_extent(axis, length).shape);
  if ((have - length).min() >= 0) {
    const Dim start = (have - length) * below(2);
    return slice(x, axis, start, start + length);
  }
  if ((length - have).min() >= 0 && !one_in(3)) return pad(x, axis, length - have, 0, 1);
  if (have.min() <= 0) return resized(pad(x, axis, 0, 1), axis, length);
  return gather(x, net.model.range(0, length) * 5 % net.model.scalar(have), axis);
}

Tensor Draft::fitted(Tensor x, const Type& type) {
  if (element_count(x.shape()) == element_count(type.shape)) return as(reshape(x, type.shape), type.dtype);
  x = with_rank(x, type.rank(), type.rank());
  for (const bool grows : {false, true})
    for (int64_t axis = 0; axis < type.rank(); ++axis)
      if (grows || type.extent(axis).max() <= x.extent(axis).max()) x = resized(x, axis, type.extent(axis));
  return as(x, type.dtype);
}

} // namespace fh::test
