// FP8 and MXFP4 in safetensors, and the runtime's decoder for the formats that are only read.
#include "fh/formats/formats.h"
#include "runtime/checkpoints/checkpoint.h"
#include "runtime/quantize/encoder.h"
#include "runtime/support/reals.h"
#include "tests/support/catch.h"
#include "tests/support/files.h"

#include <cmath>
#include <sstream>

namespace fh::quantize {
namespace {

struct ScaledFiles {
  io::Checkpoint open(const std::vector<io::TensorView>& tensors) const {
    io::write_safetensors(folder.path() / "given.safetensors", tensors);
    return io::Checkpoint(folder.path() / "given.safetensors");
  }

  /// The checkpoint must list one tensor, "w", of this type.
  std::vector<float> values_of(const std::vector<io::TensorView>& tensors, const std::string& type) const {
    const io::Checkpoint checkpoint = open(tensors);
    REQUIRE(checkpoint.tensors().size() == 1);
    const io::TensorView& tensor = checkpoint.tensors()[0];
    REQUIRE(tensor.name + " " + tensor.type == "w " + type);
    std::vector<float> values(io::element_count(tensor.shape));
    if (type == "f32")
      io::convert_reals(checkpoint.read(tensor), FH_F32, std::as_writable_bytes(std::span(values)), FH_F32);
    else
      Encoder(*formats::named(type)).decode(checkpoint.read(tensor), tensor.shape.back(), values);
    return values;
  }

  io::TensorView fp8(int64_t rows, int64_t columns) const {
    return {"w", "f8_e4m3", {rows, columns}, std::as_bytes(std::span(threes)).first(rows * columns)};
  }
  io::TensorView scales(const std::string& name, const io::Shape& shape) const {
    return {name, "f32", shape, std::as_bytes(std::span(counting).first(io::element_count(shape)))};
  }

  test::TemporaryDirectory folder;
  std::vector<uint8_t> threes = std::vector<uint8_t>(130 * 256, 0x44);
  std::vector<float> counting = {1, 2, 3, 4, 5, 6};
};

TEST_CASE_METHOD(ScaledFiles, "an FP8 matrix has a scale for each tile, each row, or all") {
  for (const auto& [columns, type] : {std::pair(256, "fp8"), std::pair(129, "f32")}) {
    const std::vector<float> tiled = values_of({fp8(130, columns), scales("w_scale_inv", {2, 2})}, type);
    const auto at = [&](int64_t row, int64_t column) { return tiled[(row * columns) + column]; };
    CHECK(std::vector{at(127, 127), at(0, 128), at(128, 0), at(129, columns - 1)} ==
          std::vector<float>{3, 6, 9, 12});
  }
  CHECK(values_of({fp8(3, 128), scales("w_scale", {3, 1})}, "fp8")[2 * 128] == 9);
  CHECK(values_of({fp8(3, 2), scales("w_scale", {})}, "f32") == std::vector<float>(6, 3));
  CHECK_THROWS_WITH(open({fp8(130, 256), scales("w_scale_inv", {3, 2})}),
                    test::contains("'w_scale_inv' is f32[3, 2], which cannot be the scales of 'w'"));
}

TEST_CASE_METHOD(ScaledFiles, "an adapter is merged into an FP8 matrix that is read as floats") {
  io::TensorView codes = fp8(3, 2);
  codes.name = "fc.weight";
  io::write_safetensors(folder.path() / "model.safetensors",
                        std::vector{codes, scales("fc.weight_scale", {3, 1})});
  io::write_safetensors(folder.path() / "adapter_model.safetensors",
                        std::vector{scales("fc.lora_A.weight", {1, 2}), scales("fc.lora_B.weight", {3, 1})});
  folder.write("config.json", "{}");
  folder.write("adapter_config.json", R"({"peft_type": "LORA", "r": 1, "lora_alpha": 10})");
  const io::Checkpoint checkpoint(folder.path());
  const std::vector<float> merged{13, 23, 26, 46, 39, 69};
  CHECK(std::ranges::equal(checkpoint.read(*checkpoint.find("fc.weight")), std::as_bytes(std::span(merged))));
}

TEST_CASE_METHOD(ScaledFiles, "MXFP4 has adjacent values in the halves of a byte") {
  std::vector<uint8_t> nibbles(16);
  nibbles[0] = 0xF1, nibbles[15] = 0x40;
  const std::vector<uint8_t> exponent = {128};
  const io::TensorView blocks{"w_blocks", "u8", {1, 1, 16}, std::as_bytes(std::span(nibbles))};
  std::vector<float> expected(32);
  expected[0] = 1, expected[1] = -12, expected[31] = 4;
  CHECK(values_of({blocks, {"w_scales", "u8", {1, 1}, std::as_bytes(std::span(exponent))}}, "mxfp4") ==
        expected);
  CHECK_THROWS_WITH(open({blocks, scales("w_scales", {1, 1})}), test::contains("cannot be the scales"));
}

TEST_CASE("the runtime decodes each format bit for bit as the gguf package does") {
  // See tests/peers/gguf_digests.py.
  constexpr uint64_t multiplier = 6364136223846793005;
  std::istringstream lines(test::read_file(test::source_file("tests/codegen/gguf_digests.tsv")));
  std::string name;
  for (uint64_t recorded = 0; lines >> name >> recorded;) {
    CAPTURE(name);
    const Format format = formats::parse(name);
    std::vector<std::byte> rows(37 * format.row_bytes(1024));
    for (uint64_t state = 1; std::byte& byte : rows)
      byte = static_cast<std::byte>((state = (state * multiplier) + 1) >> 56);
    for (size_t at = 0; name == "mxfp4" && at < rows.size(); at += format.bytes) rows[at] |= std::byte{2};
    std::vector<float> values(37 * 1024);
    Encoder(format).decode(rows, 1024, values);
    uint64_t digest = 0;
    for (const float value : values) {
      digest = (digest * multiplier) + (std::isnan(value) ? 1 : std::bit_cast<uint32_t>(value));
      digest ^= digest >> 32;
    }
    CHECK(digest == recorded);
  }
  CHECK(name == "iq3_s");
}

} // namespace
} // namespace fh::quantize
