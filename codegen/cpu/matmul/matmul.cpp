// Blocked GEMM with a fused prologue and epilogue, for contractions that share their left operand. For
// `silu(norm(x) Wg) * (norm(x) Wu)`, the norm is the prologue, and SiLU and the product are the epilogue.
//
//   for each task, which is a block of rows and a block of columns:
//     pack the rows of the left operand in scratch, computing its producers, unless they are still there
//     multiply them with the columns of each right operand, into tiles in scratch
//     compute the consumers from those tiles, and store them
//
// A worker takes consecutive tasks, which share their rows. So rows are packed about once, and without
// a barrier; for one token each worker simply computes the norm for itself.
//
// Against quantized weights the rows are quantized as they are packed, once for all the contractions.
//
// A weight's gradient is another kind: few rows and columns, a long k, and a left operand that is k-major in
// memory. That is packed as it lies, and a chunk of k at a time.
//
// In a mixture of experts a block is rows that chose the same matrix; see expert_blocks.h.
#include "codegen/cpu/matmul/integer_gemm.h"
#include "codegen/cpu/matmul/left_operand.h"
#include "compiler/analysis/operands.h"
#include "compiler/ir/properties.h"

#include <numeric>

namespace fhc::cpu {
namespace {

/// A weight is fetched from memory once for each block of this many of the target's usual microkernel tiles.
constexpr int64_t usual_tiles_in_block = 12;
constexpr int64_t panels_in_block = 2;
/// A chunked block is at most so many usual tiles wide.
constexpr int64_t max_chunked_tiles = 20;
/// Blocks shrink until there are this many tasks, or a task has only this many multiply-adds.
constexpr int64_t enough_tasks = 8;
constexpr int64_t small_task = int64_t{1} << 16;

class Matmul : Contractions {
public:
  explicit Matmul(Kernel& kernel)
      : Contractions(kernel.op), kernel_(kernel), indices_(kernel.indices),
        tile_(FloatTile::choose(kernel.target, *this)), left_(kernel, *this, sorted_) {
    const int64_t usual_width = kernel_.target.tile_columns(dtype);
    const int64_t width = tile_.vectors * kernel_.target.lanes(dtype);
    const int64_t panels = row_count() == 1 && !is_quantized ? tiles_in_gemv(kernel.op) : panels_in_block;
    for (SiblingSet& sibling_set : sibling_sets) {
      // Each block of columns packs the chunks again, so those blocks are wide, and about equal.
      const int64_t columns = std::max<int64_t>(sibling_set.columns.max(), 1);
      const int64_t wide =
          llvm::divideCeilSigned(columns, llvm::divideCeilSigned(columns, max_chunked_tiles * usual_width));
      sibling_set.block_columns = round_up(left_.is_chunked() ? wide : panels * usual_width,
                                           std::lcm(sibling_set.group_width, width));
    }
    if (shares_out_weights() && tasks_in_row_block() < enough_tasks)
      for (SiblingSet& sibling_set : sibling_sets)
        sibling_set.block_columns = std::lcm(sibling_set.group_width, width);
  }

  void emit() {
    const int64_t unit = row_unit();
    if (sorted_experts > 0) {
      const int64_t max_rows = tile_.rows.full_rows * max_tiles_in_block();
      sorted_.emplace(kernel_, static_cast<const Contractions&>(*this), max_rows, unit);
      return emit_tasks(sorted_->count(), max_rows, [&](const Index& number) {
        const Index first = sorted_->start(number);
        const Coordinates batch = indices_.unflatten(sorted_->row_at(first), batch_shape);
        return RowBlock{{batch, sorted_->start(number + 1) - first, 0, 0}, first, first};
      });
    }
    const Index rows = indices_.of(row_count());
    const int64_t max_rows = round_up(tile_.rows.full_rows * tiles_in_block(), unit);
    // Blocks are about equal, so that the last is no sliver.
    const bool is_one_block = row_count().max() <= max_rows;
    const Index row_blocks = is_one_block ? min(rows, 1) : ceil_div(rows, max_rows);
    const Index block_rows =
        is_one_block ? rows : (ceil_div(rows, unit) + row_blocks - 1) / row_blocks * unit;
    emit_tasks(indices_.of(batch_count()) * row_blocks, max_rows, [&](const Index& number) {
      const Index first = number % row_blocks * block_rows;
      const Index batch = number / row_blocks;
      const Index count = is_one_block ? rows : min(rows - first, block_rows);
      return RowBlock{{indices_.unflatten(batch, batch_shape), count, 0, 0}, first, (batch * rows) + first};
    });
  }

private:
  /// Where rows are sorted by expert, both numbers are the first row's place in that order.
  struct RowBlock {
    Block block;
    Index first_in_batch;
    Index first_of_all;
  };

  /// The most rows that one right operand may meet.
  Dim rows_of_matrix() const { return sorted_ ? batch_count() : row_count(); }

