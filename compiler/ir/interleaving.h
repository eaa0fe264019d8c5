// How a quantized matrix lies in memory for the kernels, whatever its format.
//
// A panel holds P rows side by side. What a format scatters over a block is sorted into slots of 1, 2 or 4
// bytes, and the P rows' copies of a slot are adjacent, so that one load fetches it for a vector of rows.
//
//     panel:  [scale, offset]  block...          the first two if the format has them in a header
//     block:  [scale, offset]  unit...           or else here
//     unit:   group scale, group offset (for one or two groups)  code words...
//
// A unit is 32 values, in 8 steps of 4. A word of codes has one byte for each value of a step, as a dot
// product of bytes wants it; narrower codes of several steps lie on top of one another, a shift and a mask
// away. Codes of 3, 5, 6 or 7 bits are cut into planes of 4, 2 and 1. So codes take exactly the room that
// they had, and only group fields grow, to whole bytes. Offsets below count bytes of one row.
//
// A unit of a format with a grid has its indices before the plane of its signs: first their bits above the
// eighth, packed into bytes, and then words of their low bytes.
#pragma once

#include "compiler/ir/dialect.h"

#include <fh/formats/formats.h>

namespace fhc {

using fh::Format;

inline Format format_of(StringRef spelling) { return fh::formats::parse(spelling); }

class Interleaving {
public:
  static constexpr int64_t step_values = 4;
  static constexpr int64_t unit_steps = Format::unit / step_values;

  explicit Interleaving(Format format);

  /// A bit plane holds the same few bits of every code in a unit.
  struct Plane {
    int64_t at; ///< within the unit
    int64_t width;
    int64_t shift; ///< which of a code's bits these are

    int64_t steps_in_word() const { return 8 / width; }
  };

  /// Tells where a group's scale or offset lies in that group's bytes.
  struct Place {
    int64_t byte = 0;
    int64_t shift = 0;
  };

  /// A slot is 1, 2 or 4 bytes of one row, which one lane loads.
  struct Slot {
    int64_t at;
    int64_t bytes;
    /// Each pair is a bit of the slot, and a bit of the plain header or block that is XORed into it.
    SmallVector<std::pair<int64_t, int64_t>, 0> sources = {};
    uint32_t flipped = 0; ///< These bits of the slot are inverted.
  };

  SmallVector<Slot> header_slots() const { return format.has_header() ? real_slots() : SmallVector<Slot>(); }
  SmallVector<Slot> block_slots() const;

  int64_t units_in_block() const { return format.values / Format::unit; }
  int64_t groups_in_unit() const { return format.group < Format::unit ? 2 : 1; }
  int64_t offset_at() const { return byte_width(format.scale.dtype); }
  int64_t header_bytes() const { return format.has_header() ? real_bytes() : 0; }
  int64_t unit_bytes() const { return words_at() + runs_in_unit() + (plane_bits() * step_values); }
  /// These count a unit's indices into the grid, and the bits that each has above the eighth.
  int64_t runs_in_unit() const { return format.grid.exists() ? Format::unit / format.grid.run : 0; }
  int64_t high_index_bits() const { return std::max<int64_t>(format.grid.indices.width() - 8, 0); }
  int64_t high_indices_at() const { return groups_in_unit() * group_bytes; }
  /// A unit's slots are single bytes before this offset, and words from there on.
  int64_t words_at() const {
    return high_indices_at() + llvm::divideCeilSigned(runs_in_unit() * high_index_bits(), 8);
  }
  int64_t first_unit_at() const { return real_bytes() - header_bytes(); }
  int64_t block_bytes() const { return first_unit_at() + (units_in_block() * unit_bytes()); }
  int64_t row_bytes(int64_t row_length) const {
    return header_bytes() + (format.blocks_in(row_length) * block_bytes());
  }

  /// Gives the type of the panels that hold a matrix of this shape.
  fh::Type panels(const Shape& matrix, int64_t panel_width) const {
    return {DType::i8, {ceil_div(matrix[0], panel_width), row_bytes(matrix[1].value()) * panel_width}};
  }

  Format format;
  SmallVector<Plane> planes;
  Place group_scale;
  Place group_offset;
  int64_t group_bytes = 0;

private:
  int64_t real_bytes() const {
    return offset_at() + (format.offset.exists() ? byte_width(format.offset.dtype) : 0);
  }
  int64_t plane_bits() const { return format.grid.exists() ? std::ssize(planes) : format.codes.width(); }
  SmallVector<Slot> real_slots() const;
  void add_index_slots(SmallVector<Slot>& slots, int64_t unit, int64_t unit_at) const;
};

} // namespace fhc
