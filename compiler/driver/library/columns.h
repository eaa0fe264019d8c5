// The columns of a model that reads a CSV file, for a library's callers, who fill its inputs themselves.
#pragma once

#include "compiler/ir/dialect.h"

namespace fhc::library {

struct NamedColumn {
  std::string name;
  /// A category's labels are listed by their numbers, if the settings or the weights give them.
  std::vector<std::string> labels;
};

/// The columns along the last axis of an input.
struct InputColumns {
  std::string input;
  std::vector<NamedColumn> columns;
};

std::vector<InputColumns> columns_of(ModuleOp model);

/// Makes the library refuse weights that learnt other labels than its header names.
void bind_labels(ModuleOp model);

} // namespace fhc::library
