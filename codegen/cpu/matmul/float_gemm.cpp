#include "codegen/cpu/matmul/float_gemm.h"

#include "codegen/common/contractions.h"
#include "codegen/common/numerics.h"
#include "codegen/common/sums.h"
#include "codegen/cpu/microkernels/matrix_copy.h"
#include "compiler/analysis/operands.h"
#include "compiler/ir/attributes.h"

namespace fhc::cpu {
namespace {

/// With this much of k, a block of packed rows fills at most half of the second-level cache.
constexpr int64_t max_chunk_depth = 1024;
constexpr int64_t page_bytes = 4096;

/// Gives the argument whose panels are the right operand but for widening, or null.
Value prepacked_panels(ContractOp op) {
  const OperandStorage right = right_storage_of(op);
  return right.layout == OperandLayout::panels && right.is_exact ? right.buffer : Value();
}

/// A small model's weights stay in the second-level cache, where prefetches would only take the loads' ports,
/// and where the latency of the multiply-adds shows.
bool weights_stay_in_cache(Operation* op) {
  constexpr int64_t usual_cache_bytes = 1 << 20;
  const mlir::IntegerAttr bytes = attrs::weight_bytes.of(op->getParentOfType<ModuleOp>());
  return bytes && bytes.getInt() <= usual_cache_bytes;
}

int64_t chunk_depth_of(const LeftRows& left, int64_t depth) {
  if (left.pack_chunk) return LeftRows::chunk_depth;
  if (left.run_length > 0) return depth;
  const int64_t chunks = llvm::divideCeilSigned(depth, max_chunk_depth);
  return chunks <= 1 ? std::max<int64_t>(depth, 1) : round_up(llvm::divideCeilSigned(depth, chunks), 16);
}

} // namespace

Index kept_in_panels(const Index& column, int64_t panels, int64_t panel_width, int64_t tile_columns) {
  if (panels * panel_width % tile_columns == 0 || tile_columns <= panel_width) return column;
  return min(column / panel_width, panels - 1) * panel_width;
}

int64_t tiles_in_gemv(Operation* op) { return weights_stay_in_cache(op) ? 4 : 2; }

FloatTile FloatTile::choose(const Target& target, const Contractions& matmul) {
  // A short tile has at least eight sums, since with fewer each multiply-add would wait for the last.
  const auto of_width = [&](int64_t vectors) {
    return FloatTile{vectors, {target.accumulators() / vectors, vectors < 4 ? 4 : 2}};
  };
  if (matmul.has_row_scales && target.dots == Dots::quads && target.vector_bytes == 64) return of_width(4);
  // Widening a weight takes a unit from the multiply-adds, and a GEMV has its own loop.
  const auto has_narrow_weight = [&](const SiblingSet& set) {
    return llvm::any_of(set.heroes, [&](ContractOp op) {
      return right_storage_of(op).is_16_bit() && !target.multiplies_bf16(op);
    });
  };
  if (target.vector_bytes < 64 || matmul.is_quantized ||
      llvm::any_of(matmul.sibling_sets, has_narrow_weight) ||
      (matmul.row_count() == 1 && matmul.sorted_experts == 0))
    return of_width(target.tile_vectors);

  // These are the times of a column on Ice Lake, in percent, for tiles of 2, 3 and 4 vectors.
  constexpr std::array times = {113, 102, 100};
  const auto time_with = [&](int64_t vectors) {
    const int64_t width = vectors * target.lanes(matmul.dtype);
    int64_t columns = 0;
    for (const SiblingSet& set : matmul.sibling_sets) {
      if (vectors == 3 && set.group_width > 1) return INT64_MAX;
      columns += round_up(set.columns.max(), width) * std::ssize(set.heroes);
    }
    return columns * times[vectors - 2];
  };
  return of_width(std::ranges::min({2, 3, 4}, {}, time_with));
}

FloatGemm::FloatGemm(Kernel& kernel, ContractOp op, Dim row_count, const FloatTile& tile,
                     const LeftRows& left, int64_t block_rows, int64_t block_columns)
    : kernel_(kernel), indices_(kernel.indices), op_(op), left_(left), dtype_(type_of(op).dtype),
      lanes_(kernel.target.lanes(dtype_)), row_tiles_(tile.rows),
      tile_columns_(shape_of(op).back().max() <= lanes_ ? lanes_ : tile.vectors * lanes_),
      row_count_(std::move(row_count)), depth_(shape_of(op.getRhs()).back()),
      chunk_depth_(chunk_depth_of(left, depth_.max())), prepacked_(prepacked_panels(op)),
      right_(prepacked_ ? kernel.argument(prepacked_)
                        : kernel.scratch(dtype_, round_up(chunk_depth_, lanes_) * tile_columns_)) {
  if (depth_.max() > max_plain_terms * chunk_depth_)
    remainders_ = kernel.scratch(dtype_, block_rows * block_columns);
  // With fewer rows, repacking the right operand would cost more than it saves.
  constexpr int64_t min_rows_for_pairs = 16;
  if (kernel.target.multiplies_bf16(op) && left.run_length == 0 && row_count_.max() >= min_rows_for_pairs)
    pairs_.emplace(kernel, left, block_rows, chunk_depth_, tile_columns_);
}

Index FloatGemm::prepacked_offset(const Index& column, const Index& k) {
  // A tile may reach past the last panel, and then reads the last vector again.
  const int64_t stored = shape_of(prepacked_)[0].value() * panel_width();
  const Dim& columns = shape_of(op_).back();
  const bool may_overrun = panel_width() % tile_columns_ != 0 &&
                           (stored % tile_columns_ != 0 || (stored > round_up(columns.max(), panel_width()) &&
                                                            columns.max() % tile_columns_ != 0));
  const Index within = may_overrun ? min(column / lanes_, (stored / lanes_) - 1) * lanes_ : column;
  return indices_.flatten({within / panel_width(), k, within % panel_width()}, shape_of(prepacked_));
}

Val FloatGemm::load_prepacked(const Index& offset) {
  return convert(right_.load_vector(offset, lanes_), right_.dtype(), dtype_);
}

Val FloatGemm::load_right(const Block& block, const Chunk& chunk, const Index& k, int64_t within) {
  if (!prepacked_) return right_.load_vector((k * tile_columns_) + within, lanes_);
  return load_prepacked(prepacked_offset(block.first_column + chunk.column + within, chunk.first_k + k));
}

void FloatGemm::emit(Block block, const ScratchMatrix& product, TileConsumer consume) {
  if (prepacked_)
    block.first_column =
        block.first_column + (matrix_number(kernel_, op_, block.batch) * indices_.of(shape_of(op_).back()));
  if (prepacked_ && row_count_ == 1) return emit_gemv(block, product);
  const Index depth = indices_.of(depth_);
  const bool whole = depth_.max() <= chunk_depth_;
  // Even a sum of nothing has to be written.
  indices_.for_each(whole ? 1 : max(depth, 1), chunk_depth_, [&](const Index& first_k) {
    const Index chunk_depth = whole ? depth : min(depth - first_k, chunk_depth_);
    if (left_.pack_chunk) left_.pack_chunk(first_k, chunk_depth);
    if (pairs_) pairs_->pack_left(block.rows, left_.pack_chunk ? 0 : first_k, chunk_depth);
    indices_.for_each(block.columns, tile_columns_, [&](const Index& column) {
      const Chunk chunk{column, first_k, chunk_depth};
      if (!prepacked_) pack_right(block, chunk);
      if (pairs_)
        pairs_->pack_right(
            chunk.depth, [&](const Index& k, int64_t within) { return load_right(block, chunk, k, within); });
      multiply_chunk(block, chunk, product, consume);
    });
  });
}

Index FloatGemm::columns_in_tile(const Block& block, const Chunk& chunk) const {
  if (block.columns.is_multiple_of(tile_columns_)) return tile_columns_;
  return min(block.columns - chunk.column, tile_columns_);
}

void FloatGemm::pack_right(const Block& block, const Chunk& chunk) {
  const auto read = [&](const Index& k, const Index& column, const Lanes& lanes) {
    Coordinates coordinates = block.batch;
    coordinates.append({block.first_column + chunk.column + column, chunk.first_k + k});
    return kernel_.elements.at(op_.getRhs(), coordinates, lanes);
  };
  const auto write = [&](const Index& k, const Index& column, Val value, const Lanes&) {
    right_.store((k * tile_columns_) + column, value, {lanes_});
  };
  const MatrixCopy copy{chunk.depth, columns_in_tile(block, chunk), dtype_, read, write};
  if (kernel_.adjacent_axis(op_.getRhs()) != type_of(op_.getRhs()).rank() - 1)
    return copy_along_rows(kernel_, copy);
  // A backward pass sums along the rows of a packed weight. A tile's columns then lie in one unit of each
  // quantized row, whose words and scale are loaded once and decoded by constant shifts.
  const Dim& columns = shape_of(op_).back();
  if (right_storage_of(op_).is_packed() && columns.is_static() && columns.value() % tile_columns_ == 0)
    return copy_transposing_unrolled(kernel_, copy, tile_columns_);
  copy_transposing(kernel_, copy);
}

// A short sum runs on from chunk to chunk. In a long one each chunk is a block, in the sense of sums.h, and
// only if there are very many is their total worth compensating.
void FloatGemm::accumulate(const Microkernel& tile, const Chunk& chunk, const ScratchMatrix& product,
                           const Index& place, function_ref<Vals(const Vals&)> multiply) {
  const Vals zeros = tile.zeros(kernel_.code, dtype_);
  const auto so_far = [&](const Buffer& buffer) {
    if (chunk.first_k == 0) return Vals(zeros);
    return kernel_.code.branch(
        indices_.value(chunk.first_k) > 0, [&] { return tile.load(buffer, place, product.row_stride); },
        [&] { return Vals(zeros); });
  };
  if (depth_.max() <= max_plain_depth)
    return tile.store(multiply(so_far(product.buffer)), product.buffer, place, product.row_stride);

  const Vals sums = multiply(remainders_ ? so_far(*remainders_) : zeros);
  kernel_.code.when(eq(indices_.value(chunk.first_k), 0),
                    [&] { tile.store(zeros, product.buffer, place, product.row_stride); });
  if (!remainders_) return tile.add(sums, product.buffer, place, product.row_stride);
  for (const auto [i, sum] : llvm::enumerate(sums)) {
    const Index at = place + tile.offset_of(static_cast<int64_t>(i), product.row_stride);
    const Compensated added = add_compensated(product.buffer.load_vector(at, lanes_), sum, dtype_);
    product.buffer.store_vector(at, added.total);
    remainders_->store_vector(at, added.remainder);
  }
}

Vals FloatGemm::multiply_rows(const Microkernel& tile, const Index& first_row, const Chunk& chunk,
                              const Vals& sums, const Microkernel::Factors& right) {
  if (pairs_) return pairs_->multiply(tile, first_row, chunk.depth, sums);
  if (left_.run_length == 0) {
    const auto scalar = [&](int64_t row, const Index& k) {
      return left_.buffer.load(((first_row + row) * left_.row_stride) +
                               ((left_.pack_chunk ? k : chunk.first_k + k) * left_.column_stride));
    };
    return tile.multiply(indices_, chunk.depth, sums,
                         {.scalar = scalar, .vector = right.vector, .prefetch = right.prefetch});
  }
  return indices_.fold(chunk.depth / left_.run_length, 1, sums, [&](const Index& run, const Vals& so_far) {
    SmallVector<Buffer> rows;
    for (int64_t row = 0; row < tile.rows; ++row)
      rows.push_back(left_.buffer.from(left_.start_of_run(first_row + row, run), dtype_));
    const Index first_k = run * left_.run_length;
    return tile.multiply(
        indices_, left_.run_length, so_far,
        {.scalar = [&](int64_t row, const Index& k) { return rows[row].load(k); },
         .vector = [&](const Index& k, int64_t column) { return right.vector(first_k + k, column); },
         .prefetch = [&](const Index& k) { right.prefetch(first_k + k); }});
  });
}

void FloatGemm::multiply_chunk(const Block& block, const Chunk& chunk, const ScratchMatrix& product,
                               TileConsumer consume) {
  const RowTiles& tiles = row_tiles_;
  const bool is_one_tile = row_count_.max() < tiles.full_rows;
  const Index full_tiles = is_one_tile ? 0 : tiles.full_count(block.rows);
  const Index short_tiles = is_one_tile ? 1 : tiles.short_count(block.rows);
  const Index column = block.first_column + chunk.column;

  // The weights of the next chunk arrive from memory while this one is multiplied, a share with each tile.
  Index upcoming;
  Index pace;
  if (prepacked_) {
    const Val is_last_panel = indices_.value(chunk.column + tile_columns_) >= indices_.value(block.columns);
    const Val goes_deeper = is_last_panel & (indices_.value(chunk.first_k + chunk.depth) < depth_.value());
    const Val next_block = indices_.value(prepacked_offset(column + tile_columns_, 0));
    const Val same_block =
        select(goes_deeper, indices_.value(prepacked_offset(block.first_column, chunk.first_k + chunk.depth)),
               indices_.value(prepacked_offset(column + tile_columns_, chunk.first_k)));
    upcoming = indices_.of(select(is_last_panel & ~goes_deeper, next_block, same_block));
    pace = (full_tiles + short_tiles + (panel_width() - 1)) / (full_tiles + short_tiles);
  }

  const auto multiply_tile = [&](int64_t rows, const Index& first_row, const Index& number) {
    const Microkernel tile{rows, tile_columns_ / lanes_, lanes_};
    const auto vector = [&](const Index& k, int64_t within) { return load_right(block, chunk, k, within); };
    const auto prefetch = [&](const Index& k) {
      for (int64_t panel = 0; prepacked_ && panel * panel_width() < tile_columns_; ++panel)
        right_.prefetch(upcoming + (panel * panel_width() * depth_.value()) +
                            (((number * chunk.depth) + k) * pace),
                        Buffer::Cache::second);
    };
    const Index place = consume ? 0 : (first_row * product.row_stride) + chunk.column;
    accumulate(tile, chunk, product, place, [&](const Vals& sums) {
      return multiply_rows(tile, first_row, chunk, sums,
                           {.scalar = {}, .vector = vector, .prefetch = prefetch});
    });
  };
  if (is_one_tile) return multiply_tile(std::max<int64_t>(row_count_.max(), 1), 0, 0);
  indices_.for_each(full_tiles + short_tiles, [&](const Index& i) {
    const auto first_row_of = [&](const Index& number) {
      return (number * tiles.short_rows) + (min(number, full_tiles) * (tiles.full_rows - tiles.short_rows));
    };
    const Val is_full = indices_.value(i) < indices_.value(full_tiles);
    if (full_tiles != 0)
      kernel_.code.when(is_full, [&] { multiply_tile(tiles.full_rows, i * tiles.full_rows, i); });
    if (short_tiles != 0)
      kernel_.code.when(~is_full, [&] { multiply_tile(tiles.short_rows, first_row_of(i), i); });
    if (!consume) return;
    const Index rows = min(first_row_of(i + 1), block.rows) - first_row_of(i);
    consume(first_row_of(i), {block.batch, rows, chunk.column, columns_in_tile(block, chunk)});
  });
}

// One row meets each weight once, so all that counts is how fast the weights stream in. It takes several
// tiles of columns at a time, so that no multiply-add waits for the last. Each column's sum has the order
// that it has among many rows, which gives a row the same bits alone and in a batch.
void FloatGemm::emit_gemv(const Block& block, const ScratchMatrix& product) {
  const Index tiles = ceil_div(block.columns, tile_columns_);
  const int64_t most = tiles_in_gemv(op_);
  for (int64_t together = most; together > 0; together /= 2) {
    const Index left_over = together == most ? tiles : tiles % (2 * together);
    indices_.for_each(left_over / together, [&](const Index& i) {
      const Index first = tiles - left_over + (i * together);
      stream_columns(block, first * tile_columns_, together * tile_columns_, product);
    });
  }
}

void FloatGemm::stream_columns(const Block& block, const Index& within, int64_t width,
                               const ScratchMatrix& product) {
  const Microkernel tile{1, width / lanes_, lanes_};
  const Index column = block.first_column + within;
  const int64_t depth = depth_.value();
  const int64_t in_chunk = depth <= max_plain_depth ? std::max<int64_t>(depth, 1) : chunk_depth_;
  const int64_t element_bytes = byte_width(right_.dtype());
  const int64_t panels = llvm::divideCeilSigned(width, panel_width());
  const int64_t page_steps = page_bytes / (panel_width() * element_bytes);
  // With AVX-512, a Zen reads a fifth faster if each panel is simply fetched a little ahead.
  const bool is_in_order = kernel_.target.is_tuned_for_zen() && kernel_.target.vector_bytes == 64;

  indices_.for_each(std::max<int64_t>(depth, 1), in_chunk, [&](const Index& first_k) {
    const Chunk chunk{within, first_k, in_chunk >= depth ? depth : min(depth - first_k, in_chunk)};
    const auto scalar = [&](int64_t, const Index& k) { return left_.buffer.load(first_k + k); };
    const auto vector = [&](const Index& k, int64_t offset) {
      return load_prepacked(prepacked_offset(column + offset, first_k + k));
    };
    // On other processors memory is fastest with four streams, and the processor follows one in each page. So
    // while two pages of a panel are read in order, its next two are fetched in turns. An iteration takes two
    // steps, and a panel goes on at its place among the next columns.
    const auto prefetch = [&](const Index& k) {
      const Val step = indices_.value(first_k + k);
      const Val iteration = (step & ((2 * page_steps) - 1)) >> 1;
      const Val soon =
          is_in_order ? step + (page_steps * 3 / 4)
                      : (step & (-2 * page_steps)) + ((2 + (iteration & 1)) * page_steps) + (iteration & -2);
      const Index ahead = indices_.of(select(soon < depth, soon, soon + ((panels - 1) * depth)));
      for (int64_t panel = 0; panel < panels; ++panel)
        for (int64_t at = 0; at < 2 * panel_width(); at += cache_line_bytes / element_bytes)
          right_.prefetch(prepacked_offset(column, ahead + (panel * depth)) + at, Buffer::Cache::nearest);
    };
    accumulate(tile, chunk, product, within, [&](const Vals& sums) {
      Microkernel::Factors factors{scalar, vector};
      if (!weights_stay_in_cache(op_)) factors.prefetch = prefetch;
      return tile.multiply(indices_, chunk.depth, sums, factors);
    });
  });
}

} // namespace fhc::cpu
