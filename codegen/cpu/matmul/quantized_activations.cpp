#include "codegen/cpu/matmul/quantized_activations.h"

#include "codegen/common/numerics.h"
#include "codegen/cpu/microkernels/byte_dots.h"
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

/// Lane i of the result is the greatest lane of vector i. There are as many vectors as lanes.
Val greatest_of_each(ArrayRef<Val> vectors) {
  if (vectors.size() == 1) return vectors[0];
  const Val front = greatest_of_each(vectors.take_front(vectors.size() / 2));
  const Val back = greatest_of_each(vectors.drop_front(vectors.size() / 2));
  const auto every_other = [&](int64_t first) {
    return pick_lanes(front, back, llvm::map_to_vector(llvm::seq(front.lanes()), [&](int64_t i) {
                        return (2 * i) + first;
                      }));
  };
  const Val even = every_other(0);
  return max(even, every_other(1));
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

// From a unit's values through its scale to its sums is one long chain of dependent steps. So a group of
// units is read first, a vector of their scales is found at once, and only then is each unit rounded.
void QuantizedActivations::pack(const Index& rows, Read read) const {
  IndexBuilder& indices = kernel_.indices;
  const int64_t lanes = kernel_.target.lanes();
  const Val zeros = kernel_.code.constant(Builder::vector_of(kernel_.code.ops.getF32Type(), lanes), 0);
  const Buffer waiting = kernel_.scratch(DType::f32, lanes * Format::unit);
  const Buffer steps = kernel_.scratch(DType::f32, lanes);
  const auto values_of = [&](const Index& number) {
    Vals values;
    for (int64_t i = 0; i < Format::unit; i += lanes)
      values.push_back(waiting.load_vector((number * Format::unit) + i, lanes));
    return values;
  };
  indices.for_each(rows, [&](const Index& row) {
    indices.for_each(units, lanes, [&](const Index& first) {
      const Index count = units % lanes == 0 ? lanes : min(units - first, lanes);
      for (int64_t i = 0; depth % Format::unit != 0 && i < Format::unit; i += lanes)
        waiting.store_vector(((count - 1) * Format::unit) + i, zeros);
      const Index length = depth % Format::unit == 0
                               ? count * Format::unit
                               : min(depth - (first * Format::unit), count * Format::unit);
      indices.for_each_vector(length, lanes, [&](const Index& i, const Lanes& active) {
        const Val value = read(row, (first * Format::unit) + i, active);
        waiting.store(i, active.mask ? select(active.mask, value, 0) : value, {lanes});
      });
      // In a short group the last lanes are never read, so the scratch may hold anything there.
      Vals largest;
      for (int64_t number = 0; number < lanes; ++number) {
        const Vals values = values_of(number);
        largest.push_back(magnitude_bits(values[0]));
        for (const Val& value : llvm::drop_begin(values))
          largest.back() = max(largest.back(), magnitude_bits(value));
      }
      steps.store_vector(0, ByteScale(greatest_of_each(largest)).step);
      indices.for_each(count, [&](const Index& number) {
        quantize_unit(record(row / tile_rows, row % tile_rows, first + number), joined(values_of(number)),
                      steps.load(number));
      });
    });
  });
}

void QuantizedActivations::quantize_unit(const Index& record, Val unit, Val scale) const {
  OpBuilder& ops = kernel_.code.ops;
  reals_.store(record, scale);
  const Val codes = cast_to<mlir::arith::TruncIOp>(ops.getI16Type(), byte_codes(unit, scale));
  for (const auto& [at, dots] : {std::pair(bytes_at_, Dots::quads), std::pair(halves_at_, Dots::halves)})
    if (at) words_.store_vector(record + *at, ByteDots(kernel_.target, dots).words_of(codes));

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
