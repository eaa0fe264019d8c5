// What cumsum, scatter and top-k share. Each goes along one axis in order, and the elements that differ only
// in that axis are a line. Threads and lanes run along the other axes, so the order, and with it every bit,
// is the same however the lines are shared out.
#pragma once

#include "codegen/common/kernel.h"

namespace fhc {

/// A line is given by its coordinates before and after its own axis.
struct Line {
  Coordinates before;
  Coordinates after;
  Lanes lanes;

  Coordinates through(ArrayRef<Index> middle) const {
    Coordinates coordinates = before;
    llvm::append_range(coordinates, middle);
    coordinates.append(after);
    return coordinates;
  }
};

/// Whether its lines are long enough to be summed in blocks; see sums.h.
bool is_blocked(CumsumOp op);
void cumsum_line(Kernel& kernel, CumsumOp op, const Line& line);

/// The order of top-k, in which NaN is the largest.
inline Val beats(Val a, Val b) { return (a > b) | (ne(a, a) & eq(b, b)); }

} // namespace fhc
