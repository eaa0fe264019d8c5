// The run-time sizes that a loop defines, for those who generate its iterations and those who run them.
#pragma once

#include "compiler/ir/dialect.h"

namespace fhc {

/// Calls `set(symbol, value)` for the counter, and for the length of this iteration's block if that varies.
/// `value_of` makes a Number of a Dim.
template <typename Number>
void set_sizes_of_iteration(LoopOp loop, const Number& iteration, const auto& value_of, const auto& set) {
  const auto define = [&](const Dim& size, const Number& value) {
    if (!size.is_static()) set(size.terms()[0].factors[0].symbol, value);
  };
  define(loop.getIndex(), iteration);
  if (!loop.getBatch()) return;
  using std::min;
  const Dim& block = loop.getBlockAttr().getValue();
  define(block,
         min(value_of(loop.getBatchAttr().getValue()) - (iteration * block.max()), Number(block.max())));
}

} // namespace fhc
