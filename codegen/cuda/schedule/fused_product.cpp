// A small GEMM by a single block. Each weight is used by only one warp, so it goes straight from global
// memory into a register.
#include "codegen/cuda/schedule/fused_product.h"

#include "codegen/common/numerics.h"
#include "codegen/cuda/gemm/warp_tile.h"
#include "compiler/ir/properties.h"

namespace fhc::cuda {
namespace {

/// On tensor cores the weights are the first operand, so that a tile's rows need only be a multiple of eight.
constexpr int64_t fragment_columns = 16;
constexpr int64_t fragment_rows = 8;
/// Two `mma` may take their k in any order, so each lane loads one vector of each operand for both.
constexpr int64_t fragment_k = 16;

/// The extents of a contraction's tile: [batches, rows, K] times [batches, columns, K].
struct Extents {
  Extents(ContractOp op, const Shape& tile)
      : batch_shape(subshape(tile, 0, type_of(op.getRhs()).rank() - 2)),
        batches(element_count(batch_shape).value()), columns(tile.back().value()),
        rows(element_count(tile).value() / batches / columns),
        k_extent(shape_of(op.getLhs()).back().value()) {}

  Shape batch_shape;
  int64_t batches;
  int64_t columns;
  int64_t rows;
  int64_t k_extent;
};

/// Reads a vector along K from `first` on, with zeros past the end. Unless `is_ragged` is set, the vector
/// must lie within K.
Val read_along_k(IndexBuilder& indices, const Index& first, int64_t lanes, int64_t k_extent, bool is_ragged,
                 function_ref<Val(const Index& k, const Lanes&)> read) {
  if (k_extent % lanes != 0)
    return each_lane(lanes,
                     [&](int64_t i) { return read_along_k(indices, first + i, 1, k_extent, true, read); });
  const Val x =
      read((is_ragged ? min(first, k_extent - lanes) : first).along_lanes(lanes), {lanes}).spread(lanes);
  return is_ragged ? select(indices.value(first) < k_extent, x, 0) : x;
}

Index clamped(const Index& i, int64_t count, int64_t step) {
  return count % step == 0 ? i : min(i, count - 1);
}

/// The plan for CUDA cores. Each item is one column of a group of rows, and `k_threads` adjacent threads
/// split its K.
struct Dots {
  Dots(Extents extents, int64_t threads, int64_t least_k_threads)
      : e(std::move(extents)), lanes(lanes_along(e.k_extent)), rows(std::min(e.rows, fragment_rows)),
        items{e.batches, llvm::divideCeilSigned(e.rows, rows), e.columns},
        count(element_count(items).value()),
        k_threads(std::min(
            {std::max(least_k_threads, static_cast<int64_t>(llvm::bit_floor<uint64_t>(threads / count))),
             static_cast<int64_t>(llvm::PowerOf2Ceil(e.k_extent / lanes)), warp_size})),
        per_iteration(threads / k_threads), iterations(llvm::divideCeilSigned(count, per_iteration)),
        steps(llvm::divideCeilSigned(e.k_extent, k_threads * lanes)) {}

  /// Gives the batch, the group of rows and the column that this thread takes in an iteration.
  Coordinates item(Kernel& kernel, const Index& iteration) const {
    return kernel.indices.unflatten(
        clamped((iteration * per_iteration) + (kernel.thread / k_threads), count, per_iteration), items);
  }
  Val read(Kernel& kernel, const Index& step, function_ref<Val(const Index&, const Lanes&)> operand) const {
    return read_along_k(kernel.indices, ((step * k_threads) + (kernel.thread % k_threads)) * lanes, lanes,
                        e.k_extent, e.k_extent % (k_threads * lanes) != 0, operand);
  }

