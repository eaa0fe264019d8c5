#include "codegen/cpu/matmul/integer_gemm.h"

#include "codegen/common/numerics.h"
#include "compiler/analysis/operands.h"

namespace fhc::cpu {
namespace {

/// All formats of whole bytes take the same instructions.
Dots dots_of(Kernel& kernel) {
  return Runs(right_storage_of(*kernel.op.getOps<ContractOp>().begin()).format(), kernel.target.dots).dots;
}

} // namespace

ScaledRows::ScaledRows(Kernel& kernel, int64_t capacity, int64_t depth)
    : dots(kernel.target, dots_of(kernel)), units(llvm::divideCeilSigned(depth, Format::unit)),
      unit_words(dots.parts() * Interleaving::unit_steps), kernel_(kernel), depth_(depth),
      row_words_(stride_for(units * unit_words, DType::i32)),
      words_(kernel.scratch(DType::i32, capacity * row_words_)),
      scales_(kernel.scratch(DType::f32, capacity)), sums_(kernel.scratch(DType::i32, capacity)) {}

void ScaledRows::pack(const Index& rows, QuantizedActivations::Read read) const {
  IndexBuilder& indices = kernel_.indices;
  Builder& code = kernel_.code;
  const int64_t lanes = kernel_.target.lanes();
  const int64_t padded = units * Format::unit;
  const Buffer values = kernel_.scratch(DType::f32, padded);
  const Val zeros = code.constant(Builder::vector_of(code.ops.getI32Type(), lanes), 0);
  for (int64_t i = round_up(depth_, lanes); i < padded; i += lanes)
    values.from(0, DType::i32).store_vector(i, zeros);

  indices.for_each(rows, [&](const Index& row) {
    const auto keep = [&](const Index& i, const Lanes& active, const Vals& largest) {
      Val value = read(row, i, active).spread(lanes);
      if (active.mask) value = select(active.mask, value, 0);
      values.store(i, value, {lanes});
      return Vals{max(largest[0], magnitude_bits(value))};
    };
    const Val largest = indices.fold_vectors(depth_, lanes, {zeros}, keep)[0];
    const ByteScale scale(fold_lanes(largest, [](Val a, Val b) { return max(a, b); }));
    const auto round = [&](const Index& number, const Vals& sum) {
      const Val codes = cast_to<mlir::arith::TruncIOp>(
          code.ops.getI16Type(), scale.codes(values.load_vector(number * lanes, lanes)));
      const Val words = dots.words_of(codes);
      words_.store_vector((row * row_words_) + (number * words.lanes()), words);
      return Vals{sum[0] + cast_to<mlir::arith::ExtSIOp>(code.ops.getI32Type(), codes)};
    };
    const Val sum = indices.fold(padded / lanes, 1, {zeros}, round)[0];
    scales_.store(row, scale.step);
    sums_.store(row, fold_lanes(sum, [](Val a, Val b) { return a + b; }));
  });
}

IntegerGemm::IntegerGemm(Kernel& kernel, ContractOp op, Dim row_count, const FloatTile& tile,
                         const ScaledRows& left)
    : kernel_(kernel), indices_(kernel.indices), left_(left), row_count_(std::move(row_count)), tile_(tile),
      right_(reader_of(kernel, op)), plan_(right_.format, kernel.target.dots), lanes_(kernel.target.lanes()),
      stored_columns_(shape_of(right_storage_of(op).buffer)[0].value() * right_.panel_width) {}

// A tile may reach past the last panel, and then reads the last vector again.
BlockReader::Place IntegerGemm::place(const Index& column, const Index& unit) const {
  const bool may_overrun = stored_columns_ % (tile_.vectors * lanes_) != 0;
  const Index kept = may_overrun ? min(column / lanes_, (stored_columns_ / lanes_) - 1) * lanes_ : column;
  return {kept.along_lanes(lanes_), unit, {lanes_}};
}

void IntegerGemm::multiply_tile(const Microkernel& tile, const Index& row, const Index& column,
                                const ScratchMatrix& into, function_ref<void(const Index&)> prefetch) const {
  const ByteDots& dots = left_.dots;
  const auto add_unit = [&](const Index& unit, Vals sums) {
    prefetch(unit);
    for (int64_t part = 0; part < left_.unit_words; ++part) {
      Vals codes;
      for (int64_t v = 0; v < tile.vectors; ++v) {
        const Val levels = right_.levels(place(column + (v * lanes_), unit), part / dots.parts());
        codes.push_back(dots.part_of(levels ^ in_each_byte(plan_.flipped), part % dots.parts()));
      }
      for (int64_t r = 0; r < tile.rows; ++r) {
        const Val activations = as_factor(left_.codes(row + r, unit, part), lanes_);
        for (int64_t v = 0; v < tile.vectors; ++v)
          sums[(r * tile.vectors) + v] = dots.add(sums[(r * tile.vectors) + v], codes[v], activations);
      }
    }
    return sums;
  };
  Vals sums = indices_.fold(left_.units, 1, tile.zeros(kernel_.code, DType::i32), add_unit);

  for (int64_t v = 0; v < tile.vectors; ++v) {
    const BlockReader::Place header = place(column + (v * lanes_), 0);
    const Val scale = right_.scale(header, 0);
    const Val offset = right_.format.offset.exists() ? right_.offset(header, 0) : Val();
    for (int64_t r = 0; r < tile.rows; ++r) {
      Val& sum = sums[(r * tile.vectors) + v];
      const Val of_row = left_.sum(row + r);
      sum = convert(sum - (of_row * plan_.runs[0].centre), DType::i32, DType::f32) * scale;
      if (offset) sum = mul_add(offset, convert(of_row, DType::i32, DType::f32), sum);
      sum = sum * left_.scale(row + r);
    }
  }
  tile.store(sums, into.buffer, row * into.row_stride, into.row_stride);
}

void IntegerGemm::emit(const Block& block, const ScratchMatrix& product) const {
  const auto from = [&](const Index& column) {
    return ScratchMatrix{product.buffer.from(column, DType::f32), product.row_stride};
  };
  if (row_count_ == 1)
    return indices_.for_each(block.columns, right_.panel_width, [&](const Index& within) {
      const Index column = block.first_column + within;
      multiply_tile({1, right_.panel_width / lanes_, lanes_}, 0, column, from(within),
                    [&](const Index& unit) { prefetch_stream(kernel_, right_, left_.units, column, unit); });
    });

  const RowTiles& heights = tile_.rows;
  const int64_t width = tile_.vectors * lanes_;
  const Index full_tiles = heights.full_count(block.rows);
  const Index tiles = full_tiles + heights.short_count(block.rows);
  // The next columns follow these in memory, and arrive meanwhile, an equal share with each tile.
  const Index lines = (tiles + llvm::divideCeilSigned(width * Format::unit, cache_line_bytes) - 1) / tiles;
  indices_.for_each(block.columns, width, [&](const Index& within) {
    const Index column = block.first_column + within;
    const Index upcoming = right_.position(column + std::max(width, right_.panel_width), 0);
    const auto multiply = [&](int64_t rows, const Index& number, const Index& first_row) {
      multiply_tile({rows, tile_.vectors, lanes_}, first_row, column, from(within), [&](const Index& unit) {
        indices_.for_each(lines, [&](const Index& line) {
          right_.panels.prefetch(upcoming +
                                     (((((number * left_.units) + unit) * lines) + line) * cache_line_bytes),
                                 Buffer::Cache::second);
        });
      });
    };
    indices_.for_each(full_tiles,
                      [&](const Index& i) { multiply(heights.full_rows, i, i * heights.full_rows); });
    indices_.for_each(tiles - full_tiles, [&](const Index& i) {
      multiply(heights.short_rows, full_tiles + i,
               (full_tiles * heights.full_rows) + (i * heights.short_rows));
    });
  });
}

} // namespace fhc::cpu
