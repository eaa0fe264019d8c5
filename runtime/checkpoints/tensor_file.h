#pragma once

#include "runtime/session/session.h"

#include <filesystem>

namespace fh::host {

/// Writes the tensors atomically, as a safetensors file.
void write_tensors(const std::filesystem::path& path, std::span<const Tensor> tensors);
void write_tensors(const std::filesystem::path& path, std::span<const io::TensorView> tensors);

} // namespace fh::host