  Extents e;
  int64_t lanes;
  int64_t rows; ///< A group has this many rows.
  Shape items;
  int64_t count;
  int64_t k_threads;
  int64_t per_iteration;
  int64_t iterations;
  int64_t steps;
};

bool suits_tensor_cores(ContractOp op, const Extents& extents) {
  return may_round(op) && 2 * extents.rows > fragment_rows;
}

class FusedProduct {
public:
  FusedProduct(Kernel& kernel, ContractOp op, const Tile& tile, const SharedMatrixTile& left,
               const SharedMatrixTile& sums)
      : kernel_(kernel), indices_(kernel.indices), op_(op), e_(op, tile.shape),
        batches_{Coordinates(ArrayRef(tile.origin).take_front(e_.batch_shape.size())), e_.batch_shape},
        left_(left), sums_(sums) {}

  void by_dots(const Vals& held) const {
    // Eight threads along K load weights from memory in whole cache lines.
    const Dots dots(e_, kernel_.threads, held.empty() ? 8 : 1);
    const auto repeat = [&](int64_t count, Vals carried, function_ref<Vals(Index, const Vals&)> body) {
      if (held.empty()) return indices_.fold(count, 1, carried, body);
      for (int64_t i = 0; i < count; ++i) carried = body(i, carried);
      return carried;
    };
    const Val zeros =
        identity_of(kernel_.code, Function::add, type_of(op_->getResult(0)).dtype).spread(dots.lanes);
    const Val* next_held = held.begin();
    repeat(dots.iterations, {}, [&](const Index& iteration, const Vals&) {
      const Coordinates item = dots.item(kernel_, iteration);
      const auto row = [&](size_t i) {
        return (item[0] * e_.rows) + clamped((item[1] * dots.rows) + i, e_.rows, dots.rows);
      };
      const Vals parts = repeat(dots.steps, Vals(dots.rows, zeros), [&](const Index& step, Vals so_far) {
        const Val weights = held.empty() ? dots.read(kernel_, step, right(item[0], item[2])) : *next_held++;
        for (const auto [i, sum] : llvm::enumerate(so_far))
          sum = mul_add(dots.read(kernel_, step, left(row(i))), weights, sum);
        return so_far;
      });
      const Vals totals = llvm::map_to_vector(parts, [&](Val part) {
        return kernel_.combine_lanes(fold_lanes(part, std::plus<>()), std::plus<>(), 1, dots.k_threads);
      });
      kernel_.code.when(eq(indices_.value(kernel_.thread % dots.k_threads), 0), [&] {
        for (const auto [i, total] : llvm::enumerate(totals))
          sums_.buffer.store(sums_.offset(row(i), item[2]), total);
      });
      return Vals();
    });
  }

  /// A warp takes 16 columns of up to 32 rows, or of fewer if warps would be left over.
  void by_fragments() const {
    const int64_t across = llvm::divideCeilSigned(e_.columns, fragment_columns);
    const int64_t all_down = llvm::divideCeilSigned(e_.rows, fragment_rows);
    const int64_t groups =
        std::clamp(kernel_.warps() / (e_.batches * across), llvm::divideCeilSigned(all_down, 4), all_down);
    const int64_t down = llvm::divideCeilSigned(all_down, groups);
    const Shape warp_tiles = {e_.batches, llvm::divideCeilSigned(all_down, down), across};
    kernel_.for_each_from(
        kernel_.warp, element_count(warp_tiles).value(), kernel_.warps(), [&](const Index& number) {
          const Coordinates warp_tile = indices_.unflatten(number, warp_tiles);
          // Past the end, the last row and column are computed and stored again.
          const auto row = [&](int64_t i, const Index& within) {
            return (warp_tile[0] * e_.rows) + clamped((((warp_tile[1] * down) + i) * fragment_rows) + within,
                                                      e_.rows, down * fragment_rows);
          };
          const auto column = [&](int64_t half) {
            return clamped((warp_tile[2] * fragment_columns) + (8 * half) + (kernel_.lane / 4), e_.columns,
                           fragment_columns);
          };
          const Vals totals = multiply_warp_tile(
              warp_tile[0], {column(0), column(1)},
              llvm::map_to_vector(llvm::seq(down), [&](int64_t i) { return row(i, kernel_.lane / 4); }));
          for (int64_t i = 0; i < 4 * down; ++i)
            sums_.buffer.store(sums_.offset(row(i / 4, (kernel_.lane % 4 * 2) + (i % 2)), column(i / 2 % 2)),
                               totals[i]);
        });
  }

private:
  using Reader = std::function<Val(const Index& k, const Lanes&)>;

