// A GEMM in one launch. This file picks a method for each contraction, lays out a block's shared memory for
// them, and offers one plan for each tile shape that fits.
#include "codegen/cuda/gemm/halves.h"
#include "codegen/cuda/gemm/row_reductions.h"
#include "codegen/cuda/gemm/warpgroup_tile.h"
#include "compiler/analysis/operands.h"
#include "compiler/ir/properties.h"

namespace fhc::cuda {
namespace {

constexpr std::array<TileSize, 10> shapes = {
    {{128, 128}, {64, 128}, {64, 64}, {32, 128}, {64, 32}, {32, 64}, {64, 16}, {32, 32}, {16, 64}, {16, 16}}};
/// This many elements pad each row of finished sums, which keeps a warp's stores in different banks.
constexpr int64_t sums_padding = 8;

/// Gives nothing if the contraction's method has no tile of this shape.
std::optional<TileMethod> method_for(ContractOp op, TileSize shape, const Target& target) {
  const DType dtype = type_of(op.getLhs()).dtype;
  const OperandStorage right = right_storage_of(op);
  // The largest tile leaves no registers for f64 sums, for the totals of a blocked sum, for each unit's
  // scales, or for the addresses of scalar loads.
  const bool is_ragged = lanes_along(shape_of(op.getLhs()).back()) == 1;
  if ((dtype == DType::f64 || has_long_sums(op) || is_quantized(op) || is_ragged) && shape.rows > 64)
    return std::nullopt;
  if (dtype != DType::f32 || !(is_quantized(op) || right.is_16_bit() || may_round(op)))
    return fma_method(dtype, shape);
  const std::optional<Cores> cores = WarpgroupTile::cores_for(shape, is_quantized(op) ? Target() : target);
  if (!cores) return std::nullopt;
  if (is_quantized(op)) return quantized_method(op, shape);
  return right.is_16_bit() ? half_method({right.dtype, may_round(op)}, shape, *cores)
                           : tf32_method(shape, *cores);
}

/// Shared memory holds a sibling set's finished sums, and then the operands. All sibling sets use the same
/// memory.
struct Layout {
  Layout(const Contractions& matmul, const SiblingSet& sibling_set, TileSize shape)
      : row_stride(round_up(sibling_set.block_columns, shape.columns) + sums_padding),
        sums_bytes(round_up(shape.rows * row_stride * byte_width(matmul.dtype), swizzle_period)),
        // The last sums can replace their own operands, unless more columns are still to come.
        operands_at((std::ssize(sibling_set.heroes) - (sibling_set.block_columns <= shape.columns ? 1 : 0)) *
                    sums_bytes) {}

  int64_t row_stride;
  int64_t sums_bytes;
  int64_t operands_at;
};

struct Choice {
  double seconds(SizeOf size_of) const {
    double longest = 0;
    for (const SiblingSet& sibling_set : blocking.sibling_sets) {
      double task = 0;
      for (const ContractOp hero : sibling_set.heroes)
        task += tile_seconds(methods.at(hero).effort, shape, size_of(blocking.matmul->k_extent()));
      const int64_t tiles = llvm::divideCeilSigned(sibling_set.block_columns, shape.columns);
      longest = std::max(longest, task * static_cast<double>(tiles));
    }
    const auto element_bytes = [&](ContractOp hero) { return methods.at(hero).effort.right.bytes; };
    return launch_seconds(longest, blocking.tasks(size_of),
                          right_bytes(*blocking.matmul, size_of, element_bytes));
  }

  Blocking blocking;
  TileSize shape;
  DenseMap<Operation*, TileMethod> methods = DenseMap<Operation*, TileMethod>();
  int64_t shared_bytes = 0; ///< This leaves out the row reductions.
};

class TiledGemm {
public:
  TiledGemm(Kernel& kernel, const Choice& choice)
      : kernel_(kernel), matmul_(*choice.blocking.matmul), choice_(choice),
        memory_(shared_for_matrices(kernel, choice.shared_bytes)),
        reductions_(kernel, matmul_, choice.shape.rows) {}

