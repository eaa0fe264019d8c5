// Repacks the bits of a quantized block into the slots of compiler/ir/interleaving.h, for the packers of both
// back ends. Each slot is computed by a few shifts and masks of the block's 32-bit words.
#pragma once

#include "codegen/common/memory.h"
#include "compiler/ir/interleaving.h"

namespace fhc {

/// A row's header, or one of its blocks.
struct RowPart {
  Index from; ///< the offset in bytes within a plain row
  int64_t bytes;
  Index to; ///< the offset in bytes within an interleaved row
  SmallVector<Interleaving::Slot> slots;

  static RowPart header(const Interleaving& layout) {
    return {0, layout.format.header_bytes, 0, layout.header_slots()};
  }
  static RowPart block(const Interleaving& layout, const Index& number) {
    const Format& format = layout.format;
    return {(number * format.bytes) + format.header_bytes, format.bytes,
            (number * layout.block_bytes()) + layout.header_bytes(), layout.block_slots()};
  }

  int64_t word_count() const { return (bytes + 3) / 4; }
  /// The last word may overlap the one before it, so that it stays within the bytes.
  int64_t word_start(int64_t word) const { return std::min(4 * word, std::max<int64_t>(bytes - 4, 0)); }

  /// Stores the slots of a panel's rows from `lane` on. `word` gives those rows' words.
  void store(const Buffer& panel, int64_t panel_width, const Index& lane,
             function_ref<Val(int64_t)> word) const;
};

} // namespace fhc
