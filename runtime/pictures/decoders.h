// The calls into libjpeg and libpng. Both report a fault through a callback that must not return, so it
// throws.
#pragma once

#include "runtime/pictures/picture.h"

namespace fh::io {

struct DecodedPicture {
  Picture picture;
  std::string exif; ///< It begins at the TIFF header, and is empty if the file has no EXIF data.
};

/// Makes room for the pixels, or throws if there are too many.
Picture blank_picture(int64_t rows, int64_t columns, int64_t max_side);

DecodedPicture decode_jpeg(Bytes file, int64_t max_side);
DecodedPicture decode_png(Bytes file, int64_t max_side);

} // namespace fh::io
