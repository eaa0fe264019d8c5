// Brings a block of a matmul's rows into a worker's scratch, computing their producers.
#pragma once

#include "codegen/common/contractions.h"
#include "codegen/cpu/panel_product.h"

namespace fhc::cpu {

class LeftOperand {
public:
  LeftOperand(Kernel& kernel, const Contractions& matmul);

  /// Whether it lies in memory k by k, as that of a weight's gradient does. It is then staged as it lies.
  bool is_by_k() const { return is_by_k_; }
  /// Whether it is staged a chunk of k at a time.
  bool is_chunked() const { return is_by_k_ && matmul_.k_extent().max() > LeftRows::chunk_depth; }

  LeftRows room_for(int64_t rows) const;
  /// `row` counts within the block's batch.
  Val read(const Block& block, const Index& row, const Index& k, const Lanes& lanes) const;
  void stage(const Block& block, const Index& first_row, const Index& first_k, const Index& depth,
             const Staged& into) const;

private:
  Coordinates of_row(const Block& block, const Index& row) const;
  Value unmerged() const;
  void stage_in_runs(Value unmerged, const Block& block, const Index& first_row, const Staged& into) const;

  Kernel& kernel_;
  const Contractions& matmul_;
  bool is_by_k_;
};

} // namespace fhc::cpu
