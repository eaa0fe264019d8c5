// A library's function takes its sizes, inputs and outputs in the order in which the model's code first uses
// them. But C++ does not say in which order the operands of one expression are evaluated. For
//
//     mse(linear(s, e.input("x", ...), 1), e.input("y", ...))
//
// Clang declares (x, y), and GCC on x86-64 declares (y, x). The C types are equal, so a caller that was
// written for the one compiles against the other. The order of the source is the rule. A model that its
// compiler evaluates in another order is refused and not reordered, since it may have callers already.
#pragma once

#include "compiler/ir/dialect.h"

#include <filesystem>

namespace fhc::library {

/// Throws, with the line and the remedy, if the arguments of one of the `entries` are out of the source's
/// order. No `entries` stands for all. It reads the call stacks that `program` has noted on the ops.
void require_source_order(ModuleOp model, const std::filesystem::path& program,
                          ArrayRef<std::string> entries);

} // namespace fhc::library
