// Reductions, contractions and attention.
#include "tests/codegen/cases/blocks.h"
#include "tests/random/moves.h"

#include <cmath>

namespace fh::test {
namespace {

/// Scales a sum of `terms` values back to a magnitude of about 1.
Tensor scaled(const Tensor& total, const Dim& terms) {
  if (!is_float(total.dtype()) || terms.max() < 8) return total;
  return total * std::exp2(-std::floor(std::log2(terms.max()) / 2));
}

Shape rows_of(const Tensor& x) { return subshape(x.shape(), 0, x.rank() - 1); }

Tensor reduced(Draft& draft, Tensor x) {
  x = draft.with_rank(x, 1);
  const int64_t first = draft.axis_of(x);
  const int64_t second = draft.one_in(3) ? draft.axis_of(x) : first;
  const AxisSet some = first == second ? AxisSet(first) : AxisSet{first, second};
  const AxisSet axes = draft.one_in(6) ? AxisSet() : some;
  Dim terms = 1;
  for (const int64_t axis : axes.of(x)) terms = terms * x.extent(axis);
  const int64_t way = terms.min() > 0 ? draft.below(5) : 0;
  const int64_t use = draft.below(3);
  const Tensor result = std::array<Tensor (*)(const Operand&, const AxisSet&, Reduced), 5>{
      sum, sum, mean, max, min}[way](x, axes, use == 0 ? Reduced::drop : keep_axes);
  const Tensor near_one = way < 2 ? scaled(result, terms) : result;
  return use == 2 ? Draft::as(x, result.dtype()) - near_one : near_one;
}

Tensor normalised(Draft& draft, Tensor x) {
  x = draft.with_rank(draft.as_wide_float(x), 1);
  const int64_t axis = draft.axis_of(x);
  require(x.extent(axis).min() > 0, "the axis may be empty");
  switch (draft.below(5)) {
  case 0: return x * rsqrt(mean(square(x), axis, keep_axes) + 0.1);
  case 1: return softmax(x, axis) * 4;
  case 2: return log_softmax(x, axis) * 0.25;
  case 3: return nn::layer_norm(draft.net / draft.fresh_name(), draft.with_fixed_extent(x, -1), 0.1);
  default: return nn::from_bytes(nn::to_bytes(draft.with_fixed_extent(x, -1)));
  }
}

Tensor accumulated(Draft& draft, Tensor x) {
  x = draft.with_rank(x, 1);
  const int64_t axis = draft.axis_of(x);
  return scaled(cumsum(x, axis), x.extent(axis));
}

/// Sums this long are cut into blocks, and shared among threads.
Tensor summed_at_length(Draft& draft, Tensor x) {
  const auto most = draft.one_of<int64_t>({1031, 4100, 20011, 70001});
  const Dim terms = draft.one_in(3) ? draft.tokens * (most / draft.tokens.max()) : Dim(most);
  const int64_t rows = 1 + draft.below(most > 5000 ? 2 : 9);
  x = tanh(draft.fitted(draft.as_wide_float(x), {widened(draft.usual_float), {rows, 1}}));
  const bool sums_columns = draft.one_in(2);
  x = x * (sums_columns ? swap_axes(draft.input({x.dtype(), {terms, rows}}), 0, 1)
                        : draft.input({x.dtype(), {rows, terms}}));
  switch (draft.below(6)) {
  case 0: return scaled(sum(x, -1), terms);
  case 1: return scaled(sum(x), terms);
  case 2: return scaled(slice(cumsum(x, -1), -1, terms - 5, terms), terms);
  case 3: return slice(log_softmax(x, -1), -1, 0, 5) * 0.125;
  case 4: return scaled(contract(x, draft.input({x.dtype(), {1 + draft.below(3), terms}})), terms);
  default:
    x = draft.with_fixed_extent(x, -1);
    return scaled(contract(x, draft.parameter({x.dtype(), {1 + draft.below(3), x.extent(-1)}})), terms);
  }
}

Tensor ranked(Draft& draft, Tensor x) {
  x = draft.with_rank(x.dtype() == boolean ? convert(x, i8) : x, 1);
  if (const int64_t axis = draft.axis_of(x); draft.one_in(4) && x.extent(axis).max() <= 130) {
    const SortResult sorted = sort(x, axis, draft.one_of({SortOrder::ascending, SortOrder::descending}));
    return draft.one_in(3) ? sorted.indices : sorted.values;
  }
  if (draft.one_in(3)) return argmax(x, draft.axis_of(x));
  require(x.extent(-1).min() > 0, "the rows may be empty");
  const TopK top = top_k(x, 1 + draft.below(std::min<int64_t>(x.extent(-1).min(), 70)));
  return draft.one_in(3) ? top.indices : top.values;
}

Tensor contracted(Draft& draft, Tensor x) {
  x = draft.with_rank(draft.as_wide_float(x), 1);
  if (draft.one_in(3)) x = transpose(x, draft.order_of(x.rank()));
  const Shape batch = subshape(x.shape(), 0, draft.one_in(2) ? draft.below(x.rank()) : 0);
  const Shape rows = rows_of(x);
  const Shape others = joined(batch, {x.extent(-1)});
  const Dim columns = draft.extent(element_count(rows).max() > element_count(others).max() ? rows : others);
  const Tensor y = draft.one_in(2)
                       ? swap_axes(draft.operand({x.dtype(), joined(batch, {x.extent(-1), columns})}), -1, -2)
                       : draft.operand({x.dtype(), joined(batch, {columns, x.extent(-1)})});
  const bool is_on_the_right = x.rank() == y.rank() && draft.one_in(3);
  return scaled(is_on_the_right ? contract(y, x) : contract(x, y), x.extent(-1));
}

/// Multiplies `x` by `matrix(width)`. It may add a bias, or a second product that shares `x` as its left
/// operand.
template <typename Matrix>
Tensor layer(Draft& draft, const Tensor& x, Matrix matrix) {
  const int64_t width =
      std::min<int64_t>(draft.fixed_extent(rows_of(x)), 1 + (20000 / (1 + x.extent(-1).max())));
  const Tensor product = scaled(contract(x, matrix(width)), x.extent(-1));
  switch (draft.below(6)) {
  case 1:
  case 2: return product + draft.parameter({x.dtype(), {width}});
  case 3: return silu(product) * scaled(contract(x, matrix(width)), x.extent(-1));
  case 4: draft.show(contract(x, matrix(1 + draft.below(40)))); [[fallthrough]];
  default: return product;
  }
}

Tensor linear(Draft& draft, Tensor x) {
  x = draft.with_fixed_extent(draft.with_rank(draft.as_wide_float(x), 1), -1);
  const int64_t experts = draft.one_in(5) ? 1 + draft.below(4) : 0;
  const Tensor chosen = experts > 0 ? draft.indices(rows_of(x), experts) : Tensor();
  return layer(draft, x, [&](int64_t width) {
    if (experts > 0) return gather(draft.parameter({x.dtype(), {experts, width, x.extent(-1)}}), chosen);
    if (draft.one_in(6)) return swap_axes(draft.parameter({x.dtype(), {x.extent(-1), width}}), 0, 1);
    const Tensor weight = draft.parameter({x.dtype(), {width, x.extent(-1)}});
    if (draft.one_in(4)) draft.offer(weight);
    return weight;
  });
}

Tensor convolved(Draft& draft, Tensor x) {
  x = draft.with_fixed_extent(draft.with_rank(draft.as_wide_float(x), 4, 4), -1);
  Window2d window{
      .size = draft.one_of({3, 3, 1, 2}), .stride = draft.one_of({1, 1, 2}), .padding = draft.below(2)};
  int64_t channels = 1 + draft.below(40);
  // This input is wide enough for Winograd convolution. Its rounding errors spread over a whole tile, so all
  // pixels are kept to a similar magnitude.
  if (draft.one_in(5) && !draft.has_nan) {
    draft.forbids_nan = true;
    const Type wide{x.dtype(), {1, 6 + draft.below(2), 6 + draft.below(2), 64 + draft.below(2)}};
    x = tanh(draft.fitted(x, wide));
    x = x + draft.input(wide);
    window = {.size = 3, .padding = 1};
    channels = 64;
  }
  for (const int64_t axis : {1, 2})
    if (x.extent(axis).min() < window.size) x = pad(x, axis, window.size, 0, 1);
  draft.require_modest(x.type());
  require(x.extent(-1).max() > 0 && x.extent(-1).max() < 100, "the filters would be empty or too large");
  return nn::conv2d(draft.net / draft.fresh_name(), x, channels, window, {.bias = draft.one_in(2)});
}

const Format& any_format(Draft& draft, int64_t most_values) {
  const Format& format = formats::all()[draft.below(std::ssize(formats::all()))];
  return format.values <= most_values ? format : formats::all()[0];
}

Tensor quantized_matrix(Draft& draft, const Format& format, int64_t rows, int64_t depth) {
  if (draft.one_in(2) || !format.is_writable()) {
    const Text spelling =
        text("random_blocks(*formats::named(\"", format.name, "\"), ", rows, ", ", depth, ')');
    return dequantize(draft.input(random_blocks(format, rows, depth), std::string(spelling.view())), format,
                      depth);
  }
  // Every byte comes from a range that gives a moderate number if the byte is part of a scale.
  const Fill fill = format.scale.dtype == f16 ? Fill::uniform(16, 40) : Fill::uniform(58, 61);
  const Text name = draft.fresh_name();
  draft.net.model.settings().set_stored_type(name, format.name);
  return draft.net.parameter(name, {rows, depth}, fill);
}

Tensor quantized(Draft& draft, Tensor x) {
  x = draft.with_rank(Draft::as(x, f32), 1);
  const Format& format = any_format(draft, element_count(rows_of(x)).max() < 80 ? 256 : 32);
  const int64_t have = std::max<int64_t>(x.extent(-1).max(), 1);
  const int64_t depth = format.has_header() ? have : format.blocks_in(have) * format.values;
  const auto matrix = [&](int64_t width) {
    const Format& other = any_format(draft, 256);
    return quantized_matrix(draft, other.divides(depth) && draft.one_in(3) ? other : format, width, depth);
  };
  // Values of the widest formats reach the hundreds.
  const double scale = format.values > Format::unit ? 0x1p-4 : 1;
  switch (draft.below(8)) {
  case 6: x = draft.with_fixed_extent(x, -1); return matmul(x, matrix(x.extent(-1).value())) * scale;
  case 5: {
    const int64_t experts = 1 + draft.below(4), width = draft.one_in(4) ? 5 : 32;
    const Tensor stack = unflatten(matrix(experts * width), 0, {experts, width});
    x = draft.resized(x, -1, depth) * scale;
    return contract(x, gather(stack, draft.indices(rows_of(x), experts))) * scale;
  }
  case 7: {
    const Tensor table = matrix(1 + draft.below(40));
    const Tensor rows = gather(table, draft.indices(rows_of(x), table.extent(0))) * scale;
    return draft.one_in(2) ? contract(tanh(rows), table) * scale : rows;
  }
  default: return layer(draft, draft.resized(x, -1, depth) * scale, matrix);
  }
}

Tensor attended(Draft& draft, Tensor x) {
  require(!draft.has_nan, "the graph has NaN");
  draft.forbids_nan = true;
  x = draft.with_rank(draft.as_wide_float(x), 3);
  const Shape batch = subshape(x.shape(), 0, x.rank() - 3);
  const Dim queries = x.extent(-3).max() > 200 ? draft.tokens : x.extent(-3);
  const int64_t heads = std::clamp<int64_t>(x.extent(-2).max(), 1, 6);
  const int64_t depth =
      draft.one_in(3) ? draft.one_of({8, 16, 32, 64}) : std::clamp<int64_t>(x.extent(-1).max(), 1, 130);
  x = draft.fitted(x, {x.dtype(), joined(batch, {queries, heads, depth})});
  const auto sharing = draft.one_of<int64_t>({1, 2, 3, heads});
  const int64_t groups = heads % sharing == 0 ? heads / sharing : heads;
  const int64_t width = draft.one_in(4) ? 1 + draft.below(40) : depth;

  const bool is_cached =
      batch.empty() && draft.past.max() * queries.max() * heads * depth < 2'000'000 && draft.one_in(3);
  const Dim count = is_cached || !draft.one_in(2) ? queries : draft.extent(joined(batch, {queries, heads}));
  const DType stored = draft.one_in(3) && x.dtype() == f32 ? draft.one_of({f16, bf16}) : x.dtype();
  Tensor keys = draft.operand({stored, joined(batch, {count, groups, depth})});
  Tensor values = draft.operand({stored, joined(batch, {count, groups, width})});
  Attention options{.causal = draft.one_in(2)};
  if (options.causal && draft.one_in(3)) options.window = 1 + draft.below(20);
  if (is_cached) {
    draft.require_outermost();
    const nn::Cache cache{draft.net.entry, draft.past, (draft.past + count).max(),
                          draft.one_of({stored, f16, i8}), options.window};
    keys = nn::remember(draft.net, draft.fresh_name(), keys, cache);
    values = nn::remember(draft.net, draft.fresh_name(), values, cache);
  }

  if (draft.one_in(4)) options.scale = 0.3;
  if (draft.one_in(3)) {
    const Shape scores = joined(batch, {heads, queries, keys.extent(-3)});
    const Shape shape = subshape(scores, draft.below(std::ssize(scores)), std::ssize(scores));
    options.mask = draft.operand({draft.one_of({boolean, x.dtype()}), shape});
    if (options.mask.dtype() != boolean && draft.one_in(2))
      options.mask = where(options.mask > 1, -infinity, options.mask);
  }
  if (draft.one_in(4)) options.sinks = draft.operand({x.dtype(), {heads}});
  if (!draft.one_in(4)) return attention(x, keys, values, options);
  const Tensor gain = draft.one_in(2) ? draft.operand({x.dtype(), {heads, 1, 1}}) : Tensor();
  return attention(x, keys, values, options, [&](const Tensor& scores) {
    const Tensor capped = tanh(scores * 0.5) * 2;
    return gain.is_set() ? capped * tanh(gain) : where(positions(scores, -1) == 1, -scores, capped);
  });
}

/// Builds attention from matmuls and a softmax, as exporters write it. A pass raises that to the fused op.
Tensor attended_by_hand(Draft& draft, Tensor x) {
  require(!draft.has_nan, "the graph has NaN");
  draft.forbids_nan = true;
  x = draft.with_fixed_extent(draft.with_rank(draft.as_wide_float(x), 4, 4), -1);
  x = draft.with_fixed_extent(x, 1);
  require(x.extent(-2).min() > 0 && x.extent(-1).max() > 0 && x.extent(-1).max() <= 130, "it suits no head");
  const Tensor keys = draft.operand(x.type());
  const Tensor values = draft.operand(x.type());
  Tensor scores = matmul(x, swap_axes(keys, -1, -2)) * 0.25;
  draft.require_modest(scores.type());
  if (draft.one_in(2)) scores = scores + draft.operand({x.dtype(), subshape(scores.shape(), 2, 4)});
  if (draft.one_in(3)) scores = where(positions(scores, -1) <= positions(scores, -2), scores, -infinity);
  return matmul(softmax(scores, -1), values);
}

} // namespace

KindsOfMove sum_moves() {
  return {{7, reduced},
          {3, normalised},
          {2, accumulated},
          {1, summed_at_length},
          {2, ranked},
          {7, contracted, KindOfMove::product},
          {9, linear, KindOfMove::product},
          {4, quantized, KindOfMove::product},
          {4, attended},
          {1, attended_by_hand},
          {3, convolved, KindOfMove::product}};
}

} // namespace fh::test
