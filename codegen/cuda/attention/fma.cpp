// The two products of tiled attention on CUDA cores. They serve f32 and f64, and heads of any width.
#include "codegen/common/attention.h"
#include "codegen/common/sums.h"
#include "codegen/cuda/attention/tiles.h"

namespace fhc::cuda {
namespace {

/// A row takes an odd number of vectors, so that adjacent rows begin in different banks.
int64_t stride_of(int64_t width) { return round_up(width, vector_lanes) | vector_lanes; }

class FmaTiles final : public Tiles {
public:
  FmaTiles(Kernel& kernel, DType dtype, const TileShape& shape)
      : Tiles(kernel, dtype, shape), down_(kernel.thread / shape.threads_across) {}

  Index row(int64_t own) const override { return down_ + (own * shape.threads_down); }
  Index column(int64_t own) const override { return across_ + (own * shape.threads_across); }

  SharedTile for_columns(const ColumnOperand& operand) const override {
    SharedTile tile = allocate(shape.columns, operand.width);
    if (operand.is_summed) tile.poison = kernel_.shared(DType::i32, kernel_.warps());
    return tile;
  }

  SharedTile hold(const Range& rows, const SharedTile& columns, const Source& source) const override {
    const SharedTile tile = allocate(shape.rows, columns.width);
    load_tile(tile, rows, source);
    return tile;
  }

  Vals fold_columns(const Range& columns, ArrayRef<Stream> streams, const Vals& carried,
                    Step body) const override {
    return indices_.fold(columns.count, shape.columns, carried, [&](const Index& offset, const Vals& so_far) {
      const Range range{columns.first + offset, min(columns.count - offset, shape.columns)};
      for (const Stream& stream : streams) load_tile(stream.tile, range, stream.source);
      kernel_.barrier();
      const Vals next = body(range, so_far);
      kernel_.barrier();
      return next;
    });
  }

  Fragment dots(const SharedTile& rows, const SharedTile& columns) const override {
    const Fragment zeros(own_rows(), Vals(own_columns(), zero()));
    const auto add_vector = [&](const Index& along, Vals so_far) {
      Vals right;
      for (int64_t j = 0; j < own_columns(); ++j)
        right.push_back(columns.buffer.load_vector(place(columns, column(j), along), vector_lanes));
      for (int64_t i = 0; i < own_rows(); ++i) {
        const Val left = rows.buffer.load_vector(place(rows, row(i), along), vector_lanes);
        for (int64_t j = 0; j < own_columns(); ++j) {
          Val& sum = so_far[(i * own_columns()) + j];
          for (int64_t k = 0; k < vector_lanes; ++k)
            sum = mul_add(lane_of(left, k), lane_of(right[j], k), sum);
        }
      }
      return so_far;
    };
    return shaped_like(zeros, indices_.fold(rows.width, vector_lanes, flattened(zeros), add_vector));
  }

  Vals zero_sums(const SharedTile& columns) const override {
    const int64_t lanes = lanes_for(columns.width);
    return Vals(own_rows() * llvm::divideCeil(columns.width / lanes, shape.threads_across),
                zero().spread(lanes));
  }

