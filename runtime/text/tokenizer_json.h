#pragma once

#include "runtime/text/json.h"
#include "runtime/text/tokenizer_description.h"

#include <string_view>

namespace fh::language {

/// Reads the contents of a `tokenizer.json`. A feature that is not supported is refused by name.
TokenizerDescription read_tokenizer_json(std::string_view contents, std::string_view name);

/// Reads all of an added token but its id.
AddedToken read_added_token(const Json& token);

} // namespace fh::language
