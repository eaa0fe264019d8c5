#include "runtime/pictures/decoders.h"

#include <array>
#include <cstdio>
#include <memory>

#include <jpeglib.h>
// jerror.h needs jpeglib.h before it.
#include <jerror.h>

namespace fh::io {
namespace {

/// Each scan of a progressive file passes over the whole picture, and real ones have about ten.
constexpr int max_scans = 500;
constexpr int exif_marker = JPEG_APP0 + 1;

[[noreturn]] void throw_jpeg_fault(j_common_ptr decoder) {
  std::array<char, JMSG_LENGTH_MAX> text{};
  decoder->err->format_message(decoder, text.data());
  throw std::runtime_error(std::string("the JPEG is damaged or not supported: ") + text.data());
}

/// libjpeg only warns of data that is missing or corrupt, and makes up the pixels. The warnings that pass
/// here are those of quirks that cameras have, and that leave the pixels whole.
void judge_jpeg_message(j_common_ptr decoder, int level) {
  const int code = decoder->err->msg_code;
  const bool is_padding_at_end = code == JWRN_EXTRANEOUS_DATA && decoder->err->msg_parm.i[1] == JPEG_EOI;
  const bool is_in_header =
      code == JWRN_EXTRANEOUS_DATA && reinterpret_cast<j_decompress_ptr>(decoder)->input_scan_number == 0;
  const bool is_quirk = code == JWRN_JFIF_MAJOR || code == JWRN_ADOBE_XFORM || code == JWRN_NOT_SEQUENTIAL;
  if (level < 0 && !is_padding_at_end && !is_in_header && !is_quirk) throw_jpeg_fault(decoder);
}

void limit_scans(j_common_ptr decoder) {
  if (reinterpret_cast<j_decompress_ptr>(decoder)->input_scan_number > max_scans)
    throw std::runtime_error("the JPEG has over " + std::to_string(max_scans) + " scans");
}

/// Converts CMYK to RGB. By Adobe's convention a file holds each ink inverted, so 255 is no ink.
void cmyk_to_rgb(const unsigned char* inks, unsigned char* pixels, int64_t count) {
  for (int64_t i = 0; i < count; ++i, inks += 4)
    for (int64_t channel = 0; channel < Picture::channels; ++channel)
      *pixels++ = static_cast<unsigned char>(((inks[channel] * inks[3]) + 127) / 255);
}

} // namespace

DecodedPicture decode_jpeg(Bytes file, int64_t max_side) {
  jpeg_error_mgr faults{};
  jpeg_progress_mgr progress{.progress_monitor = limit_scans};
  jpeg_decompress_struct decoder{.err = jpeg_std_error(&faults)};
  faults.error_exit = throw_jpeg_fault;
  faults.emit_message = judge_jpeg_message;
  const std::unique_ptr<jpeg_decompress_struct, decltype(&jpeg_destroy_decompress)> owner(
      &decoder, jpeg_destroy_decompress);
  jpeg_create_decompress(&decoder);
  decoder.progress = &progress;
  jpeg_mem_src(&decoder, reinterpret_cast<const unsigned char*>(file.data()), file.size());
  jpeg_save_markers(&decoder, exif_marker, UINT16_MAX);
  jpeg_read_header(&decoder, TRUE);

  DecodedPicture decoded{blank_picture(decoder.image_height, decoder.image_width, max_side), {}};
  constexpr std::string_view exif_start("Exif\0\0", 6);
  for (jpeg_saved_marker_ptr marker = decoder.marker_list; marker != nullptr; marker = marker->next)
    if (const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
        decoded.exif.empty() && data.starts_with(exif_start))
      decoded.exif = data.substr(exif_start.size());

  const bool has_inks = decoder.out_color_space == JCS_CMYK;
  if (!has_inks) decoder.out_color_space = JCS_RGB;
  jpeg_start_decompress(&decoder);
  Picture& picture = decoded.picture;
  std::vector<unsigned char> inks(has_inks ? 4 * picture.columns : 0);
  for (int64_t row = 0; row < picture.rows; ++row) {
    unsigned char* pixels = &picture.pixels[row * picture.columns * Picture::channels];
    JSAMPROW line = has_inks ? inks.data() : pixels;
    jpeg_read_scanlines(&decoder, &line, 1);
    if (has_inks) cmyk_to_rgb(inks.data(), pixels, picture.columns);
  }
  jpeg_finish_decompress(&decoder);
  return decoded;
}

} // namespace fh::io
