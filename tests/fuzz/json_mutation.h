// Few changes of bytes leave JSON well formed, so the code behind its parser needs changes of values.
#pragma once

#include <functional>
#include <optional>
#include <string>

namespace fh::fuzz {

using MutateBytes = std::function<std::string(std::string)>;

/// Changes one value in one of the input's parts, if that is JSON or a safetensors file. The latter is mostly
/// given the offsets and the bytes that its header then needs.
std::optional<std::string> mutate_json(std::string_view input, unsigned seed,
                                       const MutateBytes& mutate_bytes);

} // namespace fh::fuzz
