// Pictures from JPEG and PNG files.
#pragma once

#include "runtime/support/tensor.h"

#include <filesystem>

namespace fh::io {

inline constexpr int64_t max_picture_pixels = 150'000'000;

struct Picture {
  static constexpr int64_t channels = 3;

  int64_t rows = 0;
  int64_t columns = 0;
  std::vector<unsigned char> pixels; ///< [rows, columns, red green blue]
};

/// Gives the picture as a viewer shows it: turned as its EXIF data says, and on white where it is
/// transparent. Throws, naming the file, if it is damaged or too large. The size is checked before anything
/// is decoded.
Picture read_picture(const std::filesystem::path& file, int64_t max_side);

} // namespace fh::io