  void emit_tasks(const Index& row_blocks, int64_t max_rows, function_ref<RowBlock(const Index&)> row_block) {
    capacity_ = std::min(max_rows, *tile_.rows.padded(rows_of_matrix().max()).as_constant());
    if (has_row_scales)
      scaled_.emplace(kernel_, capacity_, k_extent().value());
    else if (is_quantized)
      quantized_.emplace(kernel_, capacity_, k_extent().value());
    LeftRows packed = is_quantized ? LeftRows() : left_.room_for(capacity_, tile_);
    const Buffer packed_block = kernel_.scratch(DType::i64, 1);
    packed_block.store(0, kernel_.code.i64(-1));

    Index column_tasks = 0;
    for (const SiblingSet& sibling_set : sibling_sets) column_tasks = column_tasks + tasks_of(sibling_set);
    kernel_.for_each_task(row_blocks * column_tasks, [&](const Index& task) {
      const Index number = task / column_tasks;
      const RowBlock rows = row_block(number);
      if (left_.is_chunked())
        packed.pack_chunk = [&](const Index& first_k, const Index& depth) {
          left_.pack(rows.block, rows.first_in_batch, first_k, depth, packed);
        };
      else if (packed.run_length > 0)
        packed.start_of_run = [&](const Index& row, const Index& run) {
          // The last tile may have more rows than the block.
          return left_.start_of_run(rows.block, rows.first_in_batch + min(row, rows.block.rows - 1), run);
        };
      else
        kernel_.code.when(ne(packed_block.load(0), indices_.value(number)), [&] {
          pack_whole_rows(rows.block, rows.first_in_batch, packed);
          packed_block.store(0, indices_.value(number));
        });

      Index within = task % column_tasks;
      for (const SiblingSet& sibling_set : sibling_sets) {
        const Val position = indices_.value(within);
        kernel_.code.when((position >= 0) & (position < indices_.value(tasks_of(sibling_set))), [&] {
          emit_sibling_set(sibling_set, rows.block, rows.first_of_all, indices_.of(position), packed);
        });
        within = within - tasks_of(sibling_set);
      }
    });
  }

  Index tasks_of(const SiblingSet& sibling_set) {
    return ceil_div(indices_.of(sibling_set.columns), sibling_set.block_columns);
  }

  /// Gives the step at which blocks of rows begin. If the lanes run along rows that have several axes, it is
  /// a whole number of vectors, so that no vector straddles the end of the innermost axis.
  int64_t row_unit() const {
    const int64_t tile_rows = tile_.rows.full_rows;
    const bool has_axes = long_axes(row_shape, 0, std::ssize(row_shape)).size() > 1;
    return left_.is_transposed() && has_axes ? std::lcm(tile_rows, kernel_.target.lanes(dtype)) : tile_rows;
  }

  int64_t max_tiles_in_block() const {
    const Target& target = kernel_.target;
    return usual_tiles_in_block * (target.accumulators() / target.tile_vectors) / tile_.rows.full_rows;
  }

  int64_t tasks_in_row_block() const {
    int64_t tasks = 0;
    for (const SiblingSet& sibling_set : sibling_sets)
      tasks += llvm::divideCeilSigned(sibling_set.columns.max(), sibling_set.block_columns);
    return tasks;
  }

  /// If all rows fit one block, fetching the weights takes as long as multiplying them. Tasks then divide the
  /// columns rather than the rows, so that each weight is fetched by one worker.
  bool shares_out_weights() const {
    const int64_t rows = row_count().max();
    return batch_count() == 1 && rows > tile_.rows.full_rows &&
           rows <= tile_.rows.full_rows * max_tiles_in_block() && !kernel_.op.getSingleThreaded() &&
           right_storage_of(sibling_sets[0].heroes[0]).layout == OperandLayout::panels;
  }

  int64_t tiles_in_block() const {
    // One thread has no use for more tasks, and each block of rows packs the right operand again.
    if (kernel_.op.getSingleThreaded() && (left_.is_chunked() || k_extent().max() <= LeftRows::chunk_depth))
      return 2 * max_tiles_in_block();
    if (shares_out_weights() && tasks_in_row_block() >= enough_tasks / 2) return max_tiles_in_block();
    const int64_t tile_rows = tile_.rows.full_rows;
    const int64_t rows = row_count().max();
    const int64_t other_tasks = batch_count().max() * tasks_in_row_block();
    const int64_t tile_work = tile_rows * sibling_sets[0].block_columns * k_extent().max();
    int64_t tiles =
        (left_.is_chunked() && tile_rows * max_tiles_in_block() <= 72 ? 2 : 1) * max_tiles_in_block();
    while (tiles > 2 && tiles * tile_work > small_task &&
           other_tasks * llvm::divideCeilSigned(rows, tiles * tile_rows) < enough_tasks)
      --tiles;
    return tiles;
  }

