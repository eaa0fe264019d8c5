// The lists of runtime/core/pairs.h, as C++ makes and reads them.
#pragma once

#include "runtime/core/pairs.h"

#include <map>
#include <string>
#include <string_view>

namespace fh::io {

inline fh_bytes as_core_bytes(std::string_view text) { return {text.data(), text.size()}; }
inline std::string_view as_text(fh_bytes bytes) { return {bytes.data, bytes.size}; }

std::string encode_pairs(const std::map<std::string, std::string>& pairs);
std::map<std::string, std::string> decode_pairs(fh_bytes list);

} // namespace fh::io
