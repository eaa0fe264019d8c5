#include "codegen/cpu/matmul/quantized_gemm.h"

#include "codegen/common/contractions.h"
#include "codegen/common/numerics.h"
#include "compiler/analysis/operands.h"

namespace fhc::cpu {
namespace {

/// An expanded chunk takes about half of the first-level cache.
constexpr int64_t chunk_bytes = 18 << 10;
constexpr RowTiles quantized_tiles{QuantizedActivations::tile_rows, 2};

/// Gives how many bytes ahead of a unit a single row prefetches. The processor follows one stream in each
/// page, and memory is fastest with four. So while a group of units is read in order, the four quarters of
/// the next group are fetched in turns, each about a page long.
Index stream_lead(Kernel& kernel, const BlockReader& weights, const Index& units_before) {
  // On Zen 3 and Zen 5, one stream with a lead of so many vectors is the fastest.
  constexpr int64_t short_lead = 40;
  if (kernel.target.vector_bytes < 64 || kernel.target.is_tuned_for_zen())
    return short_lead * std::max<int64_t>(kernel.target.vector_bytes, 32);
  constexpr int64_t streams = 4;
  const auto quarter =
      static_cast<int64_t>(std::bit_floor<uint64_t>(std::max<int64_t>(4800 / weights.unit_bytes(), 1)));
  const Val own = kernel.indices.value(units_before) & ((streams * quarter) - 1);
  const Val fetched = ((own & (streams - 1)) * quarter) + (own >> 2);
  return kernel.indices.of((fetched - own + (streams * quarter)) * weights.unit_bytes());
}

} // namespace

BlockReader reader_of(Kernel& kernel, ContractOp op) {
  const OperandStorage right = right_storage_of(op);
  return {kernel.indices, right.quantized, kernel.argument(right.buffer)};
}

void prefetch_stream(Kernel& kernel, const BlockReader& weights, int64_t units, const Index& column,
                     const Index& unit) {
  const Index ahead = weights.position(column, unit) +
                      stream_lead(kernel, weights, (column / weights.panel_width * units) + unit);
  for (int64_t at = 0; at < weights.unit_bytes(); at += cache_line_bytes)
    weights.panels.prefetch(ahead + at, Buffer::Cache::nearest);
}

QuantizedGemm::QuantizedGemm(Kernel& kernel, ContractOp op, Dim row_count, const QuantizedActivations& left)
    : kernel_(kernel), indices_(kernel.indices), op_(op), left_(left), row_count_(std::move(row_count)),
      right_(reader_of(kernel, op)), plan_(right_.format, kernel.target.dots),
      dots_(kernel.target, plan_.dots), lanes_(kernel.target.lanes()), vectors_(kernel.target.tile_vectors),
      panels_(shape_of(right_storage_of(op).buffer)[0].value()),
      code_slots_(dots_.parts() * Interleaving::unit_steps),
      term_slots_(std::ssize(plan_.runs) + llvm::count_if(plan_.runs, std::mem_fn(&Run::adds_offset))) {
  if (row_count_ == 1) return;
  const int64_t unit_words = (code_slots_ + term_slots_) * tile_columns();
  const int64_t chunks = llvm::divideCeilSigned(left_.units * unit_words * 4, chunk_bytes);
  chunk_units_ = llvm::divideCeilSigned(left_.units, chunks);
  expanded_ = kernel.scratch(DType::i32, chunk_units_ * unit_words);
}

BlockReader::Place QuantizedGemm::place(const Index& column, const Index& unit) const {
  return {kept_in_panels(column, panels_, right_.panel_width, tile_columns()).along_lanes(lanes_),
          unit,
          {lanes_}};
}

Val QuantizedGemm::read_codes(const BlockReader::Place& place, int64_t part) const {
  Val levels = right_.levels(place, indices_.of(Dim(part / dots_.parts())));
  if (!plan_.table.empty()) levels = dots_.look_up(levels, plan_.table);
  if (plan_.flipped != 0) levels = levels ^ in_each_byte(plan_.flipped);
  return dots_.part_of(levels, part % dots_.parts());
}

Val QuantizedGemm::read_term(const BlockReader::Place& place, size_t term) const {
  if (term < plan_.runs.size()) return right_.scale(place, plan_.runs[term].group);
  const size_t group = term - plan_.runs.size();
  if (plan_.excess == 0) return right_.offset(place, group);
  const Val excess = right_.scale(place, group) * plan_.excess;
  return right_.format.offset.exists() ? excess + right_.offset(place, group) : excess;
}

SmallVector<Vals> QuantizedGemm::sum_run(ArrayRef<Index> records, const Factors& factors,
                                         const Run& run) const {
  // Steps that share a point of a grid are read together. LLVM then merges their gathers, which it would not
  // do across a dot product.
  const fh::Grid& grid = right_.format.grid;
  const int64_t together =
      grid.exists() && !factors.are_expanded ? grid.run / Interleaving::step_values * dots_.parts() : 1;
  const int64_t first = run.steps.first * dots_.parts();
  const int64_t end = first + (run.steps.count * dots_.parts());
  SmallVector<Vals> sums(records.size());
  SmallVector<Vals> read;
  for (int64_t part = first; part < end; ++part) {
    for (int64_t next = first + std::ssize(read); next < std::min(end, (part / together + 1) * together);
         ++next)
      read.push_back(
          llvm::map_to_vector(llvm::seq(factors.vectors), [&](int64_t v) { return factors.codes(next, v); }));
    const Vals& codes = read[part - first];
    for (const auto [record, of_row] : llvm::zip(records, sums)) {
      if (part == first) of_row.assign(factors.vectors, left_.start(record, plan_.dots, run));
      const Val activations = as_factor(left_.codes(record, plan_.dots, part), lanes_);
      for (int64_t v = 0; v < factors.vectors; ++v) of_row[v] = dots_.add(of_row[v], codes[v], activations);
    }
  }
  return sums;
}

void QuantizedGemm::multiply_unit(ArrayRef<Index> records, const Factors& factors,
                                  Accumulate accumulate) const {
  for (const auto [number, run] : llvm::enumerate(plan_.runs)) {
    const SmallVector<Vals> sums = sum_run(records, factors, run);
    const auto terms = [&](size_t term) {
      return llvm::map_to_vector(llvm::seq(factors.vectors),
                                 [&](int64_t v) { return factors.term(term, v); });
    };
    for (const auto [row, record] : llvm::enumerate(records)) {
      const Vals scales = terms(number);
      Vals products;
      for (const auto [sum, scale] : llvm::zip(sums[row], scales))
        products.push_back(convert(dots_.total(sum), DType::i32, DType::f32) * scale);
      SmallVector<Addend, 2> addends = {{products, left_.scale(record)}};
      if (run.adds_offset)
        addends.push_back({terms(plan_.runs.size() + run.group), left_.sum(record, plan_.groups[run.group])});
      accumulate(row, addends);
    }
  }
}

Vals QuantizedGemm::added(Vals sums, ArrayRef<Addend> addends) {
  for (const auto& [vectors, factor] : addends)
    for (const auto [sum, vector] : llvm::zip(sums, vectors)) sum = mul_add(vector, factor, sum);
  return sums;
}

void QuantizedGemm::emit(Block block, const ScratchMatrix& product) {
  block.first_column =
      block.first_column + (matrix_number(kernel_, op_, block.batch) * shape_of(op_).back().value());
  if (row_count_ == 1) return emit_gemv(block, product);
  const Val zeros = kernel_.code.constant(Builder::vector_of(kernel_.code.ops.getF32Type(), lanes_), 0);
  indices_.for_each(quantized_tiles.padded(block.rows) * product.row_stride, lanes_,
                    [&](const Index& i) { product.buffer.store_vector(i, zeros); });
  indices_.for_each(block.columns, tile_columns(), [&](const Index& column) {
    indices_.for_each(left_.units, chunk_units_,
                      [&](const Index& first_unit) { multiply_chunk(block, column, first_unit, product); });
  });
}

Index QuantizedGemm::codes_at(const Index& unit, int64_t part, int64_t vector) const {
  const Index slot = (unit * (code_slots_ + term_slots_)) + part;
  return (slot * tile_columns()) + (vector * lanes_);
}

Index QuantizedGemm::term_at(const Index& unit, size_t term, int64_t vector) const {
  return codes_at(unit, code_slots_ + static_cast<int64_t>(term), vector);
}

void QuantizedGemm::expand(const Index& column, const Index& first_unit, const Index& units) const {
  indices_.for_each(units, [&](const Index& unit) {
    indices_.for_each(tile_columns(), lanes_, [&](const Index& lane) {
      const BlockReader::Place from = place(column + lane, first_unit + unit);
      for (int64_t part = 0; part < code_slots_; ++part)
        expanded_.store_vector(codes_at(unit, part, 0) + lane, read_codes(from, part));
      for (int64_t term = 0; term < term_slots_; ++term)
        expanded_.from(0, DType::f32).store_vector(term_at(unit, term, 0) + lane, read_term(from, term));
    });
  });
}

void QuantizedGemm::multiply_unexpanded(ArrayRef<Index> records, const Index& column, const Index& unit,
                                        int64_t vectors, Accumulate accumulate) const {
  const auto codes = [&](int64_t part, int64_t v) {
    return read_codes(place(column + (v * lanes_), unit), part);
  };
  const auto term = [&](size_t number, int64_t v) {
    return read_term(place(column + (v * lanes_), unit), number);
  };
  multiply_unit(records, {vectors, codes, term, false}, accumulate);
}

void QuantizedGemm::multiply_expanded(ArrayRef<Index> records, const Index& unit,
                                      Accumulate accumulate) const {
  const auto codes = [&](int64_t part, int64_t v) {
    return expanded_.load_vector(codes_at(unit, part, v), lanes_);
  };
  const auto term = [&](size_t number, int64_t v) {
    return expanded_.from(0, DType::f32).load_vector(term_at(unit, number, v), lanes_);
  };
  multiply_unit(records, {vectors_, codes, term, true}, accumulate);
}

SmallVector<Index> QuantizedGemm::after_unit(const Index& column, const Index& unit) const {
  SmallVector<Index> positions;
  for (int64_t at = 0; at < tile_columns(); at += right_.panel_width) {
    Index panel = column + at;
    // Of two panels side by side, each is followed by the one after next.
    if (tile_columns() > right_.panel_width) panel = panel + ((unit + 1) / left_.units * right_.panel_width);
    positions.push_back(right_.position(panel, unit) + right_.unit_bytes());
  }
  return positions;
}

SmallVector<Index> QuantizedGemm::records_of(const Index& tile, int64_t rows, const Index& unit) const {
  Index first = left_.record(tile, 0, unit);
  // For AArch64, LLVM would give each word of a record a pointer of its own, and spill those.
  if (kernel_.target.is_arm()) first = indices_.of(opaque(indices_.value(first)));
  SmallVector<Index> records;
  for (int64_t row = 0; row < rows; ++row) records.push_back(first + left_.record(0, row, 0));
  return records;
}

void QuantizedGemm::multiply_chunk(const Block& block, const Index& column, const Index& first_unit,
                                   const ScratchMatrix& product) const {
  const Index units =
      left_.units % chunk_units_ == 0 ? chunk_units_ : min(left_.units - first_unit, chunk_units_);
  constexpr int64_t full_rows = quantized_tiles.full_rows;
  const Index padded_rows = quantized_tiles.padded(block.rows);
  const Index full_tiles = row_count_.max() < full_rows - 1 ? 0 : padded_rows / full_rows;

  // The next chunk follows this one in memory, and arrives while it is multiplied, an equal share with each
  // tile.
  const Index tiles = ceil_div(padded_rows, full_rows);
  const Index lines = (tiles + llvm::divideCeilSigned(right_.unit_bytes(), cache_line_bytes) - 1) / tiles;
  const SmallVector<Index> upcoming = after_unit(block.first_column + column, first_unit + units - 1);

  const auto multiply_tile = [&](int64_t rows, const Index& tile) {
    const Microkernel whole{rows, vectors_, lanes_};
    const Microkernel line{1, vectors_, lanes_};
    const Index corner = (tile * full_rows * product.row_stride) + column;
    // With 16 registers the integer sums of a full tile leave no room, so the float ones stay in the cache.
    // The same holds for NEON, whose activations take registers too.
    const bool holds_sums = !kernel_.target.is_arm() && 2 * rows * vectors_ <= kernel_.target.accumulators();
    const Vals first = holds_sums ? whole.load(product.buffer, corner, product.row_stride) : Vals();
    const Vals last = indices_.fold(units, 1, first, [&](const Index& unit, Vals sums) {
      indices_.for_each(lines, [&](const Index& number) {
        for (const Index& next : upcoming)
          right_.panels.prefetch(next + (((((tile * units) + unit) * lines) + number) * cache_line_bytes),
                                 Buffer::Cache::second);
      });
      const SmallVector<Index> records = records_of(tile, rows, first_unit + unit);
      const auto accumulate = [&](size_t row, ArrayRef<Addend> addends) {
        const Index at = corner + (product.row_stride * static_cast<int64_t>(row));
        if (!holds_sums)
          return line.store(added(line.load(product.buffer, at, 0), addends), product.buffer, at, 0);
        auto* const own = sums.begin() + (row * vectors_);
        llvm::copy(added(Vals(own, own + vectors_), addends), own);
      };
      if (rows == full_rows)
        multiply_expanded(records, unit, accumulate);
      else
        multiply_unexpanded(records, block.first_column + column, first_unit + unit, vectors_, accumulate);
      return sums;
    });
    if (holds_sums) whole.store(last, product.buffer, corner, product.row_stride);
  };
  indices_.for_each(min(full_tiles, 1),
                    [&](const Index&) { expand(block.first_column + column, first_unit, units); });
  indices_.for_each(full_tiles, [&](const Index& tile) { multiply_tile(full_rows, tile); });
  const Val rest = indices_.value(padded_rows - (full_tiles * full_rows));
  for (int64_t rows = quantized_tiles.short_rows; rows < std::min(full_rows, row_count_.max() + 2); rows += 2)
    kernel_.code.when(eq(rest, rows), [&] { multiply_tile(rows, full_tiles); });
}

// One row meets each weight once, so all that counts is how fast the weights stream in.
void QuantizedGemm::emit_gemv(const Block& block, const ScratchMatrix& product) const {
  const Microkernel tile{1, right_.panel_width / lanes_, lanes_};
  indices_.for_each(block.columns, right_.panel_width, [&](const Index& within) {
    const Index column = block.first_column + within;
    const Vals sums = indices_.fold(
        left_.units, 1, tile.zeros(kernel_.code, DType::f32), [&](const Index& unit, Vals so_far) {
          prefetch_stream(kernel_, right_, left_.units, column, unit);
          multiply_unexpanded({left_.record(0, 0, unit)}, column, unit, tile.vectors,
                              [&](size_t, ArrayRef<Addend> addends) { so_far = added(so_far, addends); });
          return so_far;
        });
    tile.store(sums, product.buffer, within, product.row_stride);
  });
}

} // namespace fhc::cpu
