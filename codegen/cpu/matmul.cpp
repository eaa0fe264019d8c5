// A kernel of contractions that share their left operand, with all that is fused before and after them.
//
//   for each task, which is a block of rows and a block of columns:
//     stage the rows of the left operand in scratch, computing its producers, unless they are still there
//     multiply them with the columns of each right operand, into tiles in scratch
//     compute the consumers from those tiles, and store them
//
// A worker takes consecutive tasks, which share their rows. So rows are staged about once, and without
// a barrier; for one token each worker simply computes the norm for itself.
#include "codegen/cpu/panel_product.h"
#include "compiler/ir/properties.h"
#include "compiler/ir/tiling.h"

#include <numeric>

namespace fhc::cpu {
namespace {

/// A weight is fetched from memory once for each block of this many register tiles.
constexpr int64_t max_tiles_in_block = 12;
constexpr int64_t panels_in_block = 2;

/// The contractions of one width. Their columns are computed side by side, since consumers may combine them.
struct Strand {
  Dim columns;
  int64_t group_width = 1;
  int64_t block_columns = 0;
  SmallVector<ContractOp> heroes;
};

class Matmul {
public:
  explicit Matmul(Kernel& kernel)
      : kernel_(kernel), indices_(kernel.indices), tilings_(tilings_in(kernel.op)) {
    ContractOp first = *kernel.op.getOps<ContractOp>().begin();
    left_operand_ = first.getLhs();
    const fh::Type& left = type_of(left_operand_);
    const int64_t batch_rank = type_of(first.getRhs()).rank() - 2;
    dtype_ = left.dtype;
    batch_shape_ = subshape(left.shape, 0, batch_rank);
    row_shape_ = subshape(left.shape, batch_rank, left.rank() - 1);
    form_strands();
  }

  void emit() {
    const Dim row_count = element_count(row_shape_);
    const Index rows = indices_.of(row_count);
    const int64_t tile_rows = PanelProduct::tile_rows(kernel_.target);
    const int64_t max_rows = tile_rows * max_tiles_in_block;
    capacity_ = std::min(max_rows, round_up(row_count.max(), PanelProduct::short_tile_rows(kernel_.target)));
    // Blocks are about equal, so that the last is no sliver.
    const Index tiles = ceil_div(rows, tile_rows);
    const Index row_blocks = row_count.max() <= max_rows ? min(rows, 1) : ceil_div(rows, max_rows);
    const Index block_rows =
        row_count.max() <= max_rows ? rows : (tiles + row_blocks - 1) / row_blocks * tile_rows;

    // An odd number of cache lines apart, rows do not compete for the same sets.
    const int64_t line = 64 / byte_width(dtype_);
    const int64_t stride = round_up(shape_of(left_operand_).back().max(), 2 * line) + line;
    const Staged left{kernel_.scratch(dtype_, capacity_ * stride), stride};
    const Buffer staged_block = kernel_.scratch(DType::i64, 1);
    staged_block.store(0, kernel_.code.i64(-1));

    Index column_tasks = 0;
    for (const Strand& strand : strands_) column_tasks = column_tasks + tasks_of(strand);
    const Index batches = indices_.of(element_count(batch_shape_));
    kernel_.for_each_task(batches * row_blocks * column_tasks, [&](const Index& task) {
      const Index number = task / column_tasks;
      const Index first_row = number % row_blocks * block_rows;
      const Index batch = number / row_blocks;
      const Block block{indices_.unflatten(batch, batch_shape_),
                        row_count == 1 ? 1 : min(rows - first_row, block_rows), 0, 0};
      kernel_.code.when(ne(staged_block.load(0), indices_.value(number)), [&] {
        stage_left(block, first_row, left);
        staged_block.store(0, indices_.value(number));
      });

      Index within = task % column_tasks;
      for (const Strand& strand : strands_) {
        const Val position = indices_.value(within);
        kernel_.code.when((position >= 0) & (position < indices_.value(tasks_of(strand))), [&] {
          emit_strand(strand, block, (batch * rows) + first_row, indices_.of(position), left);
        });
        within = within - tasks_of(strand);
      }
    });
  }

private:
  Strand& strand_of(const Dim& columns) {
    auto* known = llvm::find_if(strands_, [&](const Strand& strand) { return strand.columns == columns; });
    return known != strands_.end() ? *known : strands_.emplace_back(Strand{columns});
  }

