#pragma once

#include "runtime/session/session.h"

#include <filesystem>

namespace fh::host {

/// As safetensors, and atomically.
void write_tensors(const std::filesystem::path& path, std::span<const Tensor> tensors);

} // namespace fh::host
