#include "runtime/quantize/encoder.h"

#include "fh/formats/formats.h"
#include "tests/support/catch.h"

#include <cmath>
#include <random>

namespace fh::quantize {
namespace {

using Values = std::vector<float>;
constexpr int64_t row_length = 512;

Values normal(int64_t rows, float deviation = 1, float mean = 0) {
  std::mt19937 engine(rows);
  std::normal_distribution<float> distribution;
  Values values(rows * row_length);
  for (float& value : values) value = mean + deviation * distribution(engine);
  return values;
}

struct RoundTrip {
  RoundTrip(const Format& format, const Values& values, int64_t length = row_length, int threads = 1)
      : bytes(values.size() / length * format.row_bytes(length), std::byte{0xAB}), decoded(values.size()) {
    const Encoder encoder(format);
    loss = encoder.encode({std::as_bytes(std::span(values)), FH_F32, length}, bytes, threads);
    encoder.decode(bytes, length, decoded);
  }

  bool is_finite() const {
    return std::ranges::all_of(decoded, [](float x) { return std::isfinite(x); });
  }

  std::vector<std::byte> bytes;
  Values decoded;
  Loss loss;
};

/// Returns 4-bit formats that combine scales, offsets and tables in ways that no built-in format does.
std::vector<Format> own_formats() {
  using formats::dense;
  const Field codes{{dense(0, 4, 64)}}, centred{{dense(0, 4, 64)}, 8};
  const Field first{{dense(32, 6, 4)}}, second{.parts = {dense(35, 6, 4)}, .is_signed = true};
  return {{"wide", 64, 36, centred, {32, f32}},
          {"brain", 64, 36, codes, {32, bf16}, {34, f16, true}},
          {"shared_offset", 64, 42, codes, {38}, {40}, 16, first},
          {"shared_scale", 64, 42, codes, {38}, {40}, 16, {}, first},
          {"signed_offsets", 64, 42, centred, {38}, {40}, 16, first, second},
          {"unsigned_scales", 64, 42, centred, {38}, {}, 16, first},
          {"row_scale", 64, 35, centred, {0, f32}, {}, 16, first, {}, 4},
          {"row_offset", 64, 38, codes, {0, f32}, {4, f32}, 16, first, {{dense(35, 6, 4)}}, 8, true},
          {"table",
           64,
           34,
           {.parts = codes.parts, .table = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}},
           {32}}};
}

std::vector<Format> every_format() {
  std::vector<Format> every = own_formats();
  every.insert(every.end(), formats::writable().begin(), formats::writable().end());
  return every;
}

TEST_CASE("the codes of Q4_0 lie where llama.cpp has them") {
  Values values(32);
  values[0] = -8, values[16] = 7;
  std::vector<std::byte> expected(18, std::byte{0x88});
  expected[0] = std::byte{0x00}, expected[1] = std::byte{0x3C}, expected[2] = std::byte{0xF0};
  const RoundTrip trip(formats::q4_0(), values, 32);
  CHECK(trip.bytes == expected);
  CHECK(trip.decoded == values);
}

TEST_CASE("each format loses no more than its bits allow") {
  // Rounding to 2^bits even steps across 5 deviations leaves 5 / 2^bits / sqrt(12). Whole rows span more.
  const Values values = normal(8);
  for (const Format& format : every_format()) {
    CAPTURE(format.name.view());
    rules::require_valid(format);
    const RoundTrip trip(format, values);
    double squares = 0, errors = 0;
    for (size_t i = 0; i < values.size(); ++i)
      squares += std::pow(values[i], 2), errors += std::pow(values[i] - trip.decoded[i], 2);
    CHECK(std::abs(trip.loss.relative() - std::sqrt(errors / squares)) < 1e-6);
    const double span = format.name.view().starts_with("int8") ? 8.5 : 6;
    CHECK(trip.loss.relative() < span / static_cast<double>(format.codes.level_count()) / std::sqrt(12));
  }
}

TEST_CASE("an offset serves values far from zero") {
  for (const Format& format : {formats::q4_1(), formats::q4_k()})
    for (const float mean : {-30.F, 30.F}) {
      CAPTURE(format.name.view(), mean);
      CHECK(RoundTrip(format, normal(2, 1, mean)).loss.relative() < 0.1 / 30);
    }
}

TEST_CASE("the bytes do not depend on the threads") {
  const Values values = normal(300);
  for (const Format& format : {formats::q4_k(), formats::int8({true, true})}) {
    const RoundTrip alone(format, values), together(format, values, row_length, 3);
    CHECK(alone.bytes == together.bytes);
    CHECK(alone.loss.squared_errors == together.loss.squared_errors);
  }
}

TEST_CASE("zeros stay zeros, and tiny or huge values stay finite") {
  for (const Format& format : every_format()) {
    CAPTURE(format.name.view());
    CHECK(RoundTrip(format, Values(row_length)).decoded == Values(row_length));
    for (const float size : {1e-45F, 1e-40F, 1e-30F, 1e-8F, 1e-6F, 1e6F, 1e12F, 3.4e38F}) {
      CAPTURE(size);
      Values mixed = normal(1, size / 8);
      mixed[0] = size, mixed[1] = -size;
      for (const Values& values : {mixed, Values(row_length, size), Values(row_length, -size)}) {
        const RoundTrip trip(format, values);
        CHECK(trip.is_finite());
        if (size < 1e-8F) CHECK(trip.loss.largest_error <= 2 * size);
        if (size > 1e-8F) CHECK(trip.loss.relative() <= 1);
      }
    }
  }
}

TEST_CASE("a group of zeros stays zeros beside other values") {
  Values values = normal(1);
  std::fill_n(values.begin() + 64, 32, 0);
  for (const Format& format : formats::writable()) {
    CAPTURE(format.name.view());
    const Values decoded = RoundTrip(format, values).decoded;
    CHECK(Values(decoded.begin() + 64, decoded.begin() + 96) == Values(32));
  }
}

TEST_CASE("a scale too small for f16 is rounded up, not to zero") {
  CHECK(RoundTrip(formats::q8_0(), normal(1, 1e-6F)).loss.relative() < 0.03);
  CHECK(RoundTrip(formats::q4_0(), normal(1, 1e-6F)).loss.relative() < 0.12);
}

TEST_CASE("INT8 takes its scale from the range") {
  const auto header = [](formats::Int8 kind, const Values& values, int64_t row) {
    const Format format = formats::int8(kind);
    const RoundTrip trip(format, values, 3);
    const std::byte* const place = &trip.bytes[row * format.row_bytes(3)];
    return std::pair(read_real(format.scale, place), read_real(format.offset, place));
  };
  const Values values = {-2, 0.3, 2.5, 0.5, 1, 0.25, 0, 0, 0};
  CHECK(header({}, values, 0).first == 2.5F / 127);
  CHECK(header({}, values, 1).first == 1.F / 127);
  CHECK(header({}, values, 2).first > 0);
  CHECK(header({.is_per_tensor = true}, values, 1).first == 2.5F / 127);
  CHECK(header({true}, values, 0) == std::pair(4.5F / 255, 4.5F / 255 * 15));
  CHECK(header({true}, values, 1) == std::pair(1.F / 255, 1.F / 255 * 128));
  CHECK(header({true}, values, 2).first > 0);
  CHECK(header({true, true}, values, 2) == header({true}, values, 0));
}

} // namespace
} // namespace fh::quantize
