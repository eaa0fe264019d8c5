// Choosing the run-time sizes of a call.
#pragma once

#include "runtime/session/tables.h"

#include <map>

namespace fh::host {

using NamedSizes = std::map<std::string, int64_t>;

/// The sizes that give the entry's inputs these shapes. One that no input shows comes from `given`, or
/// is its minimum. Throws if the entry would refuse them.
Sizes infer_sizes(const fh_model& model, const fh_entry& entry, std::span<const io::Shape> input_shapes,
                  const NamedSizes& given);

Sizes smallest_sizes(const fh_model& model);

/// Puts every size at its upper bound or, where the entry refuses that, as near as it allows. Sizes that
/// appear in the inputs' shapes are raised first: if `past + chunk` is limited, `past` is the one that stays
/// lower.
Sizes largest_sizes(const fh_model& model, const fh_entry& entry);

} // namespace fh::host
