// How a block's rows fall into microkernel tiles: full ones, and short ones for what remains.
#pragma once

#include "codegen/common/index.h"

#include <numeric>

namespace fhc::cpu {

/// Both heights are multiples of a unit: a full tile has two or three units, and a short one fewer. For
/// example, with tiles of 6 and 4 rows the unit is 2, and 14 rows are one full tile and two short ones.
struct RowTiles {
  int64_t full_rows;
  int64_t short_rows;

  int64_t unit() const { return std::gcd(full_rows, short_rows); }
  /// The rows that the tiles touch.
  Index padded(const Index& rows) const { return max(ceil_div(rows, unit()) * unit(), short_rows); }
  /// If one unit would remain and a short tile has two, two short tiles replace that unit and a full tile.
  Index short_count(const Index& rows) const {
    return padded(rows) / unit() * (short_rows / unit()) % (full_rows / unit());
  }
  Index full_count(const Index& rows) const {
    return (padded(rows) - (short_count(rows) * short_rows)) / full_rows;
  }
};

} // namespace fhc::cpu
