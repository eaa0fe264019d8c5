// Chooses the tile, and a method for each contraction, and lays out a block's shared memory for them.
#include "codegen/cuda/row_reductions.h"
#include "codegen/cuda/tile.h"
#include "compiler/ir/properties.h"

namespace fhc::cuda {
namespace {

constexpr std::array<TileSize, 8> shapes = {
    {{128, 128}, {64, 128}, {64, 64}, {32, 128}, {32, 64}, {32, 32}, {16, 64}, {16, 16}}};
/// Each of the eight warps needs 16 x 8 sums for `mma`.
constexpr int64_t least_for_tensor_cores = int64_t{16} * 64;
/// Elements after each row of finished sums, which keep a warp's stores in different banks.
constexpr int64_t sums_padding = 8;

/// Nothing if the contraction's method has no tile of this shape.
std::optional<TileMethod> method_for(ContractOp op, TileSize shape, const Target& target) {
  const DType dtype = type_of(op.getLhs()).dtype;
  const RightSource right = right_source(op);
  const DType stored = type_of(right.value).dtype;
  const bool is_half = right.is_exact && (stored == DType::f16 || stored == DType::bf16);
  // The largest tile leaves no registers for wider sums, each unit's scales, or the addresses of scalar
  // loads.
  const bool is_ragged = lanes_along(shape_of(op.getLhs()).back()) == 1;
  if ((dtype == DType::f64 || op.getRounds() || is_ragged) && shape.rows > 64) return std::nullopt;
  if (dtype != DType::f32 || !(op.getRounds() || is_half || target.allows_tf32))
    return fma_method(dtype, shape);
  if (shape.rows * shape.columns < least_for_tensor_cores) return std::nullopt;
  if (op.getRounds()) return quantized_method(op, shape);
  return is_half ? half_method(stored, shape, target.allows_tf32) : tf32_method(shape);
}

/// A strand's finished sums come first, and then the staging memory. Strands take turns in the same memory.
struct Layout {
  Layout(const Contractions& matmul, const Strand& strand, TileSize shape, int64_t block_columns)
      : row_stride(round_up(block_columns, shape.columns) + sums_padding),
        sums_bytes(shape.rows * row_stride * byte_width(matmul.dtype)),
        // The last sums can replace their own operands, unless more columns are still to come.
        staging_at((std::ssize(strand.heroes) - (block_columns <= shape.columns ? 1 : 0)) * sums_bytes) {}

  int64_t row_stride;
  int64_t sums_bytes;
  int64_t staging_at;
};

struct Choice {
  TileSize shape = {};
  DenseMap<Operation*, TileMethod> methods;
  int64_t shared_bytes = 0; ///< without those of the row reductions
  int64_t cost = 0;
};

class TiledProduct final : public Product {
public:
  TiledProduct(Kernel& kernel, const Contractions& matmul, const Choice& choice)
      : kernel_(kernel), matmul_(matmul), choice_(choice),
        memory_(kernel.shared(DType::i8, choice.shared_bytes)),
        reductions_(kernel, matmul, choice.shape.rows) {}

  void prepare(const RowBlock& rows) override { reductions_.compute(rows); }

  Tile multiply(ContractOp op, const RowBlock& rows, const ColumnBlock& columns) override {
    const Strand& strand = *llvm::find_if(
        matmul_.strands, [&](const Strand& one) { return llvm::is_contained(one.heroes, op); });
    const Layout layout(matmul_, strand, choice_.shape, columns.capacity);
    const int64_t number = llvm::find(strand.heroes, op) - strand.heroes.begin();
    const Buffer sums = memory_.from(number * layout.sums_bytes, matmul_.dtype);
    const TileMethod& method = choice_.methods.at(op);
    const int64_t width = choice_.shape.columns;

    const auto emit_tile = [&](const Index& first, const Index& count) {
      TileJob job{.kernel = kernel_,
                  .op = op,
                  .batch = rows.batch,
                  .first_column = columns.first + first,
                  .depth = kernel_.indices.of(matmul_.depth()),
                  .left = left_side(rows),
                  .right = right_side(op, rows.batch, columns.first + first, count),
                  .store = [&](const Index& row, const Index& column,
                               Val x) { sums.store_vector((row * layout.row_stride) + first + column, x); },
                  .staging = memory_.from(layout.staging_at, DType::i8),
                  .staging_bytes = method.staging_bytes};
      method.emit(job);
    };
    if (columns.capacity <= width)
      emit_tile(0, columns.count);
    else
      kernel_.indices.for_each(columns.count, width, [&](const Index& first) {
        emit_tile(first, columns.count.is_multiple_of(width) ? width : min(columns.count - first, width));
      });
    return [=](const Index& row, const Index& column, const Lanes& lanes) {
      return sums.load((row * layout.row_stride) + column, lanes);
    };
  }

private:
  bool lies_along_depth(Value operand) const {
    const int64_t depth_axis = type_of(operand).rank() - 1;
    return kernel_.adjacent_axis(operand).value_or(depth_axis) == depth_axis;
  }

