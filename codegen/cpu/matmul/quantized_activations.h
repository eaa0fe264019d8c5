// Dynamic quantization of activations: the left operand of a quantized GEMM becomes int8 in a worker's
// scratch, as its producers compute it. A unit of 32 values whose largest magnitude is 2.54 gets the scale
// 2.54 / 127 = 0.02, and a value of 1 in it the code 50.
//
// Each unit of each row has a record: its 32 codes in 8 bits, 16 bits or both, their scale, and the sums that
// the weights' formats need. The records of a microkernel's rows lie side by side, so it reads one stream.
#pragma once

#include "codegen/cpu/kernel.h"
#include "codegen/cpu/matmul/runs.h"

namespace fhc::cpu {

class QuantizedActivations {
public:
  static constexpr int64_t tile_rows = 6;

  /// Serves all the kernel's contractions, and has room for `capacity` rows.
  QuantizedActivations(Kernel& kernel, int64_t capacity, int64_t depth);

  using Read = function_ref<Val(const Index& row, const Index& column, const Lanes&)>;
  void pack(const Index& rows, Read read) const;

  /// `row` counts within the tile.
  Index record(const Index& tile, const Index& row, const Index& unit) const;
  /// `part` counts the words of a unit; see `ByteDots::parts`.
  Val codes(const Index& record, Dots dots, int64_t part) const {
    return words_.load(record + *(dots == Dots::halves ? halves_at_ : bytes_at_) + part);
  }
  Val scale(const Index& record) const { return reals_.load(record); }
  /// Gives the value that a run's sums start from, or null if they start from zero.
  Val start(const Index& record, Dots dots, const Run& run) const;
  /// The sum of the rounded values in a group.
  Val sum(const Index& record, const Steps& group) const;

  const int64_t depth;
  const int64_t units;

private:
  /// With a centre it is the start of a run, and without one a group's sum.
  struct Sum {
    Steps steps;
    int64_t centre = 0;
    bool in_halves = false;
    friend bool operator==(const Sum&, const Sum&) = default;
  };

  Index word_of(const Index& record, const Sum& sum) const;
  void quantize_unit(const Index& record, Val unit, Val scale) const;

  Kernel& kernel_;
  SmallVector<Sum> sums_;
  std::optional<int64_t> bytes_at_;
  std::optional<int64_t> halves_at_;
  int64_t record_words_ = 1;
  Buffer words_;
  Buffer reals_;
};

} // namespace fhc::cpu
