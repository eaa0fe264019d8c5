#include "runtime/checkpoints/safetensors.h"
#include "tests/support/catch.h"
#include "tests/support/files.h"

#include <cstring>

namespace fh::io {
namespace {

using test::contains;
using test::TemporaryDirectory;

std::string with_header(const std::string& header, std::string_view data) {
  const uint64_t length = header.size();
  return std::string(as_text(std::as_bytes(std::span(&length, 1)))).append(header).append(data);
}

std::string error_on_opening(const std::string& contents) {
  const TemporaryDirectory folder;
  try {
    const SafetensorsFile file(folder.write("w.safetensors", contents));
  } catch (const std::runtime_error& error) {
    return error.what();
  }
  return "accepted";
}

TEST_CASE("safetensors data may lie at any alignment") {
  std::string header = R"({"byte":{"dtype":"U8","shape":[1],"data_offsets":[0,1]},)"
                       R"("real":{"dtype":"F32","shape":[2],"data_offsets":[1,9]}})";
  while (header.size() % 8 != 1) header += ' ';
  const TemporaryDirectory folder;
  const SafetensorsFile file(folder.write("w", with_header(header, {"\x07\0\0\xC0\x3F\0\0\0\xC0", 9})));

  CHECK(file.find("byte")->type == "u8");
  CHECK(as_text(file.find("byte")->bytes) == "\x07");
  std::vector<float> values(2);
  std::memcpy(values.data(), file.find("real")->bytes.data(), 8);
  CHECK(values == std::vector{1.5F, -2.0F});
  CHECK(file.find("other") == nullptr);
}

TEST_CASE("types that no model can use are still listed") {
  const TemporaryDirectory folder;
  const SafetensorsFile file(
      folder.write("w", with_header(R"({"a":{"dtype":"F4","shape":[4],"data_offsets":[0,2]},)"
                                    R"("b":{"dtype":"F3_NEW","shape":[8],"data_offsets":[2,5]}})",
                                    "12345")));
  REQUIRE(file.tensors().size() == 2);
  CHECK(file.tensors()[1].type == "f3_new");
  CHECK_FALSE(find_dtype("f4"));
  CHECK(find_dtype("bf16") == FH_BF16);
}

TEST_CASE("written tensors read back, each aligned") {
  const TemporaryDirectory folder;
  const std::vector<TensorView> tensors{{"a", "bool", {3}, as_bytes({"\1\0\1", 3})},
                                        {"b \"é\"", "f64", {}, as_bytes("12345678")},
                                        {"c", "f32", {0, 5}, {}},
                                        {"d", "bf16", {1, 1}, as_bytes("xy")}};
  write_safetensors(folder.path() / "w", tensors, {{"format", "pt"}});

  const SafetensorsFile file(folder.path() / "w");
  CHECK(file.metadata() == Metadata{{"format", "pt"}});
  REQUIRE(file.tensors().size() == tensors.size());
  for (size_t i = 0; i < tensors.size(); ++i) {
    const TensorView& read = file.tensors()[i];
    CHECK(read.name == tensors[i].name);
    CHECK(read.type == tensors[i].type);
    CHECK(read.shape == tensors[i].shape);
    CHECK(as_text(read.bytes) == as_text(tensors[i].bytes));
    CHECK(reinterpret_cast<uintptr_t>(read.bytes.data()) % element_bytes(find_dtype(read.type).value()) == 0);
  }

  CHECK_THROWS_WITH(write_safetensors(folder.path() / "x", std::vector{tensors[0], tensors[0]}),
                    contains("'a' is given twice"));
  CHECK_THROWS_WITH(write_safetensors(folder.path() / "x", std::vector<TensorView>{{"a", "f32", {2}, {}}}),
                    contains("has 0 bytes, but f32[2] takes 8"));
  CHECK_FALSE(std::filesystem::exists(folder.path() / "x"));
}

TEST_CASE("a file cut anywhere is called truncated") {
  const std::string whole = with_header(R"({"a":{"dtype":"I8","shape":[2],"data_offsets":[0,2]},)"
                                        R"("b":{"dtype":"I8","shape":[2],"data_offsets":[2,4]}})",
                                        "1234");
  CHECK(error_on_opening(whole) == "accepted");
  for (size_t size = 0; size < whole.size(); ++size)
    CHECK_THAT(error_on_opening(whole.substr(0, size)), contains("w.safetensors is truncated"));
  CHECK_THAT(error_on_opening(whole.substr(0, whole.size() - 1)), contains("ends in tensor 'b'"));
  CHECK_THAT(error_on_opening(whole + "xyz"), contains("3 bytes after its last tensor"));
}

TEST_CASE("a corrupt header is refused, naming the tensor") {
  const auto error_with = [](const std::string& b) {
    return error_on_opening(
        with_header(R"({"a":{"dtype":"I8","shape":[2],"data_offsets":[0,2]},"b":)" + b + "}", "1234"));
  };
  const auto b_with = [&](const std::string& shape, const std::string& offsets) {
    return error_with(R"({"dtype":"I8","shape":)" + shape + R"(,"data_offsets":)" + offsets + "}");
  };
  CHECK_THAT(b_with("[3]", "[2,4]"), contains("'b' has 2 bytes, but i8[3] takes 3"));
  CHECK_THAT(b_with("[2]", "[1,3]"), contains("'b' overlaps"));
  CHECK_THAT(b_with("[1]", "[3,4]"), contains("'b' follows bytes that belong to no tensor"));
  CHECK_THAT(b_with("[-2]", "[2,4]"), contains("'b' has no valid shape"));
  CHECK_THAT(b_with("[2.5]", "[2,4]"), contains("'b' has no valid shape"));
  CHECK_THAT(b_with("[4294967296,4294967296]", "[2,2]"), contains("impossibly large"));
  CHECK_THAT(b_with("[0,4294967296,4294967296]", "[2,2]"), contains("less than 2^56"));
  CHECK_THAT(b_with("[2]", "[4,2]"), contains("'b' has no valid data_offsets"));
  CHECK_THAT(b_with("[2]", "[2]"), contains("'b' has no valid data_offsets"));
  CHECK_THAT(error_with("7"), contains("'b' has no dtype"));
  CHECK_THAT(error_with("}"), contains("the header of "));
}

TEST_CASE("other kinds of file are recognised") {
  CHECK_THAT(error_on_opening("version https://git-lfs.github.com/spec/v1\n"), contains("git lfs pull"));
  CHECK_THAT(error_on_opening("GGUF\3 and so on"), contains("GGUF"));
  CHECK_THAT(error_on_opening("PK\3\4 and so on"), contains("torch.save"));
  CHECK_THAT(error_on_opening("plain words, and many"), contains("is not a safetensors file"));
  CHECK_THAT(error_on_opening("12345678{}"), contains("over the limit of 100 MB"));
}

TEST_CASE("an unchecked type cannot pass for a quantized format") {
  CHECK_THAT(
      error_on_opening(with_header(R"({"a":{"dtype":"Q8_0","shape":[64,64],"data_offsets":[0,1]}})", "x")),
      contains("'a' has the dtype q8_0, which safetensors does not define"));
}

} // namespace
} // namespace fh::io
