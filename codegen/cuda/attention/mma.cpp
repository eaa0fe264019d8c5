// The two products of tiled attention on tensor cores, as in FlashAttention-2. A warp has 16 rows, and its
// scores stay in registers: two adjacent 16 x 8 accumulators of Q K^T, once rounded, are the first operand of
// an `mma` of P V.
//
// 16-bit keys and values are used exactly, and the queries and weights are split into terms of their type.
// f32 keys and values are rounded to tf32.
#include "codegen/cuda/attention/lines.h"
#include "codegen/cuda/gemm/warp_tile.h"

namespace fhc::cuda {
namespace {

constexpr int64_t warps_in_block = 4;

int64_t terms_for(DType dtype, bool may_round) { return may_round ? 1 : exact_terms(dtype); }

class MmaTiles final : public Tiles {
public:
  MmaTiles(Kernel& kernel, const TileShape& shape)
      : Tiles(kernel, DType::f32, shape), g_(digit_of(kernel, kernel.lane, 4, 8)),
        first_row_(digit_of(kernel, kernel.warp, shape.warps_across, shape.rows / tile_side) * tile_side),
        first_column_(warp_across_ * (shape.columns / shape.warps_across)) {
    kernel.resident_blocks = 2; // With two blocks, a thread can still have all 255 registers.
  }

  Index row(int64_t own) const override { return first_row_ + g_ + (own * 8); }
  Index column(int64_t own) const override {
    return first_column_ + (own / 2 * 8) + (across_ * 2) + (own % 2);
  }

  SharedTile for_columns(const ColumnOperand& operand) const override {
    const DType dtype = operand.kept_as;
    SharedTile tile{kernel_.shared(dtype, shape.columns * SharedLines::stride(dtype, operand.width)),
                    shape.columns, operand.width};
    if (operand.is_summed) tile.poison = kernel_.shared(DType::i32, kernel_.warps());
    return tile;
  }

  /// Each thread keeps its own fragments in shared memory, ordered by step and then by term.
  SharedTile hold(const Range& rows, const SharedTile& columns, const Source& source) const override {
    const DType dtype = columns.buffer.dtype();
    const int64_t vectors = SharedLines::vectors_in_line(dtype, columns.width);
    const int64_t terms = terms_for(dtype, shape.may_round);
    const int64_t count = per_word(dtype);
    SharedTile tile{kernel_.shared(DType::i32, vectors * 2 * terms * kernel_.threads), shape.rows,
                    columns.width};
    SmallVector<Fragment, 2> words;
    for (int64_t i = 0; i < own_rows(); ++i) {
      Vals values;
      for (int64_t vector = 0; vector < vectors; ++vector) {
        const Run run{(across_ + (4 * vector)) * count, (3 + (4 * vector)) * count, count};
        values.append(lanes_in(read_run(kernel_, run, tile.width, std::bind_front(source, rows.at(row(i))))));
      }
      if (dtype == DType::f16) tile.units.push_back(fit_to_half(kernel_, values, 1, shape.threads_across));
      words.push_back(split_into_terms(dtype, values, terms));
    }
    for (int64_t step = 0; step < vectors / 2; ++step)
      for (int64_t term = 0; term < terms; ++term)
        tile.buffer.store_vector(own_slot((step * terms) + term),
                                 vector_from(left_fragment(words[0][term], words[1][term], step)));
    return tile;
  }

  /// The next tile is prefetched into registers while this one is multiplied. The first iteration only loads.
  Vals fold_columns(const Range& columns, ArrayRef<Stream> streams, const Vals& carried,
                    Step body) const override {
    Builder& code = kernel_.code;
    const Val iterations = indices_.value(ceil_div(columns.count, shape.columns));
    return code.loop(-min(iterations, 1), iterations, 1, carried, [&](Val iteration, const Vals& so_far) {
      const Index ahead = columns.first + (indices_.of(iteration + 1) * shape.columns);
      Fragment fetched;
      for (const Stream& stream : streams)
        fetched.push_back(SharedLines(kernel_, stream.tile).fetch(stream.source, ahead, columns.last()));
      const auto multiply = [&] {
        const Index offset = indices_.of(iteration) * shape.columns;
        const Vals next = body({columns.first + offset, min(columns.count - offset, shape.columns)}, so_far);
        kernel_.barrier();
        return next;
      };
      const Vals next = code.branch(iteration >= 0, multiply, [&] { return so_far; });
      code.when(iteration + 1 < iterations, [&] {
        for (const auto [stream, vectors] : llvm::zip_equal(streams, fetched))
          note_poison(stream.tile, SharedLines(kernel_, stream.tile).deposit(vectors));
        kernel_.barrier();
      });
      return next;
    });
  }

