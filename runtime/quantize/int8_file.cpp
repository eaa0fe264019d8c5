#include "runtime/quantize/int8_file.h"

#include "runtime/quantize/checkpoint_text.h"

#include <cmath>
#include <deque>

namespace fh::quantize {
namespace {

/// A quantized tensor, as the file holds it.
struct Parts {
  std::vector<std::byte> codes;
  std::vector<float> scales;
  std::vector<int8_t> zero_points;
  Loss loss;
};

Parts encode_parts(const Encoder& encoder, const Matrix& matrix, int threads) {
  const Format& format = encoder.format();
  const int64_t row_bytes = format.row_bytes(matrix.row_length);
  std::vector<std::byte> rows(matrix.rows() * row_bytes);
  Parts parts{.loss = encoder.encode(matrix, rows, threads)};
  parts.codes.reserve(matrix.rows() * matrix.row_length);
  for (int64_t row = 0; row < matrix.rows(); ++row) {
    const std::byte* const header = &rows[row * row_bytes];
    const std::byte* const codes = header + format.header_bytes;
    parts.codes.insert(parts.codes.end(), codes, codes + matrix.row_length);
    if (format.is_per_tensor && row > 0) continue;
    const float scale = parts.scales.emplace_back(read_real(format.scale, header));
    if (format.offset.exists())
      parts.zero_points.push_back(
          static_cast<int8_t>(std::lround(-read_real(format.offset, header) / scale)));
  }
  return parts;
}

/// Gives the scales a shape that broadcasts against the codes.
io::Shape shape_of_scales(const io::Shape& codes, const Format& format) {
  if (format.is_per_tensor || codes.size() < 2) return {};
  io::Shape shape(codes.size(), 1);
  shape[0] = codes[0];
  return shape;
}

Choice choose(const io::TensorView& tensor, const io::Checkpoint& checkpoint, const Format& format,
              const Int8Options& options) {
  // A series' means and deviations stay floats, because they differ by orders of magnitude, and every input
  // goes through them.
  if (!is_float(tensor) || tensor.name.starts_with("scaling.")) return {};
  if (tensor.shape.size() < (options.includes_vectors ? 1 : 2)) return {.reason = flaw_of(tensor)};
  for (const char* suffix : {io::int8_scale_suffix, io::int8_zero_point_suffix})
    if (checkpoint.find(tensor.name + suffix) != nullptr)
      return {.reason = "needs the name '" + tensor.name + suffix + "', which is taken"};
  return choose_format(tensor, format);
}

} // namespace

std::vector<Outcome> write_int8_file(const std::filesystem::path& path, const io::Checkpoint& checkpoint,
                                     const Format& format, const Int8Options& options) {
  const Encoder encoder(format);
  std::vector<Outcome> outcomes;
  std::vector<io::TensorView> tensors;
  std::deque<Parts> quantized;
  std::deque<std::vector<std::byte>> decoded;
  for (const io::TensorView& listed : checkpoint.tensors()) {
    if (listed.name.starts_with(io::trained::prefix)) continue;
    const io::TensorView tensor = checkpoint.loaded(listed);
    const Choice choice = choose(tensor, checkpoint, format, options);
    Outcome& outcome = outcomes.emplace_back(outcome_of(tensor, choice.reason));
    if (!choice.format) {
      tensors.push_back(listed);
      if (listed.bytes.empty())
        tensors.back().bytes = decoded.emplace_back(tensor.bytes.begin(), tensor.bytes.end());
      continue;
    }
    const Parts& parts =
        quantized.emplace_back(encode_parts(encoder, matrix_of(tensor, format), options.threads));
    checkpoint.evict(tensor.bytes);
    outcome.type_after = format.name.view();
    outcome.loss = parts.loss;
    outcome.bytes_after = 0;
    const auto add = [&](const char* suffix, const char* type, const io::Shape& shape, const auto& elements) {
      tensors.push_back({tensor.name + suffix, type, shape, std::as_bytes(std::span(elements))});
      outcome.bytes_after += std::ssize(tensors.back().bytes);
    };
    const io::Shape scales = shape_of_scales(tensor.shape, format);
    add("", "i8", tensor.shape, parts.codes);
    add(io::int8_scale_suffix, "f32", scales, parts.scales);
    if (format.offset.exists()) add(io::int8_zero_point_suffix, "i8", scales, parts.zero_points);
  }

  const TextFiles files = text_files_of(checkpoint);
  for (const auto& [name, contents] : files)
    tensors.push_back(
        {std::string(io::trained::file_prefix) + name, "u8", {std::ssize(contents)}, io::as_bytes(contents)});

  io::write_safetensors(path, tensors, io::metadata_of_copy(checkpoint));
  return outcomes;
}

} // namespace fh::quantize