  Reader left(const Index& row) const {
    return [=, this](const Index& k, const Lanes& lanes) {
      return left_.buffer.load(left_.offset(row, k), lanes);
    };
  }
  Reader right(const Index& batch, const Index& column) const {
    return [=, this](const Index& k, const Lanes& lanes) {
      Coordinates at = batches_.at(indices_, batch);
      at.append({column, k});
      return kernel_.elements.at(op_->getOperand(1), at, lanes);
    };
  }

  /// `columns` and `rows` are those that this lane reads. Two chunks of K are in flight at a time.
  Vals multiply_warp_tile(const Index& batch, ArrayRef<Index> columns, ArrayRef<Index> rows) const {
    const int64_t per_iteration = e_.k_extent > fragment_k ? 2 * fragment_k : fragment_k;
    const Vals zeros(4 * rows.size(), identity_of(kernel_.code, Function::add, DType::f32));
    return indices_.fold(e_.k_extent, per_iteration, zeros, [&](const Index& first, Vals totals) {
      for (int64_t chunk = 0; chunk < per_iteration; chunk += fragment_k) {
        const auto words = [&](const Reader& operand) {
          const Val x = read_along_k(indices_, first + chunk + (kernel_.lane % 4 * vector_lanes),
                                     vector_lanes, e_.k_extent, e_.k_extent % per_iteration != 0, operand);
          return llvm::map_to_vector(llvm::seq(vector_lanes),
                                     [&](int64_t i) { return tf32_word(lane_of(x, i)); });
        };
        const Vals upper = words(right(batch, columns[0]));
        const Vals lower = words(right(batch, columns[1]));
        for (const auto [i, row] : llvm::enumerate(rows)) {
          const Vals x = words(left(row));
          const llvm::MutableArrayRef<Val> own = llvm::MutableArrayRef<Val>(totals).slice(4 * i, 4);
          for (const int k : {0, 2})
            llvm::copy(multiply_fragments(DType::f32, {upper[k], lower[k], upper[k + 1], lower[k + 1]},
                                          {x[k], x[k + 1]}, own),
                       own.begin());
        }
      }
      return totals;
    });
  }

  Kernel& kernel_;
  IndexBuilder& indices_;
  ContractOp op_;
  Extents e_;
  Tile batches_;
  const SharedMatrixTile& left_;
  const SharedMatrixTile& sums_;
};

} // namespace

Vals hold_weights(Kernel& kernel, ContractOp op, const Shape& tile, int64_t& registers) {
  const Dots dots(Extents(op, tile), kernel.threads, 1);
  const int64_t needed = dots.iterations * dots.steps * dots.lanes * byte_width(type_of(op).dtype) / 4;
  if (!dots.e.batch_shape.empty() || 2 * dots.e.rows > fragment_rows || needed > registers) return {};
  registers -= needed;
  Vals held;
  for (int64_t iteration = 0; iteration < dots.iterations; ++iteration)
    for (int64_t step = 0; step < dots.steps; ++step)
      held.push_back(dots.read(kernel, step, [&](const Index& k, const Lanes& lanes) {
        return kernel.elements.at(op.getRhs(), {dots.item(kernel, iteration)[2], k}, lanes);
      }));
  return held;
}

SharedMatrixTile multiply_tile(Kernel& kernel, ContractOp op, const Tile& tile, const SharedMatrixTile& left,
                               const Vals& held) {
  // The stride keeps the sums of a fragment in different banks.
  const SharedMatrixTile sums(kernel, op, tile, 16, 4);
  const FusedProduct product(kernel, op, tile, left, sums);
  if (suits_tensor_cores(op, {op, tile.shape}))
    product.by_fragments();
  else
    product.by_dots(held);
  return sums;
}

} // namespace fhc::cuda
