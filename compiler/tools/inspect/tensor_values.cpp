#include "compiler/tools/inspect/tensor_values.h"

#include "fh/formats/formats.h"
#include "runtime/diagnostics/statistics.h"
#include "runtime/quantize/encoder.h"

namespace fhc {
namespace {

namespace io = fh::io;

/// Decodes whole units: elements, blocks, or rows if they have headers.
class UnitDecoder {
public:
  explicit UnitDecoder(const io::TensorView& tensor) : type_(tensor.type) {
    const fh::Format* format = fh::formats::named(type_);
    if (format != nullptr) {
      encoder_.emplace(*format);
      values_ = format->has_header() ? format->row_length(tensor.shape) : format->values;
    }
    bytes_ = format != nullptr ? format->row_bytes(values_) : io::plain_element_bytes(type_);
  }

  size_t bytes() const { return bytes_; }
  int64_t values_in(io::Bytes units) const { return static_cast<int64_t>(units.size() / bytes_) * values_; }

  std::vector<double> decode(io::Bytes units) const {
    if (!encoder_) return io::plain_values(units, type_);
    std::vector<float> values(values_in(units));
    encoder_->decode(units, values_, values);
    return {values.begin(), values.end()};
  }

private:
  std::string type_;
  std::optional<fh::quantize::Encoder> encoder_;
  int64_t values_ = 1;
  size_t bytes_ = 0;
};

} // namespace

bool has_readable_values(const io::TensorView& tensor) {
  return io::plain_element_bytes(tensor.type) != 0 || fh::formats::named(tensor.type) != nullptr;
}

void read_values(const io::Checkpoint& checkpoint, const io::TensorView& tensor, int64_t first, int64_t count,
                 const std::function<void(std::span<const double>)>& take) {
  const UnitDecoder decoder(tensor);
  int64_t position = 0;
  const auto take_units = [&](io::Bytes units) {
    const int64_t start = std::exchange(position, position + decoder.values_in(units));
    const int64_t begin = std::max(start, first), end = std::min(position, first + count);
    if (begin < end) take(std::span<const double>(decoder.decode(units)).subspan(begin - start, end - begin));
  };

  constexpr size_t cached_bytes = 4096;
  const size_t batch_bytes = (cached_bytes / decoder.bytes() + 1) * decoder.bytes();
  std::vector<std::byte> batch; // Pieces are gathered here, since one may end in the middle of a unit.
  checkpoint.read_in_pieces(tensor, [&](io::Bytes piece) {
    while (!piece.empty()) {
      const io::Bytes part = piece.first(std::min(piece.size(), batch_bytes - batch.size()));
      batch.insert(batch.end(), part.begin(), part.end());
      piece = piece.subspan(part.size());
      if (batch.size() < batch_bytes) return;
      take_units(batch);
      batch.clear();
    }
  });
  take_units(batch);
}

} // namespace fhc
