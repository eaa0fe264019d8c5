#include "runtime/checkpoints/scaled_tensors.h"

#include "fh/formats/formats.h"
#include "runtime/checkpoints/safetensors.h"
#include "runtime/support/halves.h"
#include "runtime/support/reals.h"

#include <cstring>

namespace fh::io {
namespace {

constexpr std::string_view blocks_suffix = "_blocks";
constexpr int64_t nibble_bytes = 16;

[[noreturn]] void reject_scales(const std::string& file, const TensorView& codes, const TensorView& scales) {
  throw std::runtime_error(file + ": tensor '" + scales.name + "' is " + scales.type +
                           shape_text(scales.shape) + ", which cannot be the scales of '" + codes.name +
                           "', " + codes.type + shape_text(codes.shape));
}

int64_t tiles_along(int64_t extent, int64_t tile) { return (extent + tile - 1) / tile; }

int64_t tile_extent(const Settings& config, int axis) {
  const auto given = config.find("quantization_config.weight_block_size." + std::to_string(axis));
  return given == config.end()
             ? 128
             : std::clamp<int64_t>(std::strtoll(given->second.c_str(), nullptr, 10), 1, INT32_MAX);
}

/// The leading axes count matrices, and a lone scale serves all of them.
TensorScales fp8_scales(const TensorView& codes, const TensorView& scales, const Settings& config,
                        const std::string& file) {
  const std::optional<fh_dtype> dtype = find_dtype(scales.type);
  if (!dtype || !is_real(*dtype) || codes.shape.size() < 2 || codes.bytes.empty())
    reject_scales(file, codes, scales);
  const int64_t rows = codes.shape.end()[-2], columns = codes.shape.back();
  const int64_t matrices = element_count(codes.shape) / (rows * columns), count = element_count(scales.shape);
  if (count == 1 || count == matrices) return {scales, rows, columns};
  Shape tiles = codes.shape;
  tiles.end()[-2] = tiles_along(rows, tile_extent(config, 0));
  tiles.back() = tiles_along(columns, tile_extent(config, 1));
  if (scales.shape == tiles) return {scales, tile_extent(config, 0), tile_extent(config, 1)};
  if (count != matrices * rows || scales.shape[0] != codes.shape[0]) reject_scales(file, codes, scales);
  return {scales, 1, columns};
}

/// Tells whether each block of the format fp8 lies within one tile. If not, the values are widened to f32 as
/// they are read.
bool fits_fp8_blocks(const TensorView& codes, const TensorScales& scales) {
  const int64_t block = formats::fp8().values;
  return codes.shape.back() % block == 0 && scales.tile_columns % block == 0;
}

std::vector<std::byte> fp8_bytes(const TensorView& codes, const TensorScales& scales) {
  const int64_t rows = codes.shape.end()[-2], columns = codes.shape.back();
  const bool is_blocked = fits_fp8_blocks(codes, scales);
  const int64_t step = is_blocked ? formats::fp8().values : 1;
  std::vector<std::byte> bytes;
  bytes.reserve(codes.bytes.size() / step * (sizeof(float) + (is_blocked ? step : 0)));
  const fh_dtype dtype = *find_dtype(scales.values.type);
  const int64_t scale_count = element_count(scales.values.shape);
  for (int64_t at = 0; at < std::ssize(codes.bytes); at += step) {
    const int64_t row = at / columns;
    const int64_t band = (row / rows * tiles_along(rows, scales.tile_rows)) + (row % rows / scales.tile_rows);
    const int64_t tile =
        (band * tiles_along(columns, scales.tile_columns)) + (at % columns / scales.tile_columns);
    auto number = static_cast<float>(load_real(scales.values.bytes, dtype, tile % scale_count));
    if (!is_blocked) number *= from_e4m3(static_cast<uint8_t>(codes.bytes[at]));
    const Bytes own = std::as_bytes(std::span(&number, 1));
    bytes.insert(bytes.end(), own.begin(), own.end());
    if (is_blocked) bytes.insert(bytes.end(), codes.bytes.begin() + at, codes.bytes.begin() + at + step);
  }
  return bytes;
}

/// The file has adjacent values in the two halves of a byte, and the format has values that are 16 apart.
std::vector<std::byte> mxfp4_bytes(const TensorView& codes, const TensorView& exponents) {
  std::vector<std::byte> bytes(codes.bytes.size() + exponents.bytes.size());
  for (size_t block = 0; block < exponents.bytes.size(); ++block) {
    const auto nibble = [&](int64_t i) {
      return (codes.bytes[(block * nibble_bytes) + (i / 2)] >> (i % 2 * 4)) & std::byte{0xF};
    };
    std::byte* const to = &bytes[block * (nibble_bytes + 1)];
    to[0] = exponents.bytes[block];
    for (int64_t i = 0; i < nibble_bytes; ++i) to[1 + i] = nibble(i) | (nibble(i + nibble_bytes) << 4);
  }
  return bytes;
}

} // namespace

void gather_scaled_tensors(std::vector<TensorView>& tensors, DerivedTensors& derived,
                           const std::function<Settings()>& config, const std::string& file) {
  std::optional<Settings> settings;
  const auto is_codes = [](const TensorView& x) {
    return x.type == "f8_e4m3" || (x.type == "u8" && x.name.ends_with(blocks_suffix));
  };
  std::vector<TensorView> all_codes;
  std::ranges::copy_if(tensors, std::back_inserter(all_codes), is_codes);
  for (const TensorView& codes : all_codes) {
    const bool is_fp8 = codes.type != "u8";
    const std::string name = codes.name.substr(0, codes.name.size() - (is_fp8 ? 0 : blocks_suffix.size()));
    const TensorView* found = find_tensor(tensors, name + (is_fp8 ? "_scale_inv" : "_scales"));
    if (found == nullptr && is_fp8) found = find_tensor(tensors, name + "_scale");
    if (found == nullptr) continue;
    TensorScales scales{*found};
    if (is_fp8) {
      if (!settings) settings = config();
      scales = fp8_scales(codes, *found, *settings, file);
      // Activations stay floats, so the scale by which other engines round them is not needed.
      derived.remove(tensors, name.substr(0, name.rfind('.') + 1) + "input_scale");
    } else {
      Shape blocks = found->shape;
      blocks.push_back(nibble_bytes);
      if (found->type != "u8" || found->shape.size() < 2 || codes.shape != blocks)
        reject_scales(file, codes, *found);
    }
    derived.remove(tensors, scales.values.name);
    derived.remove(tensors, codes.name);
    derived.put(tensors, name, {.stored = codes, .scales = scales});
  }
}

TensorView scaled_listing(const TensorView& codes, const TensorScales& scales) {
  if (codes.type != "u8") return {codes.name, fits_fp8_blocks(codes, scales) ? "fp8" : "f32", codes.shape};
  Shape shape = scales.values.shape;
  shape.back() *= formats::mxfp4().values;
  return {codes.name, "mxfp4", shape};
}

std::vector<std::byte> scaled_bytes(const TensorView& codes, const TensorScales& scales) {
  return codes.type == "u8" ? mxfp4_bytes(codes, scales.values) : fp8_bytes(codes, scales);
}

} // namespace fh::io
