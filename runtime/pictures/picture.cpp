#include "runtime/pictures/decoders.h"
#include "runtime/support/text_file.h"

#include <algorithm>

namespace fh::io {
namespace {

constexpr uint32_t upright = 1;

/// Finds the tag Orientation in the first directory of EXIF data. That is all that fhc needs of it, and the
/// libraries that read EXIF cannot be linked statically under a permissive licence.
uint32_t orientation_in(std::string_view exif) {
  constexpr uint32_t orientation_tag = 0x112;
  constexpr size_t entry_bytes = 12;
  const auto number = [&](size_t at, size_t width) {
    uint32_t value = 0;
    for (size_t i = 0; i < width && at + width <= exif.size(); ++i)
      value = (value << 8) | static_cast<unsigned char>(exif[at + (exif[0] == 'M' ? i : width - 1 - i)]);
    return value;
  };
  const size_t directory = number(4, 4);
  for (size_t i = 0; i < number(directory, 2); ++i)
    if (const size_t entry = directory + 2 + (i * entry_bytes); number(entry, 2) == orientation_tag)
      return number(entry + 8, 2);
  return upright;
}

/// The eight orientations are the ways to reverse the stored rows and columns, and to swap them.
Picture turned(Picture stored, uint32_t orientation) {
  if (orientation <= upright || orientation > 8) return stored;
  const bool swaps = orientation >= 5;
  const bool reverses_rows = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const bool reverses_columns = orientation == 2 || orientation == 3 || orientation >= 7;
  Picture shown{swaps ? stored.columns : stored.rows, swaps ? stored.rows : stored.columns,
                std::vector<unsigned char>(stored.pixels.size())};
  for (int64_t row = 0; row < stored.rows; ++row)
    for (int64_t column = 0; column < stored.columns; ++column) {
      const int64_t y = reverses_rows ? stored.rows - 1 - row : row;
      const int64_t x = reverses_columns ? stored.columns - 1 - column : column;
      const int64_t place = swaps ? (x * shown.columns) + y : (y * shown.columns) + x;
      std::copy_n(&stored.pixels[((row * stored.columns) + column) * Picture::channels], Picture::channels,
                  &shown.pixels[place * Picture::channels]);
    }
  return shown;
}

DecodedPicture decode(std::string_view file, int64_t max_side) {
  if (file.starts_with("\xFF\xD8")) return decode_jpeg(as_bytes(file), max_side);
  if (file.starts_with("\x89PNG")) return decode_png(as_bytes(file), max_side);
  throw std::runtime_error(file.empty() ? "the file is empty" : "the file is neither a JPEG nor a PNG");
}

} // namespace

Picture blank_picture(int64_t rows, int64_t columns, int64_t max_side) {
  if (std::max(rows, columns) > max_side || rows * columns > max_picture_pixels)
    throw std::runtime_error("the picture has " + std::to_string(columns) + " x " + std::to_string(rows) +
                             " pixels, but the limit is " + std::to_string(max_side) + " on a side and " +
                             std::to_string(max_picture_pixels / 1'000'000) + " million in all");
  return {rows, columns, std::vector<unsigned char>(rows * columns * Picture::channels)};
}

Picture read_picture(const std::filesystem::path& file, int64_t max_side) {
  const std::string contents = read_file(file);
  try {
    DecodedPicture decoded = decode(contents, max_side);
    return turned(std::move(decoded.picture), orientation_in(decoded.exif));
  } catch (const std::runtime_error& fault) {
    throw std::runtime_error(file.string() + ": " + fault.what());
  }
}

} // namespace fh::io
