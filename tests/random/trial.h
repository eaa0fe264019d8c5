// Compiles and runs one graph, and says what went wrong.
#pragma once

#include "tests/support/harness/op_case.h"

namespace fh::test {

/// Holds a run on one thread to the evaluator, and one on `threads` to the same bits. Returns the fault, or
/// nothing.
std::string fault_in(const Case& graph, const std::string& target, int threads);

/// Runs `trial` in a child process, so that a crash, an exception or a hang is a fault like any other.
std::string isolated(const std::function<std::string()>& trial);

/// What is left of a fault's first line without its numbers, and so stays the same as a graph shrinks.
std::string kind_of(const std::string& fault);

} // namespace fh::test
