#pragma once

#include "runtime/text/jinja/value.h"

namespace fh::language::jinja {

/// Reads JSON as a template's value. Objects keep the order of their keys, which shows in a prompt, and all
/// strings and keys are plain. `name` is for messages.
Value value_from_json(std::string_view text, std::string_view name);

} // namespace fh::language::jinja
