// The left operand of quantized matmuls, rounded to bytes in a worker's scratch as its producers compute it.
//
// Each unit of each row has a record: its 32 codes as bytes, halves or both, their scale, and the sums that
// the formats on the right need. The records of a microkernel tile's rows lie side by side, so a tile reads
// one stream.
#pragma once

#include "codegen/cpu/kernel.h"
#include "codegen/cpu/matmul/runs.h"

namespace fhc::cpu {

class QuantizedActivations {
public:
  static constexpr int64_t tile_rows = 6;

  /// For all the kernel's contractions, with room for `capacity` rows.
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
  /// What a run's sums start from; null for zeros.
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
  void quantize_unit(const Index& record, const Vals& values) const;

  Kernel& kernel_;
  SmallVector<Sum> sums_;
  std::optional<int64_t> bytes_at_;
  std::optional<int64_t> halves_at_;
  int64_t record_words_ = 1;
  Buffer words_;
  Buffer reals_;
};

} // namespace fhc::cpu
