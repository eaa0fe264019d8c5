// Most scatters change their target directly. But many updates to few rows make long sums, and a 16-bit
// target would round after each update. Those are summed in blocks, as sums.h explains: a block of updates is
// added to partial sums, which are then flushed into the target and keep what its rounding leaves out.
#include "codegen/common/scatter.h"

#include "codegen/common/numerics.h"
#include "codegen/common/sums.h"

namespace fhc {
namespace {

constexpr int64_t max_plain_updates = 4096;
constexpr int64_t min_updates_in_block = 256;
/// With this many updates in a block for each row of the target, flushing all rows costs next to nothing.
constexpr int64_t updates_per_flushed_row = 32;

bool has_narrow_target(ScatterOp op) { return type_of(op).dtype != widened(type_of(op).dtype); }

/// Gives 0 if the updates go straight to the target.
int64_t updates_in_block(ScatterOp op) {
  const int64_t updates = element_count(listed_shape(op)).max();
  if (!op.getAccumulate() || !is_float(type_of(op).dtype) || updates <= 1) return 0;
  if (has_narrow_target(op)) return min_updates_in_block;
  const int64_t block =
      std::max(min_updates_in_block, updates_per_flushed_row * shape_of(op)[op.getAxis()].max());
  return updates > std::max(block, max_plain_updates) ? block : 0;
}

class LineScatter {
public:
  LineScatter(Kernel& kernel, ScatterOp op, const Line& line, Index share, int64_t shares)
      : kernel_(kernel), indices_(kernel.indices), op_(op), type_(type_of(op)), line_(line),
        share_(std::move(share)), shares_(shares), listed_(listed_shape(op)), target_(kernel.result(op)) {}

  void emit(const Buffer& partial_sums) {
    const Index count = indices_.of(element_count(listed_));
    const int64_t block = updates_in_block(op_);
    if (block == 0) return apply_updates(0, count, target_);
    if (has_narrow_target(op_)) return add_in_blocks(count, block, partial_sums);
    // A call with few updates must not pay for going over all rows.
    kernel_.code.branch(
        indices_.value(count) > block, [&] { return add_in_blocks(count, block, partial_sums), Vals(); },
        [&] { return apply_updates(0, count, target_), Vals(); });
  }

private:
  Index offset_of(const Index& position) const {
    return indices_.flatten(line_.through(position), type_.shape);
  }

  /// Runs `body` on the offset in the target and on the coordinates of each update that is in this share.
  void for_each_update(const Index& first, const Index& count,
                       function_ref<void(const Index&, const Coordinates&)> body) {
    indices_.for_each(count, [&](const Index& i) {
      const Coordinates item = indices_.unflatten(first + i, listed_);
      Coordinates of_index(ArrayRef(line_.before).take_front(op_.getBatchRank()));
      of_index.append(item);
      const Index position =
          kernel_.elements.position(op_.getIndices(), of_index, {}, type_.shape[op_.getAxis()]);
      const auto run = [&] { body(offset_of(position), line_.through(item)); };
      if (shares_ == 1) return run();
      kernel_.code.when(eq(indices_.value(position % shares_), indices_.value(share_)), run);
    });
  }

  /// Runs `body` at least once on each offset that those updates reach. A 16-bit target is summed in blocks
  /// however many rows it has, so with many it follows the updates.
  void for_each_reached(const Index& first, const Index& count, function_ref<void(const Index&)> body) {
    if (has_narrow_target(op_) && type_.shape[op_.getAxis()].max() > min_updates_in_block)
      return for_each_update(first, count, [&](const Index& offset, const Coordinates&) { body(offset); });
    indices_.for_each(indices_.of(type_.shape[op_.getAxis()]) - share_, shares_,
                      [&](const Index& row) { body(offset_of(row + share_)); });
  }

  void apply_updates(const Index& first, const Index& count, const Buffer& into) {
    for_each_update(first, count, [&](const Index& offset, const Coordinates& update) {
      Val value = kernel_.elements.at(op_.getUpdates(), update, line_.lanes);
      if (op_.getAccumulate())
        value = apply(Function::add, {into.load(offset, line_.lanes), value}, into.dtype());
      into.store(offset, value, line_.lanes);
    });
  }

  void add_in_blocks(const Index& count, int64_t block, const Buffer& partial_sums) {
    const Val zero = identity_of(kernel_.code, Function::add, partial_sums.dtype());
    for_each_reached(0, count, [&](const Index& offset) { partial_sums.store(offset, zero, line_.lanes); });
    indices_.for_each(count, block, [&](const Index& first) {
      const Index length = min(count - first, block);
      apply_updates(first, length, partial_sums);
      for_each_reached(first, length, [&](const Index& offset) {
        const Val before = target_.load(offset, line_.lanes);
        const Compensated added =
            add_compensated(before, partial_sums.load(offset, line_.lanes), type_.dtype);
        target_.store(offset, added.total, line_.lanes);
        partial_sums.store(offset, added.remainder, line_.lanes);
      });
    });
  }

  Kernel& kernel_;
  IndexBuilder& indices_;
  ScatterOp op_;
  const fh::Type& type_;
  const Line& line_;
  Index share_;
  int64_t shares_;
  Shape listed_;
  Buffer target_;
};

} // namespace

Shape listed_shape(ScatterOp op) {
  const Shape& shape = shape_of(op.getIndices());
  return subshape(shape, op.getBatchRank(), std::ssize(shape));
}

int64_t partial_sum_count(ScatterOp op) {
  return updates_in_block(op) == 0 ? 0 : element_count(shape_of(op)).max();
}

void scatter_line(Kernel& kernel, ScatterOp op, const Line& line, const Buffer& partial_sums,
                  const Index& share, int64_t shares) {
  LineScatter(kernel, op, line, share, shares).emit(partial_sums);
}

} // namespace fhc
