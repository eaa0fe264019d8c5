#include "codegen/cpu/matmul/quantized_activations.h"

#include "codegen/common/numerics.h"
#include "compiler/analysis/operands.h"

namespace fhc::cpu {
namespace {

Val lane_range(Val x, int64_t first, int64_t count) {
  return pick_lanes(x, x, llvm::to_vector(llvm::seq(first, first + count)));
}

Val joined(ArrayRef<Val> parts) {
  if (parts.size() == 1) return parts[0];
  const Val front = joined(parts.take_front(parts.size() / 2));
  return pick_lanes(front, joined(parts.drop_front(parts.size() / 2)),
                    llvm::to_vector(llvm::seq(2 * front.lanes())));
}

/// Adds the upper half of the lanes to the lower until `lanes` remain.
Val folded_to(int64_t lanes, Val x) {
  if (x.lanes() == lanes) return x;
  const Val low = lane_range(x, 0, x.lanes() / 2);
  return folded_to(lanes, low + lane_range(x, x.lanes() / 2, x.lanes() / 2));
}

} // namespace

QuantizedActivations::QuantizedActivations(Kernel& kernel, int64_t capacity, int64_t depth)
    : depth(depth), units(llvm::divideCeilSigned(depth, Format::unit)), kernel_(kernel) {
  const auto need = [&](const Sum& sum) {
    if (!llvm::is_contained(sums_, sum)) sums_.push_back(sum);
  };
  for (ContractOp hero : kernel.op.getOps<ContractOp>()) {
    const Format format = right_storage_of(hero).format();
    const Runs plan(format, kernel.target.dots);
    const bool as_halves = plan.dots == Dots::halves;
    if (std::optional<int64_t>& at = as_halves ? halves_at_ : bytes_at_; !at)
      at = std::exchange(record_words_, record_words_ + ((as_halves ? 2 : 1) * Interleaving::unit_steps));
    for (const Run& run : plan.runs) {
      if (run.centre != 0) need({run.steps, run.centre, plan.dots == Dots::pairs});
      if (run.adds_offset) need({plan.groups[run.group]});
    }
  }
  record_words_ += std::ssize(sums_);
  words_ = kernel.scratch(DType::i32, round_up(capacity, tile_rows) * units * record_words_);
  reals_ = words_.from(0, DType::f32);
}

Index QuantizedActivations::record(const Index& tile, const Index& row, const Index& unit) const {
  return ((((tile * units) + unit) * tile_rows) + row) * record_words_;
}

Index QuantizedActivations::word_of(const Index& record, const Sum& sum) const {
  return record + record_words_ - (sums_.end() - llvm::find(sums_, sum));
}

Val QuantizedActivations::start(const Index& record, Dots dots, const Run& run) const {
  return run.centre == 0 ? Val() : words_.load(word_of(record, {run.steps, run.centre, dots == Dots::pairs}));
}

Val QuantizedActivations::sum(const Index& record, const Steps& group) const {
  return reals_.load(word_of(record, {group}));
}

void QuantizedActivations::pack(const Index& rows, Read read) const {
  IndexBuilder& indices = kernel_.indices;
  const int64_t lanes = kernel_.target.lanes();
  const Val zeros = kernel_.code.constant(Builder::vector_of(kernel_.code.ops.getF32Type(), lanes), 0);
  indices.for_each(rows, [&](const Index& row) {
    const auto pack_unit = [&](const Index& unit, int64_t count) {
      // The values wait in the scratch, so that their producers are emitted once.
      const Buffer waiting = kernel_.scratch(DType::f32, Format::unit);
      for (int64_t i = round_up(count, lanes); i < Format::unit; i += lanes) waiting.store_vector(i, zeros);
      indices.for_each_vector(count, lanes, [&](const Index& i, const Lanes& active) {
        const Val value = read(row, (unit * Format::unit) + i, active);
        waiting.store(i, active.mask ? select(active.mask, value, 0) : value, {lanes});
      });
      Vals values;
      for (int64_t i = 0; i < Format::unit; i += lanes) values.push_back(waiting.load_vector(i, lanes));
      quantize_unit(record(row / tile_rows, row % tile_rows, unit), values);
    };
    indices.for_each(depth / Format::unit, [&](const Index& unit) { pack_unit(unit, Format::unit); });
    if (depth % Format::unit != 0) pack_unit(indices.of(Dim(units - 1)), depth % Format::unit);
  });
}

void QuantizedActivations::quantize_unit(const Index& record, const Vals& values) const {
  OpBuilder& ops = kernel_.code.ops;
  const auto larger = [](Val a, Val b) { return max(a, b); };
  const Val unit = joined(values);
  const ByteScale rounding(fold_lanes(magnitude_bits(unit), larger));
  const Val scale = rounding.step;
  reals_.store(record, scale);
  const Val codes = cast_to<mlir::arith::TruncIOp>(ops.getI16Type(), rounding.codes(unit));
  if (bytes_at_)
    words_.from(record + *bytes_at_, DType::i8)
        .store_vector(0, cast_to<mlir::arith::TruncIOp>(ops.getI8Type(), codes));
  if (halves_at_) {
    SmallVector<int64_t> even_first;
    for (int64_t i = 0; i < Format::unit; i += Interleaving::step_values)
      even_first.append({i, i + 2, i + 1, i + 3});
    words_.store_vector(record + *halves_at_,
                        reinterpret(ops.getI32Type(), pick_lanes(codes, codes, even_first)));
  }

  for (const Sum& sum : sums_) {
    constexpr int64_t width = Interleaving::step_values;
    const Val step = folded_to(width, lane_range(codes, sum.steps.first * width, sum.steps.count * width));
    const Val even = pick_lanes(step, step, {0, 2});
    const Val halves = even + pick_lanes(step, step, {1, 3});
    const Val total = cast_to<mlir::arith::ExtSIOp>(ops.getI32Type(),
                                                    fold_lanes(halves, [](Val a, Val b) { return a + b; }));
    if (sum.centre == 0)
      reals_.store(word_of(record, sum), convert(total, DType::i32, DType::f32) * scale);
    else
      words_.store(word_of(record, sum),
                   sum.in_halves ? reinterpret(ops.getI32Type(), halves * -sum.centre) : total * -sum.centre);
  }
}

} // namespace fhc::cpu
