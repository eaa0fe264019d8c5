// Block-wide reductions of many elements into few, such as a bias's gradient or a sum of squares.
//
// Each result gets a team of threads, up to a whole block, so that the teams together fill the GPU. The
// members take the elements round-robin: in a team of 64, member 3 adds elements 3, 67, 131 and so on. They
// then combine their parts by shuffles and through shared memory, in an order that depends only on the
// shapes.
#include "codegen/common/numerics.h"
#include "codegen/common/sums.h"
#include "codegen/cuda/loop.h"
#include "compiler/analysis/memory_order.h"
#include "compiler/ir/properties.h"

namespace fhc::cuda {
namespace {

/// This many members together read 128 adjacent bytes.
constexpr int64_t least_team_along_rows = 8;
/// This leaves two teams in a block, whose adjacent vectors fill a sector.
constexpr int64_t largest_team_across_rows = loop_threads / 2;

Shape reduced_extents(ReduceOp op) { return extents(shape_of(op.getInput()), to_axes(op.getAxes())); }

/// A member takes this many elements of the operand at a time.
int64_t lanes_of_operand(ReduceOp op) {
  const Shape& shape = shape_of(op.getInput());
  return is_along_rows(op) ? lanes_along(shape[last_long_axis(shape).value_or(0)]) : 1;
}

class Teams {
public:
  /// Accesses must coalesce. So adjacent threads belong to one team for a reduction along rows, and otherwise
  /// to adjacent teams.
  Teams(Kernel& kernel, int64_t size, bool along_rows, int64_t part_bytes)
      : in_block(kernel.threads / size), number(along_rows ? kernel.thread / size : kernel.thread % in_block),
        member(along_rows ? kernel.thread % size : kernel.thread / in_block), kernel_(kernel), size_(size),
        stride_(along_rows ? 1 : in_block) {
    if (spans_warps()) parts_ = kernel.shared(DType::i8, kernel.threads * part_bytes);
  }

  /// Computes one result. The whole block must call this.
  Val total(ReduceOp op, const Coordinates& coordinates, const Lanes& lanes) const {
    IndexBuilder& indices = kernel_.indices;
    const DType dtype = type_of(op).dtype;
    const auto combine = [&](Val a, Val b) { return apply(op.getFunction(), {a, b}, dtype); };
    const Shape reduced = reduced_extents(op);
    const int64_t along = lanes_of_operand(op);
    const Lanes read{std::max(along, lanes.count)};
    const Val own = kernel_.fold_from(
        member, indices.of(element_count(reduced)) / along, size_,
        {identity_of(kernel_.code, op.getFunction(), dtype).spread(read.count)},
        [&](const Index& i, const Vals& so_far) {
          Coordinates source = coordinates;
          for (const auto [axis, position] :
               llvm::zip(op.getAxes(), indices.unflatten((i * along).along_lanes(along), reduced)))
            source[axis] = position;
          return Vals{combine(so_far[0], kernel_.elements.at(op.getInput(), source, read))};
        },
        iterations_in_block(op, element_count(reduced).max() / along / size_))[0];
    const Val in_warp = kernel_.combine_lanes(along > 1 ? fold_lanes(own, combine) : own, combine, stride_,
                                              std::min(size_ * stride_, warp_size));
    return spans_warps() ? across_warps(in_warp, dtype, combine) : in_warp;
  }

  const int64_t in_block;
  const Index number; ///< This numbers the team within the block.
  const Index member;

private:
  bool spans_warps() const { return size_ > 1 && size_ * stride_ > warp_size; }

  Val across_warps(Val own, DType dtype, function_ref<Val(Val, Val)> combine) const {
    const Buffer parts = parts_.from(0, dtype);
    const int64_t lanes = own.lanes();
    const int64_t step = std::max(stride_, warp_size);
    const int64_t count = size_ * stride_ / step;
    parts.store_vector(kernel_.thread * lanes, own);
    kernel_.barrier();
    const Index first = (kernel_.thread / (step * count) * (step * count)) + (kernel_.thread % step);
    Val total = parts.load_vector(first * lanes, lanes);
    for (int64_t i = 1; i < count; ++i)
      total = combine(total, parts.load_vector((first + (i * step)) * lanes, lanes));
    kernel_.barrier();
    return total;
  }

  Kernel& kernel_;
  int64_t size_;
  int64_t stride_; ///< Consecutive members are this many threads apart.
  Buffer parts_;
};

/// Gives the smallest team that occupies `ample_threads`, but no more members than there are elements to
/// take.
int64_t team_size(ArrayRef<ReduceOp> reductions, int64_t teams, int64_t ample_threads, bool along_rows) {
  int64_t iterations = 1;
  for (const ReduceOp op : reductions)
    iterations = std::max(iterations, element_count(reduced_extents(op)).max() / lanes_of_operand(op));
  const auto useful = static_cast<int64_t>(llvm::PowerOf2Ceil(iterations));
  const auto wanted = static_cast<int64_t>(llvm::PowerOf2Ceil(std::max<int64_t>(ample_threads / teams, 1)));
  if (!along_rows) return std::min({useful, wanted, largest_team_across_rows});
  // Once each lane has several iterations, a whole warp costs no more than a part of one.
  const int64_t least = std::clamp(useful / 4, least_team_along_rows, warp_size);
  return std::min({useful, std::max(wanted, least), loop_threads});
}

} // namespace

void for_each_reduced(Kernel& kernel, ArrayRef<Value> values, ArrayRef<ReduceOp> reductions, const Tile& tile,
                      ElementBody body) {
  IndexBuilder& indices = kernel.indices;
  const bool along_rows = llvm::any_of(reductions, is_along_rows);
  const int64_t lanes = along_rows ? 1 : lanes_in(tile, shape_of(values.front()));
  const Dim elements = element_count(tile.shape);
  const int64_t most = elements.max() / lanes;
  int64_t widest = 0;
  for (const ReduceOp op : reductions) widest = std::max(widest, byte_width(type_of(op->getResult(0)).dtype));
  const Teams teams(kernel,
                    team_size(reductions, std::max<int64_t>(most, 1), tile.ample_threads(), along_rows),
                    along_rows, lanes * widest);
  for (const ReduceOp op : reductions)
    kernel.elements.bind(op->getResult(0), [teams, op](const Coordinates& at, const Lanes& active) {
      return teams.total(op, at, active);
    });

  const Index count = indices.of(elements) / lanes;
  kernel.for_each_task(
      ceil_div(count, teams.in_block), llvm::divideCeilSigned(most, teams.in_block), [&](const Index& task) {
        // Teams past the end repeat the last result, so that all threads reach the barriers.
        const Index item = (task * teams.in_block) + teams.number;
        const Index kept = count.is_multiple_of(teams.in_block) ? item : min(item, count - 1);
        const Coordinates at = tile.at(indices, (kept * lanes).along_lanes(lanes));
        for (const Value value : values) kernel.elements.at(value, at, {lanes});
        if (kernel.overwrites_argument) kernel.barrier();
        kernel.code.when(eq(indices.value(teams.member), 0) & (indices.value(item) < indices.value(count)),
                         [&] { body(at, {lanes}); });
      });
  for (const ReduceOp op : reductions)
    kernel.elements.bind(op->getResult(0), [](const Coordinates&, const Lanes&) { return Val(); });
}

} // namespace fhc::cuda