  Vals add_weighted(const Vals& sums, const Fragment& weights, const SharedTile& columns,
                    const Index& count) const override {
    const SharedTile all = allocate(shape.rows, shape.columns);
    for (int64_t i = 0; i < own_rows(); ++i)
      for (int64_t j = 0; j < own_columns(); ++j)
        all.buffer.store(place(all, row(i), column(j)), weights[i][j]);
    kernel_.barrier();

    const int64_t lanes = sums[0].lanes();
    const int64_t vectors = std::ssize(sums) / own_rows();
    const auto along = [&](int64_t v) {
      const bool all_exist = (v + 1) * shape.threads_across * lanes <= columns.width;
      return (all_exist ? column(v) : min(column(v), (columns.width / lanes) - 1)) * lanes;
    };
    const Vals start = shape.sums_in_blocks ? zero_sums(columns) : sums;
    const auto multiply = [&](int64_t step, function_ref<Val(Val, Val, Val)> accumulate) {
      return indices_.fold(count, step, start, [&](const Index& first, Vals so_far) {
        Vals left;
        for (int64_t i = 0; i < own_rows(); ++i)
          left.push_back(all.buffer.load_vector(place(all, row(i), first), step));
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
    Vals result = kernel_.code.branch(
        is_poisoned(columns), [&] { return multiply(1, add_if_weighted); },
        [&] { return multiply(vector_lanes, mul_add); });
    if (shape.sums_in_blocks)
      for (const auto [total, earlier] : llvm::zip_equal(result, sums)) total = earlier + total;
    return result;
  }

private:
  /// A thread starts this many loads before it waits for the first.
  static constexpr int64_t loads_in_flight = 4;

  static Index place(const SharedTile& tile, const Index& row, const Index& along) {
    return (row * stride_of(tile.width)) + along;
  }

  SharedTile allocate(int64_t rows, int64_t width) const {
    return {kernel_.shared(dtype_, rows * stride_of(width)), rows, width};
  }

  void load_tile(const SharedTile& tile, const Range& range, const Source& source) const {
    const int64_t lanes = lanes_along(tile.width);
    const int64_t per_row = round_up(tile.width, vector_lanes) / lanes;
    const int64_t items = tile.rows * per_row;
    const int64_t iterations = llvm::divideCeilSigned(items, kernel_.threads);
    int64_t together = loads_in_flight;
    while (iterations % together != 0) --together;

    const auto load = [&](const Index& item) {
      const Run run{item % per_row * lanes, (per_row - 1) * lanes, lanes};
      return read_run(kernel_, run, tile.width, std::bind_front(source, range.at(item / per_row)));
    };
    const auto load_some = [&](const Index& iteration, Vals poison) {
      SmallVector<std::pair<Index, Val>> loaded;
      for (int64_t i = 0; i < together; ++i) {
        const Index item = kernel_.thread + ((iteration + i) * kernel_.threads);
        loaded.emplace_back(item, load(item));
      }
      for (const auto& [item, value] : loaded) {
        const auto store = [&] {
          tile.buffer.store_vector(place(tile, item / per_row, item % per_row * lanes), value);
        };
        items % kernel_.threads == 0 ? store() : kernel_.code.when(is_below(item, items), store);
        for (const Val element : lanes_in(value)) poison[0] = mul_add(element, 0, poison[0]);
      }
      return poison;
    };
    note_poison(tile, ne(indices_.fold(iterations, together, {zero()}, load_some)[0], 0));
  }

  Index down_;
};

} // namespace

TileShape fma_tile_shape(const TileNeeds& needs) {
  constexpr int64_t least_rows = 4;
  constexpr int64_t least_columns = 8;
  constexpr int64_t most_sum_bytes = 32 << 10;
  constexpr int64_t room = Target::portable_shared_bytes - 1024; // The rest is for flags and alignment.
  const auto covering = [](int64_t count, int64_t least) {
    return static_cast<int64_t>(llvm::bit_ceil<uint64_t>(std::clamp<int64_t>(count, least, 64)));
  };
  int64_t rows = covering(needs.most_rows, least_rows);
  int64_t columns = covering(needs.most_columns, least_columns);
  const auto bytes = [&](auto elements_for) {
    return llvm::sum_of(llvm::map_range(needs.streams, elements_for)) * byte_width(needs.dtype);
  };
  const auto sums = [&](const ColumnOperand& stream) { return stream.is_summed ? rows * stream.width : 0; };
  const auto in_shared = [&](const ColumnOperand& stream) {
    return ((columns + (stream.is_dotted ? rows : 0)) * stride_of(stream.width)) +
           (stream.is_summed ? rows * stride_of(columns) : 0);
  };
  while (rows > 16 && bytes(sums) > most_sum_bytes) rows /= 2;
  while ((rows > least_rows || columns > least_columns) && bytes(in_shared) > room)
    (columns >= rows && columns > least_columns ? columns : rows) /= 2;
  const int64_t threads_down = std::min<int64_t>(rows, 16);
  return {.rows = rows,
          .columns = columns,
          .threads_down = threads_down,
          .threads_across = std::min({columns, warp_size, 256 / threads_down}),
          .sums_in_blocks = needs.most_columns > max_plain_terms};
}

std::unique_ptr<Tiles> fma_tiles(Kernel& kernel, DType dtype, const TileShape& shape) {
  return std::make_unique<FmaTiles>(kernel, dtype, shape);
}

} // namespace fhc::cuda