  void pack_whole_rows(const Block& block, const Index& first_row, const ScratchMatrix& packed) {
    if (!is_quantized) return left_.pack(block, first_row, 0, indices_.of(k_extent()), packed);
    const auto read = [&](const Index& row, const Index& k, const Lanes& lanes) {
      return left_.read(block, first_row + row, k, lanes);
    };
    if (scaled_) return scaled_->pack(block.rows, read);
    quantized_->pack(block.rows, read);
  }

  /// `first_row` counts through all batches.
  void emit_sibling_set(const SiblingSet& sibling_set, Block block, const Index& first_row,
                        const Index& number, const LeftRows& packed) {
    const int64_t width = sibling_set.block_columns;
    const Index columns = indices_.of(sibling_set.columns);
    block.first_column = number * width;
    block.columns = columns.is_multiple_of(width) ? width : min(columns - block.first_column, width);

    for (ContractOp hero : sibling_set.heroes) {
      const ScratchMatrix product{kernel_.scratch(dtype, capacity_ * width), width};
      if (scaled_) {
        IntegerGemm(kernel_, hero, rows_of_matrix(), tile_, *scaled_).emit(block, product);
      } else if (quantized_) {
        QuantizedGemm(kernel_, hero, rows_of_matrix(), *quantized_).emit(block, product);
      } else if (FloatGemm gemm(kernel_, hero, rows_of_matrix(), tile_, packed, capacity_, width);
                 sibling_set.heroes.size() == 1 && gemm.finishes_tiles() &&
                 gemm.tile_columns() % sibling_set.group_width == 0) {
        // One tile's stores then drain while the next is multiplied. Those of a whole block would stall.
        return gemm.emit(block, product, [&](const Index& row, Block tile) {
          tile.first_column = tile.first_column + block.first_column;
          bind(hero, product, tile, first_row + row);
          finish_all(sibling_set, tile, first_row + row);
        });
      } else {
        gemm.emit(block, product);
      }
      bind(hero, product, block, first_row);
    }
    finish_all(sibling_set, block, first_row);
  }

  /// Has the epilogue read the block's part of a contraction from `product`.
  void bind(ContractOp hero, const ScratchMatrix& product, const Block& block, const Index& first_row) {
    kernel_.elements.bind(hero, [=, this](const Coordinates& coordinates, const Lanes& lanes) {
      // An epilogue never mixes rows, so it asks only for the row that is being finished.
      const Index row = sorted_ ? row_in_block_ : row_of(indices_, coordinates) - first_row;
      return product.buffer.load((row * product.row_stride) + coordinates.back() - block.first_column, lanes);
    });
  }

  /// Results of one width are computed together, since they often share their costly parts.
  void finish_all(const SiblingSet& sibling_set, const Block& block, const Index& first_row) {
    for (auto pending = llvm::to_vector(results_of(sibling_set)); !pending.empty();) {
      const Dim width_of_first = own_columns(pending.front());
      const auto is_alike = [&](Value yielded) { return own_columns(yielded) == width_of_first; };
      finish(llvm::filter_to_vector(pending, is_alike), sibling_set, block, first_row);
      llvm::erase_if(pending, is_alike);
    }
  }

  /// Stores the part of each result that the block's tiles determine.
  void finish(ArrayRef<Value> results, const SiblingSet& sibling_set, const Block& block,
              const Index& first_row) {
    const Value yielded = results.front();
    const auto own = [&](const Index& hero_columns) {
      return own_columns(yielded, sibling_set, hero_columns);
    };
    const Index first_column = own(block.first_column);
    // If it has one column for many of the contraction's, the lanes are left to the reduction.
    const Dim all = own_columns(yielded);
    const bool is_sparse = all == 1 || all.max() * kernel_.target.lanes() <= sibling_set.columns.max();
    const int64_t lanes = is_sparse ? 1 : kernel_.target.lanes(dtype);

    indices_.for_each(block.rows, [&](const Index& row) {
      row_in_block_ = row;
      const Index own_row = sorted_ ? sorted_->row_at(first_row + row) : first_row + row;
      indices_.for_each_vector(own(block.columns), lanes, [&](const Index& column, const Lanes& active) {
        for (const Value result : results)
          kernel_.produce(result, coordinates(indices_, result, own_row, first_column + column), active);
      });
    });
  }

  Kernel& kernel_;
  IndexBuilder& indices_;
  FloatTile tile_;
  std::optional<ExpertBlocks> sorted_;
  Index row_in_block_;
  LeftOperand left_;
  std::optional<QuantizedActivations> quantized_;
  std::optional<ScaledRows> scaled_;
  int64_t capacity_ = 0; ///< the rows that the packed matrices have room for
};

} // namespace

void emit_matmul(Kernel& kernel) { Matmul(kernel).emit(); }

} // namespace fhc::cpu
