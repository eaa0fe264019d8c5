// A name that a model gives to a tensor is a pin of it that nothing uses. `differentiate` removes them all.
#pragma once

#include "compiler/ir/dialect.h"

namespace fhc {

inline mlir::StringAttr given_name(PinOp marker) {
  return marker->getAttrOfType<mlir::StringAttr>("fh.name");
}

/// Gives the markers in the order in which their tensors are computed.
inline SmallVector<PinOp> names_in(Operation* root) {
  SmallVector<PinOp> markers;
  root->walk([&](PinOp pin) {
    if (given_name(pin)) markers.push_back(pin);
  });
  return markers;
}

} // namespace fhc
