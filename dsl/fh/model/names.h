// Names for tensors, by which `--trace` and `fhc check` report them. They change nothing in a program that
// is built without `--trace`.
#pragma once

#include "fh/model/model.h"

namespace fh {

/// Names `x`, and returns it. Within an entry, a name's second use becomes "NAME#2". In a scan it stands for
/// all the steps, stacked along a new first axis.
constexpr Tensor named(const Text& name, const Operand& x) {
  // A static_assert prints nothing, and its steps are scarce.
  if (!std::is_constant_evaluated() && !name.empty())
    x.graph(x.site).names.push_back({name, x.id(), x.graph(x.site).caller.site.value_or(x.site)});
  return x;
}

/// Names `x` by the scope's path, as a forward hook of PyTorch knows a module's output.
constexpr Tensor named(const Scope& scope, const Operand& x) { return named(scope.path(), x); }

} // namespace fh
