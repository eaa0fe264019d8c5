// The records of a JSONL file, or of a file that holds one array of them.
#pragma once

#include "runtime/text/field.h"

#include <functional>

namespace fh::training {

/// `place` is such as "chats.jsonl:12". Returns whether to go on.
using TakeRecord = std::function<bool(const language::Field& record, const std::string& place)>;

/// Passes over blank lines. Any error, also one that `take` throws, begins with the record's place.
void for_each_record(std::string_view text, const std::string& name, const TakeRecord& take);

} // namespace fh::training
