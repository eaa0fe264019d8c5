// Describes how indices follow from an entry's inputs, so that runtime/core/indices.c can check them before
// a call. That covers views, joins, choices by `where`, and arithmetic with constants, sizes and positions.
#pragma once

#include "compiler/ir/dialect.h"

namespace fhc {

/// Gives the element of the entry's `index_checks` for a gather or a scatter, or null if its indices come
/// from no input in such a way. It has the fields of fh_index_check:
///
///     [input's name, limit]                        if every element of that input is an index as it is
///     [input's name, limit, count, dtype, nodes]   where a node is [op, dtype, operands, extents]
mlir::ArrayAttr index_check_of(Operation* op);

} // namespace fhc
