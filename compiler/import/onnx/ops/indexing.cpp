// Ops that read or write the positions that a tensor names.
#include "compiler/import/onnx/call.h"

namespace fh::onnx {
namespace {

Value gather_op(const Call& c) {
  const Value& table = c.value(0);
  // A table of bytes is widened after the lookup, so that it stays as small as it is.
  const Tensor x = table.stored.is_set() ? table.stored : c.bits(0);
  const int64_t axis = x.axis(c.integer("axis", 0));
  const Numbers* known = c[1].rank() == 0 && !is_real(c.element(1)) ? c.find(c[1]) : nullptr;
  const bool is_slice =
      known != nullptr && (known->front().whole.is_static() || known->front().whole.min() >= 0);
  const Tensor picked =
      is_slice ? at(x, axis, known->front().whole) : gather(x, from_either_end(c[1], x.extent(axis)), axis);
  return table.stored.is_set() ? from_stored(picked, table.element) : Value(picked);
}

/// Extends a row-major index by the coordinate on the next axis. The coordinate is looked up in an iota, so
/// that its range is checked against its own axis and not only against the whole tensor.
Tensor with_coordinate(const Tensor& index, const Tensor& coordinate, const Dim& extent) {
  Graph& graph = index.graph();
  const Tensor checked = gather(detail::iota(graph, extent), from_either_end(coordinate, extent));
  return (index * convert(detail::size(graph, extent), i32)) + checked;
}

/// Gives the row-major index in `x` of each element that GatherElements reads.
Tensor element_places(const Call& c, const Tensor& x, const Tensor& indices) {
  require(indices.rank() == x.rank(), "the indices ", indices.type(), " must have the rank of ", x.type());
  const int64_t along = x.axis(c.integer("axis", 0));
  Tensor index = c.model().full({}, 0, i32);
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    require(axis == along || rules::may_fit(indices.extent(axis), x.extent(axis)), "the indices ",
            indices.type(), " reach beyond ", x.type());
    index = with_coordinate(index, axis == along ? indices : positions(indices, axis), x.extent(axis));
  }
  return index;
}

/// Holds a tensor whose indexed axes are merged into one, and the places along that axis.
struct Merged {
  /// The last axis of `tuples` has a coordinate for each axis of `x` from `first` on.
  Merged(const Call& c, const Tensor& x, const Tensor& tuples, int64_t first)
      : places(c.model().full(subshape(tuples.shape(), 0, tuples.axis(-1)), 0, i32)) {
    const int64_t count = tuples.extent(-1).value();
    require(first >= 0 && count > 0 && first + count <= x.rank(), "the indices ", tuples.type(),
            " do not suit ", x.type());
    for (int64_t i = 0; i < count; ++i)
      places = with_coordinate(places, at(tuples, -1, i), x.extent(first + i));
    rows = flatten(x, first, first + count - 1);
  }

