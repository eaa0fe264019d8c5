// A name that a model gives to a tensor is a name marker on it, `fh.name`. `differentiate` removes them all.
#pragma once

#include "compiler/ir/dialect.h"

namespace fhc {

/// Gives the markers in the order in which their tensors are computed.
inline SmallVector<NameOp> names_in(Operation* root) {
  SmallVector<NameOp> markers;
  root->walk([&](NameOp marker) { markers.push_back(marker); });
  return markers;
}

} // namespace fhc
