#include "runtime/checkpoints/tensor_file.h"

#include "runtime/checkpoints/safetensors.h"
#include "runtime/core/guard.h"

namespace fh::host {

void write_tensors(const std::filesystem::path& path, std::span<const Tensor> tensors) {
  std::vector<io::TensorView> views;
  views.reserve(tensors.size());
  for (const Tensor& tensor : tensors) views.push_back(tensor.view());
  write_tensors(path, views);
}

void write_tensors(const std::filesystem::path& path, std::span<const io::TensorView> tensors) {
  io::write_safetensors(path, tensors, {{FH_RESULTS_KEY, "true"}});
}

} // namespace fh::host
