// The one way in which JSON is parsed. Users include <nlohmann/json.hpp> themselves.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string_view>

namespace fh::io {

inline constexpr int max_nesting = 128;

/// Errors begin "NAME:LINE:COLUMN:". Takes a byte order mark, and the non-finite numbers that Python
/// writes: a bare `Infinity`, `-Infinity` or `NaN`, or the same as `{"__float__": "Infinity"}`.
nlohmann::json parse_json(std::string_view text, std::string_view name);

} // namespace fh::io