  Side left_side(const RowBlock& rows) {
    return {choice_.shape.rows, rows.count, lies_along_depth(matmul_.left),
            [=, this](const Index& row, const Index& k, const Lanes& lanes) {
              return reductions_.read(rows, row, k, lanes);
            }};
  }

  Side right_side(ContractOp op, const Coordinates& batch, const Index& first, const Index& count) {
    const Value right = op.getRhs();
    // Panels of one row are a plain matrix.
    const bool is_plain = right_source(op).value.getDefiningOp<UnpackOp>() && !right_source(op).transposed;
    return {choice_.shape.columns, count, is_plain || lies_along_depth(right),
            [=, this](const Index& column, const Index& k, const Lanes& lanes) {
              Coordinates at = batch;
              at.append({first + column, k});
              return kernel_.elements.at(right, at, lanes).spread(lanes.count);
            }};
  }

  Kernel& kernel_;
  const Contractions& matmul_;
  const Choice& choice_;
  Buffer memory_;
  RowReductions reductions_;
};

Product::Plan plan_for(const Contractions& matmul, TileSize shape) {
  return {tile_threads, shape.rows, shape.columns, matmul.rounds ? Target::panel_width : vector_lanes};
}

/// Nothing if the shape does not fit.
std::optional<Choice> weigh(const Contractions& matmul, TileSize shape, const Target& target) {
  Choice choice;
  choice.shape = shape;
  int64_t tasks_in_row = 0;
  int64_t most_tiles = 0;
  for (const Strand& strand : matmul.strands) {
    const int64_t columns = plan_for(matmul, shape).block_columns(strand);
    const Layout layout(matmul, strand, shape, columns);
    for (ContractOp hero : strand.heroes) {
      const std::optional<TileMethod> method = method_for(hero, shape, target);
      if (!method) return std::nullopt;
      choice.methods[hero] = *method;
      choice.shared_bytes = std::max({choice.shared_bytes, std::ssize(strand.heroes) * layout.sums_bytes,
                                      layout.staging_at + method->staging_bytes});
    }
    tasks_in_row += llvm::divideCeilSigned(strand.columns.max(), columns);
    most_tiles =
        std::max(most_tiles, std::ssize(strand.heroes) * llvm::divideCeilSigned(columns, shape.columns));
  }
  if (round_up(choice.shared_bytes, 128) + RowReductions::shared_bytes(matmul, shape.rows) >
      Target::portable_shared_bytes)
    return std::nullopt;

  // The waves over a large GPU, times a tile's products and loads. The left operand has producers to compute.
  constexpr int64_t multiprocessors = 132;
  const int64_t tasks = matmul.batch_count().max() *
                        llvm::divideCeilSigned(matmul.row_count().max(), shape.rows) * tasks_in_row;
  choice.cost = std::max<int64_t>(llvm::divideCeilSigned(tasks, multiprocessors), 1) * most_tiles *
                ((shape.rows * shape.columns) + (64 * shape.rows) + (32 * shape.columns));
  return choice;
}

} // namespace

std::optional<Product::Plan> tiled_product(const Contractions& matmul, const Target& target) {
  std::optional<Choice> best;
  for (const TileSize shape : shapes)
    if (auto choice = weigh(matmul, shape, target); choice && (!best || choice->cost < best->cost))
      best = std::move(choice);
  if (!best) return std::nullopt;
  Product::Plan plan = plan_for(matmul, best->shape);
  plan.make = [&matmul, choice = *best](Kernel& kernel) {
    return std::make_unique<TiledProduct>(kernel, matmul, choice);
  };
  return plan;
}

} // namespace fhc::cuda
