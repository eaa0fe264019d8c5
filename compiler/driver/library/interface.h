// What a library offers, with its names in C.
#pragma once

#include "compiler/ir/dialect.h"

namespace fhc::library {

struct SizeArgument {
  fh::Symbol size;
  std::string parameter;
};

struct TensorArgument {
  std::string name; ///< the model's
  fh::Type type;
  std::string parameter;
  mlir::StringAttr element; ///< is null, or as in fh_tensor
};

/// An entry's function takes the context, the sizes, the inputs, the outputs and the message.
struct Function {
  EntryOp entry;
  std::string identifier; ///< without the prefix
  SmallVector<SizeArgument> sizes;
  std::vector<TensorArgument> inputs;
  std::vector<TensorArgument> outputs;
};

struct Interface {
  std::string prefix;
  std::vector<Function> functions; ///< in the order of fh_model::entries
};

/// The runtime's public headers, which are the patterns of a library's.
extern const StringRef c_pattern;
extern const StringRef cpp_pattern;
extern const StringRef text_pattern;

/// The functions of runtime/library/text_support.h.
inline constexpr std::array text_support = {"internal_feed", "internal_model", "internal_records"};

/// What follows `prefix` in each identifier of a pattern that begins with it.
std::vector<std::string> names_in(StringRef pattern, StringRef prefix);

/// The functions that a C pattern declares, without their prefix.
std::vector<std::string> functions_in(StringRef pattern);

/// The model must have been lowered.
Interface interface_of(ModuleOp model, const std::string& prefix);

} // namespace fhc::library
