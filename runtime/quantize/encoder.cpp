#include "runtime/quantize/encoder.h"

#include "runtime/quantize/span_encoder.h"
#include "runtime/support/reals.h"

#include <atomic>
#include <cmath>
#include <thread>

namespace fh::quantize {
namespace {

/// A thread takes about this many values at a time.
constexpr int64_t task_values = int64_t{1} << 16;

void load(io::Bytes source, fh_dtype dtype, std::span<float> values) {
  io::convert_reals(source, dtype, std::as_writable_bytes(values), FH_F32);
}

Range range_of_all(io::Bytes bytes, fh_dtype dtype) {
  std::array<float, 4096> values;
  const size_t width = io::element_bytes(dtype);
  Range range;
  for (size_t done = 0; done < bytes.size(); done += values.size() * width) {
    const io::Bytes piece = bytes.subspan(done, std::min(values.size() * width, bytes.size() - done));
    load(piece, dtype, values);
    range = range.joined(range_of(std::span(values).first(piece.size() / width)));
  }
  return range;
}

Loss loss_of(std::span<const float> values, std::span<const float> decoded) {
  Loss loss;
  for (size_t i = 0; i < values.size(); ++i) {
    const double value = values[i], error = std::abs(value - decoded[i]);
    loss += {value * value, error * error, error};
  }
  return loss;
}

} // namespace

double Loss::relative() const { return squared_values > 0 ? std::sqrt(squared_errors / squared_values) : 0; }

Loss& Loss::operator+=(const Loss& other) {
  squared_values += other.squared_values;
  squared_errors += other.squared_errors;
  largest_error = std::max(largest_error, other.largest_error);
  return *this;
}

float largest_magnitude(const Matrix& matrix) { return range_of_all(matrix.bytes, matrix.dtype).magnitude(); }

Loss Encoder::encode(const Matrix& matrix, std::span<std::byte> rows, int threads) const {
  const Format& format = layout_.format;
  const int64_t length = matrix.row_length, row_bytes = format.row_bytes(length);
  const int64_t source_bytes = length * io::element_bytes(matrix.dtype);
  const int64_t padded = format.blocks_in(length) * format.values;
  const int64_t span_values = format.has_header() ? padded : format.values;
  const float reach = reach_of(layout_);
  const auto clip = [reach](float x) { return std::min(reach, std::max(-reach, x)); };
  const Range all = format.is_per_tensor ? range_of_all(matrix.bytes, matrix.dtype) : Range();

  const int64_t task_rows = std::max<int64_t>(task_values / length, 1);
  std::vector<Loss> losses((matrix.rows() + task_rows - 1) / task_rows);
  std::atomic<int64_t> next_task = 0;
  const auto work = [&] {
    SpanEncoder encoder(layout_);
    std::vector<float> values(length), clipped(padded), decoded(length);
    for (int64_t task = next_task++; task < std::ssize(losses); task = next_task++)
      for (int64_t row = task * task_rows; row < std::min((task + 1) * task_rows, matrix.rows()); ++row) {
        load(matrix.bytes.subspan(row * source_bytes, source_bytes), matrix.dtype, values);
        std::ranges::transform(values, clipped.begin(), clip);
        const Range range = format.is_per_tensor ? Range{clip(all.low), clip(all.high)} : range_of(clipped);
        const std::span<std::byte> bytes = rows.subspan(row * row_bytes, row_bytes);
        std::ranges::fill(bytes, std::byte{0});
        for (int64_t span = 0; span < padded / span_values; ++span)
          encoder.encode(std::span(clipped).subspan(span * span_values, span_values), range,
                         &bytes[span * format.bytes]);
        decode(bytes, length, decoded);
        losses[task] += loss_of(values, decoded);
      }
  };
  {
    std::vector<std::jthread> others;
    for (int64_t i = 1; i < std::min<int64_t>(threads, std::ssize(losses)); ++i) others.emplace_back(work);
    work();
  }
  Loss total;
  for (const Loss& loss : losses) total += loss;
  return total;
}

void Encoder::decode(io::Bytes rows, int64_t row_length, std::span<float> values) const {
  const Format& format = layout_.format;
  const int64_t row_bytes = format.row_bytes(row_length);
  std::array<float, Format::max_values> codes, scales, offsets;
  for (int64_t row = 0; row < std::ssize(rows) / row_bytes; ++row)
    for (int64_t first = 0; first < row_length; first += format.values) {
      const std::byte* const header = &rows[row * row_bytes];
      const std::byte* const block = header + format.header_bytes + first / format.values * format.bytes;
      const float scale = std::ldexp(read_real(format.scale, format.has_header() ? header : block),
                                     static_cast<int>(format.scale_exponent));
      const float offset = read_real(format.offset, format.has_header() ? header : block);
      layout_.read_codes(block, codes.data());
      layout_.group_scales.read(block, scales.data());
      layout_.group_offsets.read(block, offsets.data());
      // A format without offsets adds -0, which changes nothing, not even the sign of a zero.
      for (int64_t j = 0; j * layout_.group < format.values; ++j) {
        const Line line{scale * scales[j], format.offset.exists() ? offset * offsets[j] : -0.F};
        for (int64_t i = j * layout_.group; i < (j + 1) * layout_.group; ++i)
          codes[i] = line.scale * codes[i] + line.offset;
      }
      std::copy_n(codes.begin(), std::min(format.values, row_length - first),
                  &values[row * row_length + first]);
    }
}

} // namespace fh::quantize
