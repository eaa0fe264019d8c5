#include "codegen/cuda/attention_tiles.h"

#include "codegen/common/attention.h"
#include "codegen/common/numerics.h"

namespace fhc::cuda {
namespace {

/// The loads that a thread starts before it waits for the first.
constexpr int64_t loads_in_flight = 4;
constexpr int64_t most_sum_bytes = 32 << 10;

/// An odd number of vectors, so that neighbouring rows begin in different banks.
int64_t stride_of(int64_t width) { return round_up(width, vector_lanes) | vector_lanes; }

Index place(const SharedTile& tile, const Index& row, const Index& along) {
  return (row * stride_of(tile.width)) + along;
}

} // namespace

TileShape TileShape::choose(const Needs& needs) {
  const auto covering = [](int64_t count, int64_t least) {
    return static_cast<int64_t>(llvm::bit_ceil<uint64_t>(std::clamp<int64_t>(count, least, 64)));
  };
  const auto bytes = [&](ArrayRef<int64_t> widths) {
    return llvm::sum_of(llvm::map_range(widths, stride_of)) * byte_width(needs.dtype);
  };
  constexpr TileShape least{4, 8};
  constexpr int64_t room = Target::portable_shared_bytes - 1024; // The rest is for flags and alignment.
  TileShape shape{covering(needs.most_rows, least.rows), covering(needs.most_columns, least.columns)};
  while (shape.rows > 16 &&
         shape.rows * llvm::sum_of(needs.sum_widths) * byte_width(needs.dtype) > most_sum_bytes)
    shape.rows /= 2;
  while (shape.rows > least.rows || shape.columns > least.columns) {
    const int64_t per_row = bytes(needs.row_widths) + (std::ssize(needs.sum_widths) * bytes(shape.columns));
    if ((shape.rows * per_row) + (shape.columns * bytes(needs.column_widths)) <= room) break;
    (shape.columns >= shape.rows && shape.columns > least.columns ? shape.columns : shape.rows) /= 2;
  }
  return shape;
}

Tiles::Tiles(Kernel& kernel, DType dtype, const TileShape& shape)
    : shape(shape), kernel_(kernel), indices_(kernel.indices), dtype_(dtype),
      down_(kernel.thread / shape.threads_across()),
      across_(indices_.of(indices_.value(kernel.thread) & (shape.threads_across() - 1))) {}

Val Tiles::zero() const { return kernel_.code.constant(register_type(kernel_.code, dtype_), 0); }

SharedTile Tiles::allocate(int64_t rows, int64_t width) const {
  return {kernel_.shared(dtype_, rows * stride_of(width)), rows, width};
}

SharedTile Tiles::for_rows(int64_t width) const { return allocate(shape.rows, width); }
SharedTile Tiles::for_columns(int64_t width) const { return allocate(shape.columns, width); }

SharedTile Tiles::for_summed_columns(int64_t width) const {
  SharedTile tile = for_columns(width);
  tile.poison = kernel_.shared(dtype_, kernel_.warps());
  return tile;
}

Vals Tiles::fold_columns(const Range& columns, const Vals& carried,
                         function_ref<Vals(const Range&, const Vals&)> body) const {
  return indices_.fold(columns.count, shape.columns, carried, [&](const Index& offset, const Vals& so_far) {
    const Vals next = body({columns.first + offset, min(columns.count - offset, shape.columns)}, so_far);
    kernel_.barrier();
    return next;
  });
}

void Tiles::stage(const SharedTile& tile, const Range& range, Source source) const {
  const int64_t lanes = lanes_along(tile.width);
  const int64_t per_row = round_up(tile.width, vector_lanes) / lanes;
  const int64_t items = tile.rows * per_row;
  const int64_t turns = llvm::divideCeilSigned(items, kernel_.threads);
  int64_t together = loads_in_flight;
  while (turns % together != 0) --together;

  const auto load = [&](const Index& item) {
    const Index number = range.at(item / per_row);
    const Index along = item % per_row * lanes;
    if (lanes > 1) return source(number, along.along_lanes(lanes), {lanes}).spread(lanes);
    return select(is_below(along, tile.width), source(number, min(along, tile.width - 1), {}), 0);
  };
  const Val poison = indices_.fold(turns, together, {zero()}, [&](const Index& turn, Vals so_far) {
    SmallVector<std::pair<Index, Val>> loaded;
    for (int64_t i = 0; i < together; ++i) {
      const Index item = kernel_.thread + ((turn + i) * kernel_.threads);
      loaded.emplace_back(item, load(item));
    }
    for (const auto& [item, value] : loaded) {
      const auto store = [&] {
        tile.buffer.store_vector(place(tile, item / per_row, item % per_row * lanes), value);
      };
      items % kernel_.threads == 0 ? store() : kernel_.code.when(is_below(item, items), store);
      for (int64_t lane = 0; lane < lanes; ++lane) so_far[0] = mul_add(lane_of(value, lane), 0, so_far[0]);
    }
    return so_far;
  })[0];
  if (!tile.poison) return;
  const Val of_warp = kernel_.combine_lanes(poison, std::plus<>());
  kernel_.code.when(is_below(kernel_.lane, 1), [&] { tile.poison->store(kernel_.warp, of_warp); });
}

void Tiles::put(const SharedTile& weights, const Fragment& values) const {
  for (int64_t i = 0; i < own_rows(); ++i)
    for (int64_t j = 0; j < own_columns(); ++j)
      weights.buffer.store(place(weights, row(i), column(j)), values[i][j]);
}

Fragment Tiles::dots(const SharedTile& rows, const SharedTile& columns) const {
  const Vals zeros(own_rows() * own_columns(), zero());
  const Vals sums = indices_.fold(rows.width, vector_lanes, zeros, [&](const Index& along, Vals so_far) {
    Vals right;
    for (int64_t j = 0; j < own_columns(); ++j)
      right.push_back(columns.buffer.load_vector(place(columns, column(j), along), vector_lanes));
    for (int64_t i = 0; i < own_rows(); ++i) {
      const Val left = rows.buffer.load_vector(place(rows, row(i), along), vector_lanes);
      for (int64_t j = 0; j < own_columns(); ++j) {
        Val& sum = so_far[(i * own_columns()) + j];
        for (int64_t k = 0; k < vector_lanes; ++k) sum = mul_add(lane_of(left, k), lane_of(right[j], k), sum);
      }
    }
    return so_far;
  });
  Fragment result;
  for (int64_t i = 0; i < own_rows(); ++i)
    result.emplace_back(ArrayRef(sums).slice(i * own_columns(), own_columns()));
  return result;
}

Val Tiles::across_row(Val x, function_ref<Val(Val, Val)> combine) const {
  return kernel_.combine_lanes(x, combine, 1, shape.threads_across());
}

Val Tiles::sum_along(const Index& number, int64_t width, Source source) const {
  const int64_t lanes = sum_lanes(width);
  const Val own =
      kernel_.fold_from(across_, width / lanes, shape.threads_across(), {zero().spread(lanes)},
                        [&](const Index& i, const Vals& so_far) {
                          return Vals{so_far[0] + source(number, (i * lanes).along_lanes(lanes), {lanes})};
                        })[0];
  return across_row(fold_lanes(own, std::plus<>()), std::plus<>());
}

/// Narrow rows take shorter vectors, so that all their threads have some.
int64_t Tiles::sum_lanes(int64_t width) const {
  int64_t lanes = vector_lanes;
  while (lanes > 1 && (width % lanes != 0 || width <= lanes / 2 * shape.threads_across())) lanes /= 2;
  return lanes;
}

int64_t Tiles::sum_vectors(int64_t width) const {
  return llvm::divideCeilSigned(width / sum_lanes(width), shape.threads_across());
}

Vals Tiles::zero_sums(int64_t width) const {
  return Vals(own_rows() * sum_vectors(width), zero().spread(sum_lanes(width)));
}

Vals Tiles::scale_rows(Vals sums, ArrayRef<Val> factors) const {
  const size_t per_row = sums.size() / own_rows();
  for (size_t i = 0; i < sums.size(); ++i) sums[i] = sums[i] * factors[i / per_row];
  return sums;
}

Vals Tiles::add_weighted(const Vals& sums, const SharedTile& weights, const SharedTile& columns,
                         const Index& count) const {
  const int64_t lanes = sum_lanes(columns.width);
  const int64_t vectors = sum_vectors(columns.width);
  const auto along = [&](int64_t v) {
    const bool all_exist = (v + 1) * shape.threads_across() * lanes <= columns.width;
    return (all_exist ? column(v) : min(column(v), (columns.width / lanes) - 1)) * lanes;
  };
  const auto multiply = [&](int64_t step, function_ref<Val(Val, Val, Val)> accumulate) {
    return indices_.fold(count, step, sums, [&](const Index& first, Vals so_far) {
      Vals left;
      for (int64_t i = 0; i < own_rows(); ++i)
        left.push_back(weights.buffer.load_vector(place(weights, row(i), first), step));
      for (int64_t k = 0; k < step; ++k) {
        for (int64_t v = 0; v < vectors; ++v) {
          const Val right = columns.buffer.load_vector(place(columns, first + k, along(v)), lanes);
          for (int64_t i = 0; i < own_rows(); ++i)
            so_far[(i * vectors) + v] = accumulate(lane_of(left[i], k), right, so_far[(i * vectors) + v]);
        }
      }
      return so_far;
    });
  };
  assert(columns.poison);
  const Val poison = fold_lanes(columns.poison->load_vector(0, kernel_.warps()), std::plus<>());
  return kernel_.code.branch(
      ne(poison, poison), [&] { return multiply(1, add_if_weighted); },
      [&] { return multiply(vector_lanes, mul_add); });
}

void Tiles::write_sums(ArrayRef<Val> sums, int64_t width, const Range& rows, Sink sink) const {
  const int64_t lanes = sum_lanes(width);
  const int64_t vectors = sum_vectors(width);
  for (int64_t i = 0; i < own_rows(); ++i)
    for (int64_t v = 0; v < vectors; ++v)
      kernel_.code.when(is_below(row(i), rows.count) & is_below(column(v), width / lanes), [&] {
        sink(rows.first + row(i), (column(v) * lanes).along_lanes(lanes), sums[(i * vectors) + v], {lanes});
      });
}

void Tiles::once_per_row(const Range& rows, function_ref<void(int64_t, const Index&)> body) const {
  for (int64_t i = 0; i < own_rows(); ++i)
    kernel_.code.when(is_below(row(i), rows.count) & is_below(across_, 1),
                      [&] { body(i, rows.first + row(i)); });
}

} // namespace fhc::cuda
