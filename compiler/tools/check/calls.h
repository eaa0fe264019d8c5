// Makes the calls on which an entry is checked. The checker gives each its state just before it runs.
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

/// Shows a file's u8, u32 or u64 as the signed type of the same bits, if that is how `declared` carries it.
io::TensorView as_carried(io::TensorView tensor, const fh_tensor& declared);

/// Gives a file's tensor as numbers of this type and shape. Floats keep all their digits.
Array converted(const io::TensorView& tensor, DType dtype, io::Shape shape);

} // namespace fhc::checking
