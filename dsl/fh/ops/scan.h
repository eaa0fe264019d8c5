// A loop over the first axis of some tensors, which carries values from step to step.
#pragma once

#include "fh/core/regions.h"

namespace fh {

struct Step {
  Tensors carry;
  Tensors outputs = {};
};

enum class Direction : uint8_t { forward, backward };

/// `body(carry, elements)` gets one position of each sequence, and returns a Step. The result is the last
/// carry, and each output stacked along a new first axis in the order of the sequences.
template <typename Function>
constexpr Step scan(const Tensors& carry, const Tensors& sequences, Function body,
                    Direction direction = Direction::forward, Site site = Site::current()) {
  require_at(site, !sequences.empty(), "scan: needs a sequence; m.range(0, n) makes one");
  Graph& graph = sequences[0].graph(site);
  const Tensors operands = joined(carry, sequences);
  const int64_t carried = std::ssize(carry);
  Tensors arguments;
  {
    const Attribution here(graph, site);
    arguments = detail::open_body(graph, rules::scan_arguments(detail::types_of(operands), carried));
  }
  const Step step = body(Tensors(arguments.begin(), arguments.begin() + carried),
                         Tensors(arguments.begin() + carried, arguments.end()));

  const Attribution here(graph, site);
  require(step.carry.size() == carry.size(), "scan: carries ", carry.size(), " tensors, but a step returns ",
          step.carry.size());
  const Tensors yields = joined(step.carry, step.outputs);
  require(!yields.empty(), "scan: a step returns nothing");
  const Tensors results = detail::add_compound(
      "scan", operands, rules::scan(detail::types_of(operands), carried, detail::types_of(yields)),
      detail::spell_all("carried = ", carried, direction == Direction::backward ? ", reverse" : ""),
      arguments, yields);
  return {{results.begin(), results.begin() + carried}, {results.begin() + carried, results.end()}};
}

} // namespace fh
