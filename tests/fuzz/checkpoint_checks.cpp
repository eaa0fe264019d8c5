#include "tests/fuzz/checkpoint_checks.h"

#include "fh/formats/formats.h"
#include "runtime/diagnostics/statistics.h"
#include "tests/fuzz/target.h"

namespace fh::fuzz {
namespace {

/// Returns the bytes that the tensor's type and shape imply, or nothing for a type that no model can use.
std::optional<size_t> bytes_needed(const io::TensorView& tensor) {
  const int64_t count = io::element_count(tensor.shape);
  if (const size_t width = io::plain_element_bytes(tensor.type)) return count * width;
  const Format* format = formats::named(tensor.type);
  if (format == nullptr) return std::nullopt;
  if (count == 0) return 0;
  const int64_t length = format->row_length(tensor.shape);
  return count / length * format->row_bytes(length);
}

void read_tensor(const io::Checkpoint& checkpoint, const io::TensorView& tensor) {
  check(&checkpoint.require(tensor.name, tensor.shape) == &tensor, "a tensor is found under its name");
  size_t size = 0;
  checkpoint.read_in_pieces(tensor, [&](io::Bytes piece) { size += piece.size(); });
  check(size == bytes_needed(tensor).value_or(size), "a tensor has the bytes that its shape needs");
  if (size > size_t{1} << 16) return; // A small compressed input can hold a tensor that is slow to load.
  const io::TensorView loaded = checkpoint.loaded(tensor);
  check(loaded.bytes.size() == size, "a tensor is as long whole as in pieces");
  if (io::plain_element_bytes(tensor.type) != 0) io::statistics_of(loaded);
}

} // namespace

void read_all_of(const io::Checkpoint& checkpoint) {
  for (const io::TensorView& tensor : checkpoint.tensors()) {
    io::printable(tensor.name);
    read_tensor(checkpoint, tensor);
  }
  checkpoint.text_file(io::gguf_vocabulary_file);
  checkpoint.settings();
}

} // namespace fh::fuzz
