// The GEMV microkernel: one lane multiplies a few rows with one unit of K in four adjacent columns.
#pragma once

#include "codegen/cuda/gemv/plan.h"
#include "codegen/cuda/gemv/prologue.h"

namespace fhc::cuda {

class GemvMicrokernel {
public:
  struct Place {
    const RowBlock& rows;
    Index column; ///< This is the first of the four; the others may lie past the end.
    Index unit;
    Index first_column; ///< The batch's own matrix begins here, if its buffer is taken as one tall matrix.
  };

  virtual ~GemvMicrokernel() = default;

  /// Stores a step of the left operand into shared memory. It serves as a `StepSink`.
  virtual void deposit(const Index& row, const Index& step, Val values) = 0;
  /// Starts to load a unit of a stored matrix. Nothing waits for the words until they are multiplied.
  virtual Vals fetch(const Stream& stream, const Buffer& matrix, const Place& place) = 0;
  /// Adds the unit's products to the sums, which are one vector of four columns for each row.
  virtual Vals multiply(const Stream& stream, const Place& place, ArrayRef<Val> fetched, Vals sums) = 0;
};

std::unique_ptr<GemvMicrokernel> float_microkernel(Kernel& kernel, const Contractions& matmul,
                                                   const GemvPlan& plan);
std::unique_ptr<GemvMicrokernel> quantized_microkernel(Kernel& kernel, const Contractions& matmul,
                                                       const GemvPlan& plan);

/// Rows of 16-byte vectors in shared memory. If a lane reads two consecutive vectors, the even and the odd
/// ones lie in separate planes that are half the banks apart, so that neither reads nor stores have bank
/// conflicts.
class SharedRows {
public:
  SharedRows(Kernel& kernel, DType dtype, int64_t rows, int64_t vectors, int64_t in_a_row)
      : planes_(in_a_row), plane_vectors_(round_up(vectors / in_a_row, 8) + 4),
        buffer_(kernel.shared(dtype, rows * planes_ * plane_vectors_ * vector_lanes)) {}

  Val load(const Index& row, const Index& at, int64_t lanes) const {
    return buffer_.load_vector(offset(row, at), lanes);
  }
  void store(const Index& row, const Index& at, Val values) const {
    buffer_.store_vector(offset(row, at), values);
  }

private:
  Index offset(const Index& row, const Index& at) const {
    const Index vector = at / vector_lanes;
    return (((((row * planes_) + (vector % planes_)) * plane_vectors_) + (vector / planes_)) * vector_lanes) +
           (at % vector_lanes);
  }

  int64_t planes_;
  int64_t plane_vectors_;
  Buffer buffer_;
};

} // namespace fhc::cuda
