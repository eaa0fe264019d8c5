// What the bounds checks need to know about the ops that take indices.
#pragma once

#include "compiler/ir/dialect.h"

namespace fhc {

/// The indices of a gather or a scatter, which must lie in [0, limit).
struct IndexUse {
  Value indices;
  Dim limit;
};
std::optional<IndexUse> index_use_of(Operation* op);

/// Tells for each index whether what it gathers is kept, as `ids > 0` does in
/// `where(unsqueeze(ids > 0, -1), gather(table, ids - 1), 0)`. A product with such a mask counts too.
struct IndexMask {
  Value condition; ///< of integers or booleans
  Shape shape;     ///< the elements of the condition in a shape that broadcasts to that of the indices
  bool keeps_if;   ///< the truth of the condition at which the result is kept
};
std::optional<IndexMask> index_mask_of(Operation* op);

} // namespace fhc
