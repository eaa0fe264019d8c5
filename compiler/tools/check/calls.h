// The calls on which an entry is checked. None has its state yet.
#pragma once

#include "compiler/tools/check/program.h"

namespace fhc::checking {

/// Makes small calls with seeded inputs: one for the entry, one for each of its variants, and at least two if
/// it writes state.
std::vector<Call> seeded_calls(const Program& program, const std::string& entry, const Sizes& fixed);

/// Whether the file has a tensor of the right name and rank for each input. It may have a batch axis of 1
/// more.
bool has_inputs(const io::SafetensorsFile& file, EntryOp entry);
Call call_from(const io::SafetensorsFile& file, const Program& program, const std::string& entry,
               const Sizes& fixed);

/// A file's tensor as numbers of this type and shape. Floats keep all their digits.
Array converted(const io::TensorView& tensor, DType dtype, io::Shape shape);

} // namespace fhc::checking
