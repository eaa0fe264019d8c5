// The safetensors format: an 8-byte length, a JSON header of that length, then the tensors' bytes.
#pragma once

#include "runtime/support/tensor.h"

#include <map>

namespace fh::io {

using Metadata = std::map<std::string, std::string>;

/// A mapped file in which every byte has been found to belong to exactly one tensor of the right size.
class SafetensorsFile {
public:
  explicit SafetensorsFile(const std::filesystem::path& path);

  const MappedFile& file() const { return file_; }
  /// Sorted by name.
  const std::vector<TensorView>& tensors() const { return tensors_; }
  const TensorView* find(std::string_view name) const;
  const Metadata& metadata() const { return metadata_; }

private:
  MappedFile file_;
  std::vector<TensorView> tensors_;
  Metadata metadata_;
};

/// The start of a file that holds tensors of these names, types and shapes. `order` gets the indices of the
/// tensors as their bytes must follow it.
std::string safetensors_head(const std::filesystem::path& path, std::span<const TensorView> tensors,
                             const Metadata& metadata, std::vector<size_t>& order);

/// Writes atomically, with every tensor aligned to its element size.
void write_safetensors(const std::filesystem::path& path, std::span<const TensorView> tensors,
                       const Metadata& metadata = {});

/// Searches tensors that are sorted by name, and gives null if none has this one.
const TensorView* find_tensor(std::span<const TensorView> sorted, std::string_view name);

} // namespace fh::io
