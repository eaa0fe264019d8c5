// Reads a quantized matrix from the panels that compiler/ir/interleaving.h describes.
#pragma once

#include "codegen/common/memory.h"
#include "compiler/ir/interleaving.h"

namespace fhc {

class BlockReader {
public:
  /// `panels` holds the op's input.
  BlockReader(IndexBuilder& indices, DequantizeOp op, const Buffer& panels);

  /// Some rows of the matrix, at one unit of its columns. Loads are fastest if the lanes run along the rows.
  struct Place {
    Index row;
    Index unit;
    Lanes lanes;
    ArrayRef<Val> fetched = {}; ///< the result of `fetch`, if the words are loaded already
  };

  /// Loads the raw words of one unit of four adjacent rows, to be decoded later through `Place::fetched`.
  Vals fetch(const Index& first_row, const Index& unit) const;

  /// One element, bit for bit as the format defines it.
  Val value(const Index& row, const Index& column, const Lanes& lanes) const;

  /// An i32 whose bytes are the levels of a step's four codes.
  Val levels(const Place& place, const Index& step) const;
  /// What the codes are multiplied with, and what is then added. `group` counts within the unit.
  Val scale(const Place& place, const Index& group) const;
  Val offset(const Place& place, const Index& group) const;

  /// The byte at which a unit begins, in the panel that holds `row`.
  Index position(const Index& row, const Index& unit) const;
  /// About how many bytes of a panel each unit takes.
  int64_t unit_bytes() const { return layout.block_bytes() * panel_width / layout.units_in_block(); }

  const Interleaving layout;
  const Format& format = layout.format;
  const int64_t panel_width;
  const Buffer panels;

private:
  /// Lists each slot of a unit by its offset and its type. Offsets, here and as `at` below, count the bytes
  /// of one row.
  SmallVector<std::pair<Index, DType>> slots_of(const Index& unit) const;
  Index slot_offset(const Index& row, const Index& at, DType dtype) const;
  Val load_slot(const Place& place, const Index& at, DType dtype) const;
  Index block_at(const Index& unit) const;
  Index scale_at(const Index& unit) const { return format.has_header() ? 0 : block_at(unit); }
  Index unit_at(const Index& unit) const;
  Val load_byte(const Place& place, const Index& within_unit) const;
  Val grid_levels(const Place& place, const Index& step) const;
  Val times_field(Val factor, const fh::Field& field, Interleaving::Place where, const Place& place,
                  const Index& group) const;

  IndexBuilder& indices_;
  int64_t row_bytes_;
  /// Each point of the grid is one word. The low nibbles of its bytes are the levels of the first step, and
  /// the high ones those of the second, if there is one.
  std::string grid_words_;
};

/// Activations are rounded to [-127, 127].
inline constexpr int64_t max_activation = 127;

/// Gives integers that compare as the magnitudes of `x` do, with NaN as the largest.
Val magnitude_bits(Val x);

/// Divides by a ByteScale's step, and rounds. Each code comes in the low bits of an i32.
Val byte_codes(Val values, Val step);

/// The dynamic quantization of one unit of activations, as `fh.contract` defines it.
struct ByteScale {
  /// `largest` is the unit's largest `magnitude_bits`.
  explicit ByteScale(Val largest);
  Val codes(Val values) const { return byte_codes(values, step); }

  Val step;
};

/// Looks each lane up by a tree of selects. The table's size is a power of two.
Val look_up(Val levels, ArrayRef<int64_t> table);

/// Repeats `byte` in all four bytes of an i32.
constexpr int64_t in_each_byte(int64_t byte) { return byte * 0x01010101; }

} // namespace fhc