  void form_strands() {
    for (ContractOp hero : kernel_.op.getOps<ContractOp>())
      strand_of(shape_of(hero).back()).heroes.push_back(hero);
    for (const auto& [value, tiling] : tilings_) {
      Strand& strand = strand_of(tiling.hero_columns);
      strand.group_width = std::lcm(strand.group_width, tiling.group_width());
    }
    const int64_t panel = kernel_.target.panel_width(dtype_);
    for (Strand& strand : strands_)
      strand.block_columns = round_up(panels_in_block * panel, std::lcm(strand.group_width, panel));
  }

  Index tasks_of(const Strand& strand) { return ceil_div(indices_.of(strand.columns), strand.block_columns); }

  void stage_left(const Block& block, const Index& first_row, const Staged& left) {
    const Index depth = indices_.of(shape_of(left_operand_).back());
    indices_.for_each(block.rows, [&](const Index& row) {
      indices_.for_each_vector(depth, kernel_.target.lanes(dtype_), [&](const Index& k, const Lanes& lanes) {
        Coordinates coordinates = block.batch;
        coordinates.append(indices_.unflatten(first_row + row, row_shape_));
        coordinates.push_back(k);
        left.buffer.store((row * left.row_stride) + k, kernel_.elements.at(left_operand_, coordinates, lanes),
                          {lanes.count});
      });
    });
  }

  /// `first_row` counts through all batches.
  void emit_strand(const Strand& strand, Block block, const Index& first_row, const Index& number,
                   const Staged& left) {
    const int64_t width = strand.block_columns;
    const Index columns = indices_.of(strand.columns);
    block.first_column = number * width;
    block.columns = columns.is_multiple_of(width) ? width : min(columns - block.first_column, width);

    for (ContractOp hero : strand.heroes) {
      const Staged tile{kernel_.scratch(dtype_, capacity_ * width), width};
      PanelProduct(kernel_, hero, element_count(row_shape_)).emit(block, left, tile);
      kernel_.elements.bind(hero, [=, this](const Coordinates& coordinates, const Lanes& lanes) {
        const Index row =
            indices_.flatten(ArrayRef(coordinates).drop_back(), joined(batch_shape_, row_shape_));
        return tile.buffer.load(((row - first_row) * width) + coordinates.back() - block.first_column, lanes);
      });
    }
    for (const Value yielded : kernel_.op.getYielded())
      if (tilings_.at(yielded).hero_columns == strand.columns) finish(yielded, strand, block, first_row);
  }

  /// Stores the part of `yielded` that the block's tiles determine.
  void finish(Value yielded, const Strand& strand, const Block& block, const Index& first_row) {
    const Tiling& tiling = tilings_.at(yielded);
    const Shape& shape = shape_of(Kernel::computed_part(yielded));
    const Dim own_columns = element_count(extents(shape, tiling.columns));
    // The value may have more or fewer columns in each group than the contraction has.
    const auto own = [&](const Index& hero_columns) {
      if (own_columns == strand.columns) return hero_columns;
      return hero_columns / strand.group_width *
             (own_columns.value() / (strand.columns.value() / strand.group_width));
    };
    const Index first_column = own(block.first_column);
    const int64_t lanes = own_columns == 1 ? 1 : kernel_.target.lanes(dtype_);

    indices_.for_each(block.rows, [&](const Index& row) {
      indices_.for_each_vector(own(block.columns), lanes, [&](const Index& column, const Lanes& active) {
        Coordinates coordinates(shape.size());
        const auto spell = [&](const Index& flat, const Axes& axes) {
          for (const auto [axis, coordinate] :
               llvm::zip(axes, indices_.unflatten(flat, extents(shape, axes))))
            coordinates[axis] = coordinate;
        };
        spell(first_row + row, tiling.rows);
        spell(first_column + column, tiling.columns);
        kernel_.produce(yielded, coordinates, active);
      });
    });
  }

  Kernel& kernel_;
  IndexBuilder& indices_;
  Tilings tilings_;
  Value left_operand_;
  DType dtype_;
  Shape batch_shape_;
  Shape row_shape_;
  SmallVector<Strand> strands_;
  int64_t capacity_ = 0; ///< the rows that the staged matrices have room for
};

} // namespace

void emit_matmul(Kernel& kernel) { Matmul(kernel).emit(); }

} // namespace fhc::cpu