  Fragment dots(const SharedTile& rows, const SharedTile& columns) const override {
    const DType dtype = columns.buffer.dtype();
    const int64_t terms = terms_for(dtype, shape.may_round);
    Fragment sums(own_columns() / 2, Vals(4, zero()));
    for (int64_t step = 0; step < SharedLines::vectors_in_line(dtype, columns.width) / 2; ++step) {
      Fragment left;
      for (int64_t term = 0; term < terms; ++term)
        left.push_back(lanes_in(rows.buffer.load_vector(own_slot((step * terms) + term), 4)));
      for (int64_t j = 0; j < std::ssize(sums); j += 2)
        multiply_pair(dtype, left, SharedLines(kernel_, columns).for_dots(first_column_ + (j * 8), step),
                      &sums[j]);
    }
    Fragment result(own_rows());
    for (const Vals& tile : sums)
      for (const auto [e, sum] : llvm::enumerate(tile))
        result[e / 2].push_back(rows.units.empty() ? sum : sum * rows.units[e / 2]);
    return result;
  }

  Vals zero_sums(const SharedTile& columns) const override {
    const int64_t lanes = columns.buffer.dtype() == DType::f32 ? 4 : 2;
    return Vals(own_rows() * round_up(columns.width, tile_side) / shape.threads_across / lanes,
                zero().spread(lanes));
  }

  Vals add_weighted(const Vals& sums, const Fragment& weights, const SharedTile& columns,
                    const Index& /*count*/) const override {
    const DType dtype = columns.buffer.dtype();
    const int64_t terms = terms_for(dtype, shape.may_round);
    const double unit = dtype == DType::f16 && terms > 1 ? std::ldexp(1.0, -half_top) : 1;
    SmallVector<Fragment, 2> words;
    for (const Vals& row : weights)
      words.push_back(
          split_into_terms(dtype, llvm::map_to_vector(row, [&](Val x) { return x / unit; }), terms));
    SmallVector<Fragment, 2> left(words[0][0].size() / 2);
    for (const auto [step, of_step] : llvm::enumerate(left))
      for (int64_t term = 0; term < terms; ++term)
        of_step.push_back(left_fragment(words[0][term], words[1][term], step));
    const Fragment lanes = llvm::map_to_vector<4>(sums, lanes_in);
    const Vals clean = kernel_.code.branch(
        is_poisoned(columns), [&] { return settle_poison(flattened(lanes), left, columns); },
        [&] { return flattened(lanes); });
    return llvm::map_to_vector(shaped_like(lanes, add_products(clean, left, unit, columns)), vector_from);
  }

private:
  Index own_slot(int64_t number) const { return (kernel_.thread + (number * kernel_.threads)) * 4; }

  static void multiply_pair(DType dtype, const Fragment& terms, ArrayRef<Val> right, Vals* sums) {
    for (const Vals& left : llvm::reverse(terms))
      for (const size_t n : {0, 1}) sums[n] = multiply_fragments(dtype, left, right.slice(2 * n, 2), sums[n]);
  }

  /// Tensor cores truncate as they add. So unless tf32 is allowed they sum only one tile, and CUDA cores add
  /// that to the running sums.
  Vals add_products(Vals sums, ArrayRef<Fragment> left, double unit, const SharedTile& columns) const {
    const DType dtype = columns.buffer.dtype();
    const SharedLines lines(kernel_, columns);
    const bool is_apart = !shape.may_round;
    for (int64_t channel = 0; channel < columns.width; channel += tile_side) {
      const auto sum = [&](int64_t i) -> Val& {
        return sums[(i % 4 / 2 * std::ssize(sums) / 2) + (channel / 4) + lines.sum_number(i / 4, i % 4)];
      };
      Fragment parts(2);
      for (int64_t i = 0; i < 8; ++i) parts[i / 4].push_back(is_apart ? zero() : sum(i));
      for (int64_t step = 0; step < std::ssize(left); ++step)
        multiply_pair(dtype, left[step], lines.for_sums(first_column_, step, channel), parts.data());
      for (int64_t i = 0; i < 8; ++i)
        sum(i) = is_apart ? mul_add(parts[i / 4][i % 4], unit, sum(i)) : parts[i / 4][i % 4];
    }
    return sums;
  }

