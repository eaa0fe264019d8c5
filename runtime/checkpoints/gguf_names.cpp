#include "runtime/checkpoints/gguf_names.h"

#include <algorithm>

namespace fh::io {

std::vector<std::byte> reorder_rows(const TensorView& tensor, int64_t paired_rows, RowOrder to) {
  const int64_t rows = tensor.shape.empty() ? 1 : tensor.shape[0];
  if (paired_rows <= 0 || paired_rows % 2 != 0 || rows % paired_rows != 0)
    throw std::runtime_error("tensor '" + tensor.name + "' has " + std::to_string(rows) +
                             " rows, which cannot be paired in runs of " + std::to_string(paired_rows));
  std::vector<std::byte> moved(tensor.bytes.size());
  if (moved.empty()) return moved;
  const int64_t row_bytes = std::ssize(moved) / rows;
  for (int64_t in_gguf = 0; in_gguf < rows; ++in_gguf) {
    const int64_t place = in_gguf % paired_rows;
    const int64_t in_model = in_gguf - place + (place / 2) + (place % 2 * paired_rows / 2);
    const auto [source, destination] =
        to == RowOrder::model ? std::pair(in_gguf, in_model) : std::pair(in_model, in_gguf);
    std::ranges::copy(tensor.bytes.subspan(source * row_bytes, row_bytes),
                      moved.begin() + (destination * row_bytes));
  }
  return moved;
}

} // namespace fh::io