  Tensor places;
  Tensor rows;
};

Tensor gather_tuples(const Call& c) {
  const int64_t batch_rank = c.integer("batch_dims", 0);
  const Merged merged(c, c.bits(0), c[1], batch_rank);
  return gather(merged.rows, merged.places, batch_rank, batch_rank);
}

Tensor scatter_rows(const Call& c, const Tensor& rows, const Tensor& places) {
  const std::string_view reduction = c.choice("reduction", {"none", "add", "mul", "max", "min"});
  if (reduction == "none") return scatter(rows, places, c.bits(2));
  if (reduction == "add") return wrapped(scatter_add(rows, places, c.bits(2)), c.element());
  // Places may repeat, so the updates are applied one after the other.
  const Shape listed = rows.type().with_extent(0, element_count(places.shape())).shape;
  const auto step = [&](const Tensors& carried, const Tensors& update) {
    const Tensor old = gather(carried[0], update[0]);
    const Tensor extreme = reduction == "max" ? maximum(old, update[1]) : minimum(old, update[1]);
    return Step{{scatter(carried[0], update[0], reduction == "mul" ? old * update[1] : extreme)}};
  };
  return wrapped(scan({rows}, {reshape(places, {listed[0]}), reshape(c[2], listed)}, step).carry[0],
                 c.element());
}

Tensor scatter_elements(const Call& c) {
  const Tensor x = c.bits(0);
  return reshape(scatter_rows(c, flatten(x), element_places(c, x, c[1])), x.shape());
}

Tensor scatter_tuples(const Call& c) {
  const Merged merged(c, c.bits(0), c[1], 0);
  return reshape(scatter_rows(c, merged.rows, merged.places), c.bits(0).shape());
}

Tensor tensor_scatter(const Call& c) {
  const Tensor cache = c.bits(0);
  const int64_t axis = cache.axis(c.integer("axis", -2));
  const Tensor starts = c.has(2) ? c[2] : c.model().full({cache.extent(0)}, 0, i64);
  Tensor places = unsqueeze(starts, 1) + convert(c.model().range(0, c.bits(1).extent(axis)), i64);
  if (c.choice("mode", {"linear", "circular"}) == "circular")
    places %= c.model().scalar(cache.extent(axis), i64);
  return scatter(cache, places, c.bits(1), axis, 1);
}

Value one_hot(const Call& c) {
  const std::vector<double> depth = c.real_constants(1);
  require(depth.size() == 1 && depth[0] >= 0 && depth[0] <= rules::max_extent,
          "its depth must be one extent");
  const auto count = static_cast<int64_t>(depth[0]);
  const int64_t axis = c.integer("axis", -1);
  const Tensor classes = unsqueeze(from_either_end(convert(c[0], i64), count), axis);
  const Tensor is_hot =
      classes == along_axis(convert(c.model().range(0, count), i64), classes.axis(axis), classes.rank());
  return {where(is_hot, at(c.bits(2), 0, 1), at(c.bits(2), 0, 0)), c.element(2)};
}

Tensor reverse_sequence(const Call& c) {
  const int64_t batch_axis = c.integer("batch_axis", 1);
  require(batch_axis + c.integer("time_axis", 0) == 1, "its batch and time axes must be 0 and 1");
  const Tensor x = swap_axes(c.bits(0), 0, batch_axis);
  const Tensor lengths = unsqueeze(c[1], 1);
  const Tensor times = convert(c.model().range(0, x.extent(1)), lengths.dtype());
  return swap_axes(gather(x, where(times < lengths, lengths - 1 - times, times), 1, 1), 0, batch_axis);
}

Values top_k_op(const Call& c) {
  c.ignore({"sorted"});
  const int64_t axis = c.integer("axis", -1);
  const int64_t k = c.has(1) ? c.constant(1) : c.integer("k");
  Tensor keys = swap_axes(c.key(0), axis, -1);
  if (!c.flag("largest", true)) keys = is_real(c.element()) ? -keys : ~keys;
  const Tensor indices = top_k(keys, k).indices;
  const Tensor values = gather(swap_axes(c.bits(0), axis, -1), indices, -1, keys.rank() - 1);
  return {swap_axes(values, axis, -1), {swap_axes(indices, axis, -1), Element::i64}};
}

} // namespace

Definitions indexing_ops() {
  return {
      {"Gather", gather_op},
      {"GatherElements",
       [](const Call& c) { return gather(flatten(c.bits(0)), element_places(c, c.bits(0), c[1])); }},
      {"GatherND", gather_tuples},
      {"OneHot", one_hot},
      {"ReverseSequence", reverse_sequence},
      {"Scatter", scatter_elements},
      {"ScatterElements", scatter_elements},
      {"ScatterND", scatter_tuples},
      {"TensorScatter", tensor_scatter},
      {"TopK", top_k_op},
  };
}

} // namespace fh::onnx
