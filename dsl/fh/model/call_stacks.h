// Records on some ops the call stack of the model's code that made them. From these fhc tells whether the
// order of a library's arguments depends on the C++ compiler; compiler/driver/library/argument_order.h
// explains why.
#pragma once

#include "fh/core/graph.h"

#include <execinfo.h>

namespace fh::detail {

inline bool evaluates_right_to_left() {
  int calls = 0;
  const auto next = [&] { return ++calls; };
  return [](int left, int right) { return left > right; }(next(), next());
}

/// Adds the return addresses, outermost first, to an argument or to an op that can bring in a run-time size.
inline void add_call_stack(std::string_view op, Text& attributes) {
  constexpr std::array<std::string_view, 7> noted = {"input",     "output", "size",  "iota",
                                                     "broadcast", "slice",  "update"};
  if (std::ranges::find(noted, op) == noted.end()) return;
  std::array<void*, 256> frames{};
  Axes addresses;
  for (int depth = backtrace(frames.data(), frames.size()); depth > 0; --depth)
    addresses.push_back(reinterpret_cast<intptr_t>(frames[depth - 1]));
  attributes << (attributes.empty() ? "" : ", ") << "fh.call_stack = " << spell(addresses);
}

/// A compiler that evaluates arguments from left to right follows the source, and needs no notes.
inline void note_call_stacks(Graph& graph) {
  if (evaluates_right_to_left()) graph.annotate = add_call_stack;
}

} // namespace fh::detail
