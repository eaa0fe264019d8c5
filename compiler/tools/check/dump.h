// Compares named values with those that another framework has saved under the same names.
#pragma once

#include "compiler/tools/check/expectation.h"
#include "compiler/tools/check/judge.h"

namespace fhc::checking {

/// Gives the tolerance of the entry, or that of the file's coarsest type among the names that the entry has.
double tolerance_against(const io::SafetensorsFile& dump, const Expectation& expectation);

/// Lists what matches and what does not. Throws a Failure at the first value that differs, and an error if
/// none can be compared. `results` are those of the entry itself, whose traced clone has other kernels.
void check_against(const io::SafetensorsFile& dump, const fh_entry& entry, const Call& call,
                   const host::Trace& trace, std::span<const host::Tensor> results, Judge& judge,
                   llvm::raw_ostream& out);

} // namespace fhc::checking
