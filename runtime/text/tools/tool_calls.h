// The functions that a model may call, and how its calls are read and constrained.
#pragma once

#include "runtime/text/schema/grammar.h"
#include "runtime/text/tools/reply_form.h"

#include <set>

namespace fh::language {

struct Tool {
  std::string name;
  std::string parameters; ///< a JSON Schema
  bool is_strict = false;
  /// These parameters are strings, which a form without quotes does not tell from numbers.
  std::set<std::string, std::less<>> string_parameters = {};
};

struct ToolCall {
  std::string name;
  std::string arguments; ///< a JSON object

  bool operator==(const ToolCall&) const = default;
};

/// Reads what stands between the markers, in any of the forms. Gives none unless all of it is calls of these
/// tools.
std::vector<ToolCall> read_calls(std::string_view body, const ReplyForm& form, std::span<const Tool> tools);

/// Gives the grammar of what stands between the markers, which under it is JSON in every form. A strict
/// tool's schema must be one that can be enforced. Of any other tool with a schema that cannot, the arguments
/// may be any object. Schemas that together take too long to compile are an Error.
schema::Grammar call_grammar(const ReplyForm& form, std::span<const Tool> tools, bool allows_several);

} // namespace fh::language
