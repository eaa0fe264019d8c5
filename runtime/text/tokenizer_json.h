#pragma once

#include "runtime/text/tokenizer_description.h"

#include <string_view>

namespace fh::text {

/// Reads the contents of a `tokenizer.json`. A feature that is not supported is refused by name.
TokenizerDescription read_tokenizer_json(std::string_view contents, std::string_view name);

} // namespace fh::text
