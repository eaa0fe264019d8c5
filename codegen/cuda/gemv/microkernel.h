// How a lane multiplies a few rows with one unit of k in four adjacent columns.
#pragma once

#include "codegen/cuda/gemv/plan.h"
#include "codegen/cuda/gemv/prologue.h"

namespace fhc::cuda {

class GemvMicrokernel {
public:
  struct Place {
    const RowBlock& rows;
    Index column; ///< the first; the others may lie past the end
    Index unit;
  };

  virtual ~GemvMicrokernel() = default;

  /// A `StepSink` into shared memory.
  virtual void deposit(const Index& row, const Index& step, Val values) = 0;
  /// Starts to load a stored matrix. Nothing waits for the words until they are multiplied.
  virtual Vals fetch(const Stream& stream, const Buffer& matrix, const Place& place) = 0;
  /// Adds to the sums of each row, which have a lane for each column.
  virtual Vals multiply(const Stream& stream, const Place& place, ArrayRef<Val> fetched, Vals sums) = 0;
};

std::unique_ptr<GemvMicrokernel> float_microkernel(Kernel& kernel, const Contractions& matmul,
                                                   const GemvPlan& plan);
std::unique_ptr<GemvMicrokernel> quantized_microkernel(Kernel& kernel, const Contractions& matmul,
                                                       const GemvPlan& plan);

/// Rows of 16-byte pieces in shared memory. If a lane reads two in a row, the even and the odd ones lie
/// apart, half the banks out of step, so that neither its reads nor the deposits meet in a bank.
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
