// The GEMV microkernel for float weights. Where K allows, a unit is one 16-byte load from each column.
#include "codegen/common/numerics.h"
#include "codegen/cuda/gemv/microkernel.h"

namespace fhc::cuda {
namespace {

class FloatMicrokernel final : public GemvMicrokernel {
public:
  FloatMicrokernel(Kernel& kernel, const Contractions& matmul, const GemvPlan& plan)
      : kernel_(kernel), indices_(kernel.indices), matmul_(matmul) {
    int64_t widest = vector_lanes;
    for (const GemvPlan::Part& part : plan.parts)
      for (const Stream& stream : part.streams) widest = std::max(widest, stream.unit);
    if (plan.rows_fit_shared)
      shared_rows_.emplace(kernel, matmul.dtype, plan.rows, deposited_steps(matmul), widest / vector_lanes);
  }

  void deposit(const Index& row, const Index& step, Val values) override {
    shared_rows_->store(row, step * vector_lanes, values);
  }

  Vals fetch(const Stream& stream, const Buffer& matrix, const Place& place) override {
    ContractOp op = stream.heroes[0];
    return llvm::map_to_vector(llvm::seq(vector_lanes), [&](int64_t column) {
      const Coordinates at = right_at(op, place, column, place.unit * stream.unit);
      const Index first =
          ((place.first_column + at[at.size() - 2]) * indices_.of(matmul_.k_extent())) + at.back();
      return holds_pairs(stream) ? matrix.from(0, DType::i32).load_vector(first / 2, stream.unit / 2)
                                 : matrix.load_vector(first, stream.unit);
    });
  }

  Vals multiply(const Stream& stream, const Place& place, ArrayRef<Val> fetched, Vals sums) override {
    const int64_t lanes = std::min(stream.unit, vector_lanes);
    const Vals right = weights(stream, place, fetched);
    for (int64_t first = 0; first < stream.unit; first += lanes) {
      const Index k = (place.unit * stream.unit) + first;
      for (auto [row, sum] : llvm::enumerate(sums)) {
        const Val left = shared_rows_
                             ? shared_rows_->load(row, k, lanes)
                             : read_left(kernel_, matmul_, place.rows, 0, k.along_lanes(lanes), {lanes});
        for (int64_t i = 0; i < lanes; ++i) sum = mul_add(lane_of(left, i), right[first + i], sum);
      }
    }
    return sums;
  }

private:
  static bool holds_pairs(const Stream& stream) {
    return byte_width(type_of(stream.stored[0]).dtype) == 2 && stream.unit > 1;
  }

  /// Columns past the end repeat the last.
  Coordinates right_at(ContractOp op, const Place& place, int64_t column, const Index& k) const {
    const Index all = indices_.of(shape_of(op).back());
    Coordinates at = place.rows.batch;
    at.append(
        {all.is_multiple_of(vector_lanes) ? place.column + column : min(place.column + column, all - 1), k});
    return at;
  }

  /// Gives one vector of the four columns' weights for each k of the unit.
  Vals weights(const Stream& stream, const Place& place, ArrayRef<Val> fetched) const {
    ContractOp op = stream.heroes[0];
    const Index first = place.unit * stream.unit;
    if (stream.is_along_columns)
      return llvm::map_to_vector(llvm::seq(stream.unit), [&](int64_t k) {
        Coordinates at = place.rows.batch;
        at.append({place.column.along_lanes(vector_lanes), first + k});
        return kernel_.elements.at(op.getRhs(), at, {vector_lanes}).spread(vector_lanes);
      });

    const Vals columns = llvm::map_to_vector(llvm::seq(vector_lanes), [&](int64_t column) {
      if (fetched.empty())
        return kernel_.elements.at(op.getRhs(), right_at(op, place, column, first.along_lanes(stream.unit)),
                                   {stream.unit});
      const DType dtype = type_of(stream.stored[0]).dtype;
      const Val values =
          holds_pairs(stream)
              ? from_memory(reinterpret(memory_type(kernel_.code, dtype), fetched[column]), dtype)
              : fetched[column];
      return convert(values, dtype, matmul_.dtype);
    });
    return llvm::map_to_vector(llvm::seq(stream.unit), [&](int64_t k) {
      return each_lane(vector_lanes, [&](int64_t column) { return lane_of(columns[column], k); });
    });
  }

  Kernel& kernel_;
  IndexBuilder& indices_;
  const Contractions& matmul_;
  std::optional<SharedRows> shared_rows_;
};

} // namespace

std::unique_ptr<GemvMicrokernel> float_microkernel(Kernel& kernel, const Contractions& matmul,
                                                   const GemvPlan& plan) {
  return std::make_unique<FloatMicrokernel>(kernel, matmul, plan);
}

} // namespace fhc::cuda
