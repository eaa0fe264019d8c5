// The shape rules: for each primitive, the type of its result or the reason why it has none.
// The DSL calls them as it builds, and the dialect's verifiers call them again.
#pragma once

#include "fh/core/function.h"

namespace fh::rules {

inline constexpr int64_t max_ops = 1'000'000;
inline constexpr int64_t max_rank = 8;
inline constexpr int64_t max_constants = 1 << 20;
/// Some tensors are never stored, such as the matrices that all tokens choose from a mixture of experts.
inline constexpr int64_t max_tensor_bytes = int64_t{1} << 48;
/// Positions along an axis are i32 wherever they are data: iota, gather, top-k.
inline constexpr int64_t max_extent = (int64_t{1} << 31) - 1;

/// Returns false only if `needed` exceeds `available` at every size. Doubtful cases are checked at each call.
constexpr bool may_fit(const Dim& needed, const Dim& available) { return (available - needed).max() >= 0; }

constexpr void require_within_limits(const Type& type) {
  require(type.rank() <= max_rank, type, " has more than ", max_rank, " axes");
  for (const Dim& extent : type.shape) {
    require(extent.max() >= 0, type, " has a negative extent");
    require(extent.max() <= max_extent, type, " has an extent over the limit of ", max_extent);
  }
  require(type.max_bytes() <= max_tensor_bytes, type, " is over the limit of 256 TiB for a tensor");
  // The passes count a tensor's elements, so a count with too many terms is refused here, where the op is
  // known.
  double most_terms = 1;
  for (const Dim& extent : type.shape) most_terms *= static_cast<double>(extent.terms().size() + 1);
  if (most_terms > Dim::max_terms) element_count(type.shape);
}

constexpr void require_axis(std::string_view op, const Type& type, int64_t axis) {
  require(axis >= 0 && axis < type.rank(), op, ": ", type, " has no axis ", axis);
}

constexpr void require_same_dtype(std::string_view op, const Type& a, const Type& b) {
  require(a.dtype == b.dtype, op, ": ", a, " and ", b, " differ in element type; convert one of them");
}

constexpr void require_summable(std::string_view op, const Type& type) {
  require(type.dtype == f32 || type.dtype == f64, op, ": needs f32 or f64, but got ", type);
}

constexpr Type constant(bool is_real, DType dtype) {
  require(is_real == is_float(dtype), is_real ? "a floating-point number" : "an integer",
          " cannot stand for ", dtype);
  return {dtype, {}};
}

constexpr Type dense(bool is_real, DType dtype, int64_t count) {
  require(count >= 1 && count <= max_constants, "needs from 1 to ", max_constants, " numbers, but got ",
          count, "; a larger table belongs in a parameter");
  return {constant(is_real, dtype).dtype, {count}};
}

constexpr Type map(Function function, const List<Type>& operands) {
  const FunctionInfo& about = info(function);
  require(std::ssize(operands) == about.arity, about.name, ": takes ", about.arity, " operands");
  const Type& last = operands.back();
  for (size_t i = 0; i < operands.size(); ++i) {
    require(operands[i].shape == last.shape, about.name, ": ", operands[i], " and ", last,
            " differ in shape");
    if (function == Function::select && i == 0)
      require(operands[i].dtype == boolean, "select: the condition must be bool, but is ", operands[i]);
    else
      require_same_dtype(about.name, operands[i], last);
  }
  require(contains(about.domain, last.dtype), about.name, ": is not defined on ", last);
  return {is_comparison(function) ? boolean : last.dtype, last.shape};
}

/// As in NumPy, shapes are aligned at their ends, and missing axes and extents of 1 are repeated.
constexpr Type broadcast(const Type& input, const Shape& shape) {
  const int64_t added = std::ssize(shape) - input.rank();
  bool fits = added >= 0;
  for (int64_t axis = 0; fits && axis < input.rank(); ++axis)
    fits = input.shape[axis] == 1 || input.shape[axis] == shape[axis + added];
  require(fits, "broadcast: cannot repeat ", input, " to the shape ", shape);
  return {input.dtype, shape};
}

constexpr Type reshape(const Type& input, const Shape& shape) {
  require(element_count(input.shape) == element_count(shape), "reshape: ", input, " and the shape ", shape,
          " differ in their number of elements");
  return {input.dtype, shape};
}

/// Axis i of the result is axis `permutation[i]` of the input.
constexpr Type transpose(const Type& input, const Axes& permutation) {
  bool complete = std::ssize(permutation) == input.rank();
  for (int64_t axis = 0; axis < input.rank(); ++axis)
    complete = complete && std::find(permutation.begin(), permutation.end(), axis) != permutation.end();
  require(complete, "transpose: ", permutation, " is not an order of the axes of ", input);
  Type result{input.dtype, {}};
  for (const int64_t axis : permutation) result.shape.push_back(input.shape[axis]);
  return result;
}

/// The half-open range of positions that `length` steps from `start` touch.
struct Reach {
  Dim begin;
  Dim end;
};

constexpr Reach reach(const Dim& start, const Dim& length, int64_t step) {
  if (length == 0) return {start, start};
  const Dim last = start + ((length - 1) * step);
  if (step > 0) return {start, last + 1};
  return {last, start + 1};
}

/// Takes the positions start, start + step, ...; a negative step reverses.
constexpr Type slice(const Type& input, int64_t axis, const Dim& start, const Dim& length, int64_t step) {
  require_axis("slice", input, axis);
  require(step != 0, "slice: the step is 0");
  const Reach touched = reach(start, length, step);
  require(may_fit(0, length) && may_fit(0, touched.begin) && may_fit(touched.end, input.shape[axis]),
          "slice: the range from ", touched.begin, " to ", touched.end, " is not within axis ", axis, " of ",
          input);
  return input.with_extent(axis, length);
}

/// Element [..., i, ..., j] is element [..., i * stride + j * dilation, ...] of the input.
constexpr Type window(const Type& input, int64_t axis, int64_t size, int64_t stride, int64_t dilation) {
  require_axis("window", input, axis);
  require(size > 0 && stride > 0 && dilation > 0, "window: the size, stride and dilation must be positive");
  const Dim span = reach(0, size, dilation).end;
  require(may_fit(span, input.shape[axis]), "window: a span of ", span, " exceeds axis ", axis, " of ",
          input);
  Type result = input.with_extent(axis, ((input.shape[axis] - span) / stride) + 1);
  result.shape.push_back(size);
  return result;
}

/// Element [n, k] is element [n / P, k, n % P] of the panels, each of which holds P rows side by side.
constexpr Type unpack(const Type& panels, const Dim& rows) {
  require(panels.rank() == 3 && panels.extent(0) == ceil_div(rows, panels.extent(2).value()),
          "unpack: ", panels, " is not the panels of ", rows, " rows");
  return {panels.dtype, {rows, panels.extent(1)}};
}

constexpr void require_same_but_for_axis(std::string_view op, const Type& a, const Type& b, int64_t axis) {
  require_axis(op, a, axis);
  require_same_dtype(op, a, b);
  require(a.rank() == b.rank() && a.with_extent(axis, b.shape[axis]) == b, op, ": ", a, " and ", b,
          " differ outside axis ", axis);
}

constexpr Type concat(const List<Type>& parts, int64_t axis) {
  require(!parts.empty(), "concat: needs at least one tensor");
  Dim total = 0;
  for (const Type& part : parts) {
    require_same_but_for_axis("concat", parts[0], part, axis);
    total = total + part.shape[axis];
  }
  return parts[0].with_extent(axis, total);
}

/// The result is `target`, with `patch` written over it from position `start` on.
constexpr Type update(const Type& target, const Type& patch, int64_t axis, const Dim& start) {
  require_same_but_for_axis("update", target, patch, axis);
  require(may_fit(0, start) && may_fit(start + patch.shape[axis], target.shape[axis]), "update: ", patch,
          " at position ", start, " is not within axis ", axis, " of ", target);
  return target;
}

/// Replaces `axis` by the axes of `indices`, of which the first `batch_rank` pair up with the input's.
constexpr Type gather(const Type& input, const Type& indices, int64_t axis, int64_t batch_rank,
                      std::string_view op = "gather") {
  require_axis(op, input, axis);
  require(indices.dtype == i32 || indices.dtype == i64, op, ": indices must be i32 or i64, but are ",
          indices);
  require(may_fit(1, input.shape[axis]), op, ": axis ", axis, " of ", input, " is empty");
  require(batch_rank >= 0 && batch_rank <= std::min(axis, indices.rank()) &&
              subshape(input.shape, 0, batch_rank) == subshape(indices.shape, 0, batch_rank),
          op, ": ", input, " and the indices ", indices, " do not share their first ", batch_rank, " axes");
  const Shape front =
      joined(subshape(input.shape, 0, axis), subshape(indices.shape, batch_rank, indices.rank()));
  return {input.dtype, joined(front, subshape(input.shape, axis + 1, input.rank()))};
}

/// A scatter is the reverse of a gather: `updates` go to the places in `target` that `indices` name.
constexpr Type scatter(const Type& target, const Type& indices, const Type& updates, int64_t axis,
                       int64_t batch_rank, bool accumulate) {
  const Type expected = gather(target, indices, axis, batch_rank, "scatter");
  require(updates == expected, "scatter: the updates must be ", expected, ", but are ", updates);
  require(!accumulate || target.dtype != boolean, "scatter: cannot add to ", target);
  return target;
}

/// The reduced axes must be listed in ascending order. They remain in the result, with an extent of 1.
constexpr Type reduce(Function function, const Type& input, const Axes& axes) {
  require(function == Function::add || function == Function::max || function == Function::min,
          "reduce: cannot combine with ", info(function).name);
  require(input.dtype != boolean && input.dtype == widened(input.dtype), "reduce: is not defined on ", input);
  Type result = input;
  for (size_t i = 0; i < axes.size(); ++i) {
    require_axis("reduce", input, axes[i]);
    require(i == 0 || axes[i - 1] < axes[i], "reduce: the axes ", axes, " repeat or are out of order");
    result.shape[axes[i]] = 1;
  }
  return result;
}

constexpr Type cumsum(const Type& input, int64_t axis) {
  require_axis("cumsum", input, axis);
  require(input.dtype != boolean && input.dtype == widened(input.dtype), "cumsum: is not defined on ", input);
  return input;
}

/// Gives the positions of the k largest elements of the last axis, largest first. NaN is the largest of
/// all, and among equals the earlier comes first.
constexpr Type top_k(const Type& input, int64_t k) {
  require(input.rank() > 0 && input.dtype != boolean, "top_k: is not defined on ", input);
  require(k > 0 && may_fit(k, input.extent(-1)), "top_k: cannot take ", k, " from each row of ", input);
  return {i32, input.with_extent(-1, k).shape};
}

/// [batch..., rows..., K] with [batch..., N, K] gives [batch..., rows..., N].
constexpr Type contract(const Type& lhs, const Type& rhs) {
  require_same_dtype("contract", lhs, rhs);
  require_summable("contract", lhs);
  const int64_t batch_rank = rhs.rank() - 2;
  require(batch_rank >= 0 && lhs.rank() > batch_rank && lhs.extent(-1) == rhs.extent(-1) &&
              subshape(lhs.shape, 0, batch_rank) == subshape(rhs.shape, 0, batch_rank),
          "contract: ", lhs, " and ", rhs, " are not [batch..., rows..., K] and [batch..., N, K]");
  return lhs.with_extent(-1, rhs.extent(-2));
}

/// Attention has a sink for each of [batch..., heads], and a score for each of [batch..., heads, T, S].
constexpr Type attention_sinks(const Type& queries) {
  return {queries.dtype, joined(subshape(queries.shape, 0, queries.rank() - 3), {queries.extent(-2)})};
}
constexpr Type attention_scores(const Type& queries, const Type& keys) {
  return {queries.dtype, joined(attention_sinks(queries).shape, {queries.extent(-3), keys.extent(-3)})};
}

/// Queries [batch..., T, H, D] with keys [batch..., S, G, D] and values [batch..., S, G, E] give
/// [batch..., T, H, E]; head h reads group h / (H / G). A mask is [batch..., H, T, S]: bool to choose
/// the visible keys, or a float to add to the scores, where -infinity hides a key. If causal, query t sees
/// the keys up to t + S - T, and of these only the last `window` if that is not 0. A query that sees no key
/// gives zeros.
constexpr Type attention(const Type& queries, const Type& keys, const Type& values, const Type* mask,
                         bool causal, int64_t window) {
  require_summable("attention", queries);
  require_same_dtype("attention", queries, keys);
  const int64_t batch_rank = queries.rank() - 3;
  require(batch_rank >= 0 && keys.rank() == queries.rank() && keys.extent(-1) == queries.extent(-1) &&
              subshape(keys.shape, 0, batch_rank) == subshape(queries.shape, 0, batch_rank),
          "attention: the queries ", queries, " and the keys ", keys,
          " are not [batch..., T, heads, D] and [batch..., S, groups, D]");
  require_same_but_for_axis("attention", keys, values, keys.rank() - 1);
  constexpr const char* layout = "; the layout is [batch..., T, heads, D], so for PyTorch's "
                                 "[batch, heads, T, D] use swap_axes(x, -3, -2)";
  require(queries.extent(-2).is_static() && keys.extent(-2).is_static(), "attention: the queries ", queries,
          " and the keys ", keys, " must have a fixed number of heads", layout);
  require(keys.extent(-1).is_static() && values.extent(-1).is_static(), "attention: the heads of the keys ",
          keys, " and of the values ", values, " must have a fixed width");
  const int64_t groups = keys.extent(-2).value();
  require(groups > 0 && queries.extent(-2).value() > 0 && queries.extent(-2).value() % groups == 0,
          "attention: the heads of the queries ", queries, " are not a multiple of those of the keys ", keys,
          layout);
  require(keys.extent(-1).value() > 0 && values.extent(-1).value() > 0, "attention: a head is empty");
  require(window == 0 || (causal && window > 0), "attention: a window must be positive, and causal");
  if (mask != nullptr) {
    const Shape scores = attention_scores(queries, keys).shape;
    require(mask->shape == scores && (mask->dtype == boolean || mask->dtype == queries.dtype),
            "attention: the mask must be bool or ", queries.dtype, " of the shape ", scores, ", but is ",
            *mask);
  }
  return queries.with_extent(-1, values.extent(-1));
}

/// A scan's body takes the carried operands as they are, and one position of each of the others.
constexpr List<Type> scan_arguments(const List<Type>& operands, int64_t carried) {
  require(carried >= 0 && carried < std::ssize(operands), "scan: needs a sequence");
  List<Type> arguments(operands.begin(), operands.begin() + carried);
  for (const Type* sequence = operands.begin() + carried; sequence != operands.end(); ++sequence) {
    require(sequence->rank() > 0 && sequence->shape[0] == operands[carried].extent(0), "scan: the sequences ",
            operands[carried], " and ", *sequence, " differ in length");
    arguments.push_back({sequence->dtype, subshape(sequence->shape, 1, sequence->rank())});
  }
  return arguments;
}

/// A scan gives the last carried values, and the body's other results stacked along a new first axis.
constexpr List<Type> scan(const List<Type>& operands, int64_t carried, const List<Type>& yields) {
  require(std::ssize(yields) >= carried, "scan: a step returns fewer values than it carries");
  List<Type> results = yields;
  for (int64_t i = 0; i < std::ssize(yields); ++i) {
    if (i < carried)
      require(yields[i] == operands[i], "scan: ", operands[i], " is carried, but a step returns ", yields[i]);
    else
      results[i].shape.insert(results[i].shape.begin(), operands[carried].extent(0));
  }
  return results;
}

/// The operands are a loss, and what to differentiate it by.
constexpr List<Type> grad(const List<Type>& operands) {
  require(operands.size() > 1, "grad: there is nothing to differentiate by");
  require(operands[0].rank() == 0, "grad: the loss must be one number, but is ", operands[0]);
  for (const Type& operand : operands)
    require(is_float(operand.dtype), "grad: ", operand, " has no gradient");
  return {operands.begin() + 1, operands.end()};
}

/// The operands are a result, and the inputs whose gradients the rule gives.
constexpr Type custom_gradient(const List<Type>& operands, const List<Type>& gradients) {
  require(operands.size() > 1, "custom_gradient: has no inputs");
  const List<Type> inputs(operands.begin() + 1, operands.end());
  require(gradients == inputs, "custom_gradient: the inputs are ", inputs, ", but the rule returns ",
          gradients);
  return operands[0];
}

} // namespace fh::rules
