#include "fh/formats/formats.h"
#include "runtime/quantize/int8_file.h"
#include "tests/support/catch.h"
#include "tests/support/files.h"

#include <cmath>

namespace fh::quantize {
namespace {

using test::contains;

template <class T>
io::TensorView view(const std::string& name, const std::string& type, const io::Shape& shape,
                    const std::vector<T>& values) {
  return {name, type, shape, std::as_bytes(std::span(values))};
}

struct Files {
  io::Checkpoint open(const std::vector<io::TensorView>& tensors) const {
    io::write_safetensors(folder.path() / "given.safetensors", tensors);
    return io::Checkpoint(folder.path() / "given.safetensors");
  }

  test::TemporaryDirectory folder;
  std::vector<int8_t> codes = {1, -2, 3, 127, -128, 0};
  io::TensorView matrix = view("w", "i8", {2, 3}, codes);
};

TEST_CASE_METHOD(Files, "a saved INT8 tensor opens with the values that the encoder gave it") {
  std::vector<float> values(3 * 2 * 19);
  for (size_t i = 0; i < values.size(); ++i) values[i] = std::sin(static_cast<float>(i * i)) + 0.4F;
  const io::Checkpoint floats = open({view("w", "f32", {3, 2, 19}, values)});
  for (const formats::Int8 kind : {formats::Int8{}, {true}, {false, true}, {true, true}}) {
    const Encoder encoder(formats::int8(kind));
    CAPTURE(encoder.format().name.view());
    write_int8_file(folder.path() / "saved", floats, encoder.format(), {});
    const io::Checkpoint saved(folder.path() / "saved");
    REQUIRE(saved.tensors().size() == 1);
    const io::TensorView& tensor = saved.require("w", floats.tensors()[0].shape);
    REQUIRE(tensor.type == encoder.format().name.view());

    std::vector<std::byte> rows(3 * encoder.format().row_bytes(38));
    encoder.encode(matrix_of(floats.tensors()[0], encoder.format()), rows);
    std::vector<float> direct(values.size()), opened(values.size());
    encoder.decode(rows, 38, direct);
    encoder.decode(saved.read(tensor), 38, opened);
    CHECK(opened == direct);
  }
}

TEST_CASE_METHOD(Files, "scales and zero points may be as PyTorch gives them") {
  const std::vector<double> scales = {0.5, 2};
  const std::vector<int64_t> points = {-1, 3};
  const io::Checkpoint checkpoint =
      open({matrix, view("w_scale", "f64", {2}, scales), view("w_zero_point", "i64", {2}, points)});
  const io::TensorView& tensor = *checkpoint.find("w");
  REQUIRE(tensor.type == "int8_asymmetric");
  std::vector<float> values(6);
  Encoder(formats::int8({true})).decode(checkpoint.read(tensor), 3, values);
  CHECK(values == std::vector<float>{1, -0.5, 2, 248, -262, -6});
}

TEST_CASE_METHOD(Files, "an INT8 vector opens as floats, and integers without scales as themselves") {
  const std::vector<float> scale = {0.5}, expected = {0.5, -1, 1.5, 63.5, -64, 0};
  const io::Checkpoint checkpoint =
      open({matrix, view("v", "i8", {6}, codes), view("v_scale", "f32", {}, scale)});
  CHECK(checkpoint.find("w")->type == "i8");
  CHECK(checkpoint.find("v")->type == "f32");
  CHECK(std::ranges::equal(checkpoint.find("v")->bytes, std::as_bytes(std::span(expected))));
}

TEST_CASE_METHOD(Files, "bad scales and zero points are refused by name") {
  const std::vector<float> two = {1, 2}, three = {1, 2, 3}, infinite = {1, INFINITY};
  const std::vector<int32_t> one = {0}, far = {0, 128};
  const io::TensorView scales = view("w_scale", "f32", {2, 1}, two);
  CHECK_THROWS_WITH(open({matrix, view("w_scale", "f32", {3}, three)}),
                    contains("'w_scale' has the shape [3]"));
  CHECK_THROWS_WITH(open({matrix, view("w_scale", "f32", {1, 2}, two)}),
                    contains("'w_scale' has the shape [1, 2]"));
  CHECK_THROWS_WITH(open({matrix, view("w_scale", "f32", {2}, infinite)}),
                    contains("'w_scale' holds NaN or infinity"));
  CHECK_THROWS_WITH(open({matrix, view("w_scale", "i32", {2}, far)}), contains("scales must be floats"));
  CHECK_THROWS_WITH(open({matrix, scales, view("w_zero_point", "i32", {1}, one)}),
                    contains("'w_zero_point' has the shape [1]"));
  CHECK_THROWS_WITH(open({matrix, scales, view("w_zero_point", "i32", {2}, far)}),
                    contains("'w_zero_point' holds 128"));
  CHECK_THROWS_WITH(open({matrix, scales, view("w_zero_point", "f32", {2}, two)}),
                    contains("zero points must be"));
}

} // namespace
} // namespace fh::quantize
