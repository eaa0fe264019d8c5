// The limits on pictures and their folders. tests/models/images_test.py checks the pixels.
#include "runtime/data/picture_folder.h"
#include "runtime/pictures/picture.h"
#include "tests/support/catch.h"
#include "tests/support/files.h"

namespace fh::test {
namespace {

/// Makes a progressive JPEG of one grey pixel, whose only scan is repeated.
std::string jpeg_of_scans(int scans) {
  using namespace std::string_literals;
  const std::string quantization = "\xFF\xDB\0\x43\0"s + std::string(64, '\1');
  const std::string frame = "\xFF\xC2\0\x0B\x08\0\1\0\1\1\1\x11\0"s;
  const std::string huffman_codes = "\xFF\xC4\0\x14\0\1"s + std::string(16, '\0');
  std::string file = "\xFF\xD8" + quantization + frame + huffman_codes;
  for (int scan = 0; scan < scans; ++scan) file += "\xFF\xDA\0\x08\1\1\0\0\0\0\x7F"s;
  return file + "\xFF\xD9";
}

TEST_CASE("a JPEG may have 500 scans") {
  const TemporaryDirectory folder;
  CHECK(io::read_picture(folder.write("a.jpg", jpeg_of_scans(500)), 1).pixels ==
        std::vector<unsigned char>{128, 128, 128});
  CHECK_THROWS_WITH(io::read_picture(folder.write("b.jpg", jpeg_of_scans(501)), 1),
                    contains("b.jpg: the JPEG has over 500 scans"));
}

TEST_CASE("a picture may lie 16 folders deep") {
  const TemporaryDirectory folder;
  std::string place;
  for (int depth = 0; depth < 16; ++depth) place += "d/";
  folder.write(place + "a.png", "");
  CHECK(training::files_under(folder.path()).pictures == std::vector<std::filesystem::path>{place + "a.png"});
  folder.write(place + "d/a.png", "");
  CHECK_THROWS_WITH(training::files_under(folder.path()), contains("lies over 16 folders deep"));
}

} // namespace
} // namespace fh::test
