// How a block's rows fall into microkernel tiles: full ones, and short ones for what remains.
#pragma once

#include "codegen/common/index.h"

#include <numeric>

namespace fhc::cpu {

/// A full tile is two or three units high, and a short one lower. Any two units or more can be covered
/// exactly.
struct RowTiles {
  int64_t full_rows;
  int64_t short_rows;

  int64_t unit() const { return std::gcd(full_rows, short_rows); }
  /// The rows that the tiles touch.
  Index padded(const Index& rows) const { return max(ceil_div(rows, unit()) * unit(), short_rows); }
  /// Two tiles of two units make up for one unit and a full tile.
  Index short_count(const Index& rows) const {
    return padded(rows) / unit() * (short_rows / unit()) % (full_rows / unit());
  }
  Index full_count(const Index& rows) const {
    return (padded(rows) - (short_count(rows) * short_rows)) / full_rows;
  }
};

} // namespace fhc::cpu