  /// Sets to NaN the sums that an infinite or NaN element reaches, and then makes such elements finite. This
  /// is rare, so the code is short rather than quick.
  Vals settle_poison(Vals sums, ArrayRef<Fragment> left, const SharedTile& columns) const {
    const DType dtype = columns.buffer.dtype();
    const SharedLines lines(kernel_, columns);
    Builder& code = kernel_.code;
    // Each of the thread's two rows has a word, with one bit for each sum.
    const Vals reached =
        indices_.fold(columns.width, tile_side, Vals(2, code.i64(0)), [&](const Index& channel, Vals bits) {
          Fragment seen(2, Vals(4, zero()));
          for (int64_t step = 0; step < std::ssize(left); ++step) {
            Vals right = lines.for_sums(first_column_, step, channel);
            multiply_pair(dtype, {left[step][0]}, take_poison(dtype, right), seen.data());
          }
          for (int64_t i = 0; i < 8; ++i) {
            const Val bit = code.i64(1) << indices_.value((channel / 4) + lines.sum_number(i / 4, i % 4));
            bits[i % 4 / 2] = bits[i % 4 / 2] | select(ne(seen[i / 4][i % 4], 0), bit, 0);
          }
          return bits;
        });
    const size_t per_row = sums.size() / 2;
    for (const auto [i, sum] : llvm::enumerate(sums))
      sum = poisoned_by((reached[i / per_row] >> (i % per_row)) & 1, sum);
    lines.make_finite();
    return sums;
  }

  Index g_;
  Index first_row_; ///< The warp's tile begins at this row and column.
  Index first_column_;
};

bool has_room_for(const TileShape& shape, const TileNeeds& needs) {
  // The other registers hold fragments and addresses, which take twice as many if the streams differ in type.
  const int64_t most_registers = needs.streams.front().kept_as == needs.streams.back().kept_as ? 176 : 108;
  const int64_t own_scores = shape.columns / shape.warps_across / 2;
  const auto dotted =
      llvm::count_if(needs.streams, [](const ColumnOperand& stream) { return stream.is_dotted; });
  // The backward pass holds two products, and the statistics of each query.
  int64_t registers =
      own_scores * (dotted == 1 ? terms_for(needs.streams.back().kept_as, needs.may_round) : 4);
  int64_t words = 16; // This counts the words of shared memory for each thread.
  for (const ColumnOperand& stream : needs.streams) {
    const int64_t vectors = SharedLines::vectors_in_line(stream.kept_as, stream.width);
    const int64_t sums = stream.is_summed ? round_up(stream.width, tile_side) / 2 : 0;
    if (sums > 2 * 64) return false; // `settle_poison` has a word for each row.
    const int64_t fetched = stream.comes_as_kept ? vectors * 4 : round_up(stream.width, tile_side);
    registers += sums + (shape.columns * fetched / shape.threads());
    words += (shape.columns * (vectors + 1) * 4 / shape.threads()) + (shape.warps_across > 1 ? sums : 0);
    if (stream.is_dotted) words += vectors * 2 * terms_for(stream.kept_as, needs.may_round);
  }
  return registers <= most_registers && words * 4 * shape.threads() <= Target::portable_shared_bytes;
}

} // namespace

std::optional<TileShape> mma_tile_shape(const TileNeeds& needs) {
  // With few rows, the warps divide the columns among themselves instead.
  int64_t down = warps_in_block;
  const auto tasks = [&] {
    return needs.most_groups * llvm::divideCeilSigned(needs.most_rows, down * tile_side);
  };
  while (down > 1 && (tasks() < tasks_to_fill_gpu || needs.most_rows <= down / 2 * tile_side)) down /= 2;
  for (; down <= warps_in_block; down *= 2) {
    const int64_t across = warps_in_block / down;
    for (int64_t columns = 64 * across; columns >= tile_side * across; columns /= 2) {
      const TileShape shape{down * tile_side, columns, down * 8, 4, across, true, needs.may_round};
      const bool is_filled = columns == tile_side * across || needs.most_columns > columns / 2;
      if (is_filled && has_room_for(shape, needs)) return shape;
    }
  }
  return std::nullopt;
}

std::unique_ptr<Tiles> mma_tiles(Kernel& kernel, const TileShape& shape) {
  return std::make_unique<MmaTiles>(kernel, shape);
}

} // namespace fhc::cuda