  void emit() {
    const auto run = [&](const Task& task) {
      SmallVector<AccumulatorReader> tiles;
      for (const ContractOp hero : task.sibling_set.heroes)
        tiles.push_back(multiply(hero, task, std::ssize(tiles)));
      kernel_.barrier();
      with_thread_anew(kernel_, [&] { choice_.blocking.finish(kernel_, task, tiles); });
    };
    choice_.blocking.for_each_task(kernel_, run, [&](const RowBlock& rows) { reductions_.compute(rows); });
  }

private:
  AccumulatorReader multiply(ContractOp op, const Task& task, int64_t number) {
    const Layout layout(matmul_, task.sibling_set, choice_.shape);
    const Buffer sums = memory_.from(number * layout.sums_bytes, matmul_.dtype);
    const TileMethod& method = choice_.methods.at(op);
    const int64_t width = choice_.shape.columns;

    const auto emit_tile = [&](const Index& first, const Index& count) {
      TileJob job{.kernel = kernel_,
                  .op = op,
                  .cores = method.effort.cores,
                  .first_column = (matrix_number(kernel_, op, task.rows.batch) *
                                   kernel_.indices.of(shape_of(op).back())) +
                                  task.first_column + first,
                  .k_extent = kernel_.indices.of(matmul_.k_extent()),
                  .left = left_side(task.rows),
                  .right = right_side(op, task.rows.batch, task.first_column + first, count),
                  .store = [&](const Index& row, const Index& column,
                               Val x) { sums.store_vector((row * layout.row_stride) + first + column, x); },
                  .operand_memory = memory_.from(layout.operands_at, DType::i8),
                  .operand_bytes = method.operand_bytes};
      with_thread_anew(kernel_, [&] { method.emit(job); });
    };
    if (task.sibling_set.block_columns <= width)
      emit_tile(0, task.columns);
    else
      kernel_.indices.for_each(task.columns, width, [&](const Index& first) {
        emit_tile(first, task.columns.is_multiple_of(width) ? width : min(task.columns - first, width));
      });
    return [=](const Index& row, const Index& column, const Lanes& lanes) {
      return sums.load((row * layout.row_stride) + column, lanes);
    };
  }

  bool is_k_major_operand(Value operand) const {
    const int64_t k_axis = type_of(operand).rank() - 1;
    return kernel_.adjacent_axis(operand).value_or(k_axis) == k_axis;
  }

  Side left_side(const RowBlock& rows) {
    return {choice_.shape.rows, rows.count, is_k_major_operand(matmul_.left),
            [=, this](const Index& row, const Index& k, const Lanes& lanes) {
              return reductions_.read(rows, row, k, lanes);
            }};
  }

  Side right_side(ContractOp op, const Coordinates& batch, const Index& first, const Index& count) {
    const Value right = op.getRhs();
    // Panels of one row are a plain matrix.
    const OperandStorage stored = right_storage_of(op);
    const bool is_plain = stored.panel_width == 1 && stored.layout == OperandLayout::row_major;
    return {choice_.shape.columns, count, is_plain || is_k_major_operand(right),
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

/// Gives nothing if tiles of this shape do not fit.
std::optional<Choice> choice_for(const Contractions& matmul, TileSize shape, const Target& target) {
  const int64_t step = matmul.is_quantized ? Target::panel_width : vector_lanes;
  Choice choice{Blocking(matmul, shape.rows, [&](const SiblingSet&) { return shape.columns; }, step), shape};
  for (const SiblingSet& sibling_set : choice.blocking.sibling_sets) {
    const Layout layout(matmul, sibling_set, shape);
    for (const ContractOp hero : sibling_set.heroes) {
      const std::optional<TileMethod> method = method_for(hero, shape, target);
      if (!method) return std::nullopt;
      choice.methods[hero] = *method;
      choice.shared_bytes = std::max({choice.shared_bytes, std::ssize(sibling_set.heroes) * layout.sums_bytes,
                                      layout.operands_at + method->operand_bytes});
    }
  }
  const int64_t bytes = round_up(choice.shared_bytes, 128) + RowReductions::shared_bytes(matmul, shape.rows);
  return bytes <= target.max_shared_bytes() ? std::optional(choice) : std::nullopt;
}

} // namespace

SmallVector<MatmulPlan> tiled_plans(const Contractions& matmul, const Target& target) {
  SmallVector<MatmulPlan> plans;
  for (const TileSize shape : shapes)
    if (const std::optional<Choice> choice = choice_for(matmul, shape, target))
      plans.push_back(
          {std::bind_front(&Choice::seconds, *choice), [choice = *choice](Launches& launches) mutable {
             if (const Contractions& own = *choice.blocking.matmul; own.sorted_experts > 0)
               choice.blocking.sorted.emplace(launches, own, choice.shape.rows);
             launches.add(tile_threads, [&](Kernel& kernel) { TiledGemm(kernel, choice).emit(); });
           }});
  return plans;
}

} // namespace fhc::cuda
