// The GEMV microkernel for quantized weights, which multiplies them with int8 activations by `dp4a`. One
// 16-byte load from a panel brings a word of codes for each of four columns. A Q4_0 unit with codes q and
// activations a adds scale_w * scale_a * (sum(q a) - 8 sum(a)).
#include "codegen/common/numerics.h"
#include "codegen/cuda/bytes.h"
#include "codegen/cuda/gemv/microkernel.h"
#include "compiler/analysis/operands.h"

namespace fhc::cuda {
namespace {

constexpr int64_t half_steps = unit_steps / 2;

class QuantizedMicrokernel final : public GemvMicrokernel {
public:
  QuantizedMicrokernel(Kernel& kernel, const Contractions& matmul, const GemvPlan& plan)
      : kernel_(kernel), units_(deposited_steps(matmul) / unit_steps),
        codes_(kernel, DType::i32, plan.rows, 2 * units_, 2),
        unit_stats_(kernel.shared(DType::i32, plan.rows * units_ * vector_lanes)) {}

  void deposit(const Index& row, const Index& step, Val values) override {
    const QuantizedStep quantized = quantize_values(kernel_, values);
    const auto number = [&](int64_t value) { return kernel_.code.constant(quantized.codes.type(), value); };
    const Val sum = dp4a(number(in_each_byte(1)), quantized.codes, number(0));
    codes_.store(row, step, quantized.codes);
    const Index unit = step / unit_steps;
    unit_stats_.store(stats_at(row, unit) + (step / half_steps % 2),
                      kernel_.combine_lanes(sum, std::plus<>(), 1, half_steps));
    unit_stats_.from(0, DType::f32).store(stats_at(row, unit) + 2, quantized.scale);
  }

  Vals fetch(const Stream& stream, const Buffer& matrix, const Place& place) override {
    return reader_of(stream, matrix).fetch(place.first_column + place.column, place.unit);
  }

  Vals multiply(const Stream& stream, const Place& place, ArrayRef<Val> fetched, Vals sums) override {
    const BlockReader reader = reader_of(stream, {});
    for (auto [row, sum] : llvm::enumerate(sums))
      sum = add_unit(reader, {place.column, place.unit, {vector_lanes}, fetched}, static_cast<int64_t>(row),
                     sum);
    return sums;
  }

private:
  BlockReader reader_of(const Stream& stream, const Buffer& matrix) const {
    return {kernel_.indices, right_storage_of(stream.heroes[0]).quantized, matrix};
  }

  Index stats_at(const Index& row, const Index& unit) const { return ((row * units_) + unit) * vector_lanes; }

  Val add_unit(const BlockReader& reader, const BlockReader::Place& place, int64_t row, Val sums) const {
    const Val stats = unit_stats_.load_vector(stats_at(row, place.unit), vector_lanes);
    const Val scale = bitcast(sums.element(), lane_of(stats, 2));
    const int64_t halves = 2 / reader.layout.groups_in_unit();
    for (int64_t group = 0; group < reader.layout.groups_in_unit(); ++group) {
      const Val sum = halves == 1 ? lane_of(stats, group) : lane_of(stats, 0) + lane_of(stats, 1);
      Val total = sum * -zero_byte(reader.format);
      for (int64_t first = group * half_steps; first < (group + halves) * half_steps; first += half_steps) {
        const Val activations = codes_.load(row, (place.unit * unit_steps) + first, half_steps);
        for (int64_t step = 0; step < half_steps; ++step)
          total = dp4a(unsigned_codes(reader, place, first + step), lane_of(activations, step), total);
      }
      sums = mul_add(convert(total, DType::i32, DType::f32) * reader.scale(place, group), scale, sums);
      if (reader.format.offset.exists())
        sums = mul_add(reader.offset(place, group), convert(sum, DType::i32, DType::f32) * scale, sums);
    }
    return sums;
  }

  Kernel& kernel_;
  int64_t units_;
  SharedRows codes_;
  Buffer unit_stats_; ///< A unit has 16 bytes here: the sums of its two halves' codes, and its scale.
};

} // namespace

std::unique_ptr<GemvMicrokernel> quantized_microkernel(Kernel& kernel, const Contractions& matmul,
                                                       const GemvPlan& plan) {
  return std::make_unique<QuantizedMicrokernel>(kernel, matmul, plan);
}

} // namespace fhc::cuda
