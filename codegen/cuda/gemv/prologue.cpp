// The block can do nothing else during the prologue, so it is built for latency: a thread issues the loads of
// several steps at once, and all warps share a reduction, such as a norm's.
#include "codegen/cuda/gemv/prologue.h"

#include "codegen/common/numerics.h"
#include "codegen/common/sums.h"
#include "codegen/cuda/bytes.h"

namespace fhc::cuda {
namespace {

/// A wide block has few registers for each thread.
int64_t most_steps_at_once(int64_t threads) { return threads > 256 ? 2 : 4; }

class RowPrologue {
public:
  RowPrologue(Kernel& kernel, const Contractions& matmul, int64_t block_rows)
      : kernel_(kernel), indices_(kernel.indices), matmul_(matmul), block_rows_(block_rows),
        k_extent_(indices_.of(matmul.k_extent())) {
    const int64_t steps =
        std::max<int64_t>(llvm::divideCeilSigned(deposited_steps(matmul), kernel.threads), 1);
    at_once_ =
        llvm::divideCeilSigned(steps, llvm::divideCeilSigned(steps, most_steps_at_once(kernel.threads)));
    find_reductions(matmul.left);
  }

  /// Loads the chosen inputs, which would otherwise be asked for only after the reductions.
  void begin_row(const RowBlock& rows, const Index& row, function_ref<bool(Value)> is_chosen) {
    row_ = rows.batch;
    row_.append(indices_.unflatten(rows.first + (rows.count == block_rows_ ? row : min(row, rows.count - 1)),
                                   matmul_.row_shape));
    if (ceil_div(k_extent_, values_at_once()) != 1) return;
    for (const Value input : inputs_)
      if (type_of(input).dtype == matmul_.dtype && is_chosen(input)) read(input, 0, zero());
  }

  void emit(const RowBlock& rows, StepSink deposit) {
    indices_.for_each(indices_.of(Dim(block_rows_)), [&](const Index& row) {
      begin_row(rows, row, [](Value) { return true; });
      for (const ReduceOp op : reductions_) reduce(op, row);
      if (deposit) hand_over(row, deposit);
    });
  }

private:
  int64_t values_at_once() const { return at_once_ * kernel_.threads * vector_lanes; }
  Val zero() const { return identity_of(kernel_.code, Function::add, matmul_.dtype); }
  Index step_of(const Index& first, int64_t iteration) const {
    return (first / vector_lanes) + kernel_.thread + (iteration * kernel_.threads);
  }

  /// Finds the reductions of whole rows that `value` depends on, and returns whether there is one.
  bool find_reductions(Value value) {
    if (const auto known = is_late_.find(value); known != is_late_.end()) return known->second;
    Operation* op = value.getDefiningOp();
    if (op == nullptr) return false;
    const Shape& left = shape_of(matmul_.left);
    auto reduction = dyn_cast<ReduceOp>(op);
    const bool is_shared = reduction && shape_of(reduction.getInput()) == left &&
                           reduction.getAxes() == ArrayRef<int64_t>(std::ssize(left) - 1);
    bool is_late = is_shared;
    for (const Value operand : op->getOperands()) is_late |= find_reductions(operand);
    if (is_shared) reductions_.push_back(reduction);
    if (is_late && isa<MapOp>(op) && shape_of(value) == left)
      for (const Value operand : op->getOperands())
        if (!is_late_.lookup(operand)) inputs_.push_back(operand);
    return is_late_[value] = is_late;
  }

  /// Computes this thread's steps of `value` from k = `first` on. The element emitter caches them for later
  /// reads.
  Vals read(Value value, const Index& first, Val filler) const {
    return llvm::map_to_vector(llvm::seq(at_once_), [&](int64_t iteration) {
      const auto elements = [&](const Index& k, const Lanes& lanes) {
        Coordinates at = row_;
        at.push_back(k);
        return kernel_.elements.at(value, at, lanes).spread(lanes.count);
      };
      const Index k = step_of(first, iteration) * vector_lanes;
      return read_step(indices_, k, k_extent_, k_extent_.is_multiple_of(values_at_once()) ? Val() : filler,
                       elements);
    });
  }

  void reduce(ReduceOp op, const Index& row) {
    const DType dtype = type_of(op).dtype;
    const Val identity = identity_of(kernel_.code, op.getFunction(), dtype);
    const auto combine = [&](Val a, Val b) { return apply(op.getFunction(), {a, b}, dtype); };
    const Val own = indices_.fold(
        k_extent_, values_at_once(), {identity},
        [&](const Index& first, Vals total) {
          for (const Val& step : read(op.getInput(), first, identity))
            total[0] = combine(total[0], fold_lanes(step, combine));
          return total;
        },
        iterations_in_block(op, matmul_.k_extent().max() / values_at_once(), at_once_))[0];
    Val total = kernel_.combine_lanes(own, combine);
    if (const int64_t warps = kernel_.warps(); warps > 1) {
      const Buffer totals = kernel_.shared(dtype, block_rows_ * warps);
      kernel_.code.when(eq(indices_.value(kernel_.lane), 0),
                        [&] { totals.store((row * warps) + kernel_.warp, total); });
      kernel_.barrier();
      total = kernel_.combine_lanes(totals.load((row * warps) + (kernel_.lane % warps)), combine, 1, warps);
    }
    kernel_.elements.bind(op, [total, row = row_](const Coordinates& at, const Lanes&) {
      return ArrayRef(at).drop_back() == ArrayRef(row) && total.builder().is_visible(total.value()) ? total
                                                                                                    : Val();
    });
  }

  void hand_over(const Index& row, StepSink deposit) {
    indices_.for_each(k_extent_, values_at_once(), [&](const Index& first) {
      for (const auto [iteration, values] : llvm::enumerate(read(matmul_.left, first, zero()))) {
        const Index step = step_of(first, static_cast<int64_t>(iteration));
        const auto store = [&, &values = values] { deposit(row, step, values); };
        if (k_extent_.is_multiple_of(values_at_once()))
          store();
        else
          kernel_.code.when(indices_.value((step - kernel_.lane) * vector_lanes) < indices_.value(k_extent_),
                            store);
      }
    });
  }

  Kernel& kernel_;
  IndexBuilder& indices_;
  const Contractions& matmul_;
  int64_t block_rows_;
  Index k_extent_;
  int64_t at_once_ = 1;
  SmallVector<ReduceOp> reductions_; ///< Each comes after those that it needs.
  /// These are combined with the reductions' results, and can be loaded earlier.
  SmallVector<Value> inputs_;
  DenseMap<Value, bool> is_late_;
  Coordinates row_;
};

} // namespace

void read_ahead(Kernel& kernel, const Contractions& matmul, const RowBlock& rows,
                const llvm::DenseSet<Value>& chosen) {
  RowPrologue(kernel, matmul, 1).begin_row(rows, 0, [&](Value input) { return chosen.contains(input); });
}

void compute_rows(Kernel& kernel, const Contractions& matmul, int64_t block_rows, const RowBlock& rows,
                  StepSink deposit) {
  RowPrologue(kernel, matmul, block_rows).emit(rows, deposit);
}

} // namespace fhc::cuda
