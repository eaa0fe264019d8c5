#include "runtime/support/halves.h"
#include "tests/support/catch.h"

namespace fh::io {
namespace {

TEST_CASE("bf16 rounds ties to even, and keeps every NaN") {
  CHECK(to_bf16(1 + 0x1p-8) == 0x3F80);
  CHECK(to_bf16(1 + (3 * 0x1p-8)) == 0x3F82);
  for (const uint32_t bits : {0x7FC00000U, 0x7FFFFFFFU, 0xFFFFFFFFU})
    CHECK(std::isnan(from_bf16(to_bf16(std::bit_cast<float>(bits)))));
}

} // namespace
} // namespace fh::io
