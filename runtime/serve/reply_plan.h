#pragma once

#include "runtime/text/field.h"
#include "runtime/text/tools/reply_reader.h"

namespace fh::serving {

using language::Field;

/// Reads `tools`, `tool_choice`, `parallel_tool_calls` and `response_format`, and compiles their schemas.
language::ReplyPlan read_reply_plan(const Field& body, const language::ReplyForm& form);

} // namespace fh::serving
