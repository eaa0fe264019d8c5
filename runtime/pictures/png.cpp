#include "runtime/pictures/decoders.h"

#include <cstring>

#include <png.h>

namespace fh::io {
namespace {

[[noreturn]] void throw_png_fault(png_structp /*unused*/, png_const_charp text) {
  throw std::runtime_error(std::string("the PNG is damaged: ") + text);
}

void take_png_bytes(png_structp png, png_bytep into, size_t count) {
  Bytes& rest = *static_cast<Bytes*>(png_get_io_ptr(png));
  if (count > rest.size()) png_error(png, "it is cut short");
  std::memcpy(into, rest.data(), count);
  rest = rest.subspan(count);
}

struct PngDecoder {
  // libpng's warnings are ignored, as they concern chunks that hold no pixels.
  PngDecoder()
      : png(png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, throw_png_fault,
                                   [](png_structp, png_const_charp) {})),
        info(png_create_info_struct(png)) {
    if (info == nullptr) throw std::bad_alloc();
  }
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&png, &info, nullptr); }

  png_structp png;
  png_infop info;
};

} // namespace

DecodedPicture decode_png(Bytes file, int64_t max_side) {
  const PngDecoder decoder;
  png_structp png = decoder.png;
  png_set_read_fn(png, &file, take_png_bytes);
  png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
  // Models were trained on the stored levels, so gamma and colour profiles are skipped, and with them the
  // texts.
  png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
  png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_AS_DEFAULT, reinterpret_cast<png_const_bytep>("eXIf"), 1);
  png_read_info(png, decoder.info);
  DecodedPicture decoded{blank_picture(png_get_image_height(png, decoder.info),
                                       png_get_image_width(png, decoder.info), max_side),
                         {}};
  Picture& picture = decoded.picture;

  png_set_expand(png);
  png_set_scale_16(png);
  png_set_gray_to_rgb(png);
  const png_color_16 white{0, 255, 255, 255, 255};
  png_set_background(png, &white, PNG_BACKGROUND_GAMMA_SCREEN, 0, 1);
  const int passes = png_set_interlace_handling(png);
  png_read_update_info(png, decoder.info);
  for (int pass = 0; pass < passes; ++pass)
    for (int64_t row = 0; row < picture.rows; ++row)
      png_read_row(png, &picture.pixels[row * picture.columns * Picture::channels], nullptr);
  png_read_end(png, decoder.info);

  png_bytep exif = nullptr;
  if (png_uint_32 length = 0; png_get_eXIf_1(png, decoder.info, &length, &exif) != 0)
    decoded.exif.assign(reinterpret_cast<const char*>(exif), length);
  return decoded;
}

} // namespace fh::io
