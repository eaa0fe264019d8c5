#include "runtime/checkpoints/checkpoint.h"
#include "tests/support/catch.h"
#include "tests/support/files.h"

namespace fh::io {
namespace {

using namespace std::string_literals;
using test::contains;
using test::TemporaryDirectory;

// These helpers encode the files, so that the tests do not depend on the GGUF writer.
std::string little_endian(uint64_t value, int bytes) {
  std::string text;
  for (int i = 0; i < bytes; ++i) text += static_cast<char>(value >> (8 * i));
  return text;
}
std::string u32(uint64_t value) { return little_endian(value, 4); }
std::string u64(uint64_t value) { return little_endian(value, 8); }
std::string sized(const std::string& text) { return u64(text.size()) + text; }
std::string key(const std::string& name, int type, const std::string& value) {
  return sized(name) + u32(type) + value;
}

constexpr int i8_type = 24, q8_0_type = 8;
constexpr uint64_t huge = uint64_t{1} << 61;

/// The extents are innermost first.
std::string tensor(const std::string& name, const std::vector<uint64_t>& extents, int type, uint64_t offset) {
  std::string text = sized(name) + u32(extents.size());
  for (const uint64_t extent : extents) text += u64(extent);
  return text + u32(type) + u64(offset);
}

struct File {
  std::vector<std::string> keys;
  std::vector<std::string> tensors;
  std::string data = std::string(256, 'x');
  uint32_t version = 3;
  size_t alignment = 32;

  std::string bytes() const {
    std::string text = "GGUF" + u32(version) + u64(tensors.size()) + u64(keys.size());
    for (const auto* list : {&keys, &tensors})
      for (const std::string& item : *list) text += item;
    return text.append(-text.size() % alignment, '\0') + data;
  }
};

std::string error_for(const std::string& bytes) {
  const TemporaryDirectory folder;
  try {
    const Checkpoint checkpoint(folder.write("m.gguf", bytes));
  } catch (const std::runtime_error& error) {
    return error.what();
  }
  return "no error";
}
std::string error_for(const File& file) { return error_for(file.bytes()); }

std::string part(int index, const std::string& name, int tensors = 2) {
  return File{{key("split.no", 2, little_endian(index, 2)), key("split.count", 2, little_endian(2, 2)),
               key("split.tensors.count", 5, u32(tensors))},
              {tensor(name, {1}, i8_type, 0)},
              name}
      .bytes();
}

TEST_CASE("a GGUF file is known by its magic, and gives shapes outermost first") {
  const TemporaryDirectory folder;
  const File file{.keys = {key("general.alignment", 4, u32(256))},
                  .tensors = {tensor("z", {3, 2}, i8_type, 0), tensor("a", {64, 2}, q8_0_type, 256)},
                  .data = "abcdef" + std::string(250, '\0') + std::string(136, 'q'),
                  .version = GENERATE(2U, 3U),
                  .alignment = 256};
  const Checkpoint checkpoint(folder.write("blob", file.bytes()));
  CHECK(as_text(checkpoint.require("z", Shape{2, 3}).bytes) == "abcdef");
  const TensorView& blocks = checkpoint.require("a", Shape{2, 64});
  CHECK(blocks.type == "q8_0");
  CHECK(as_text(blocks.bytes) == std::string(136, 'q'));
}

TEST_CASE("metadata of every type becomes settings, but for the vocabulary") {
  const TemporaryDirectory folder;
  const std::string ones(8, '\xFF');
  const File file{{key("u8", 0, "\xFF"), key("i8", 1, "\xFF"), key("u16", 2, "\xFF\xFF"),
                   key("i16", 3, "\xFF\xFF"), key("u32", 4, u32(-1)), key("i32", 5, u32(-1)),
                   key("f32", 6, u32(0x3727C5AC)), key("whole", 6, u32(0x49742400)), key("bool", 7, "\1"),
                   key("text", 8, sized("é\0b"s)), key("list", 9, u32(8) + u64(2) + sized("a") + sized("")),
                   key("u64", 10, ones), key("i64", 11, ones), key("f64", 12, u64(0x3FB999999999999A)),
                   key("nested", 9, u32(9) + u64(1) + u32(0) + u64(1) + "x"),
                   key("tokenizer.ggml.tokens", 9, u32(8) + u64(1) + sized("a"))}};
  folder.write("config.json", R"({"of": "another model"})");
  folder.write("m.gguf", file.bytes());
  CHECK(Checkpoint(folder.path()).settings() == Settings{{"u8", "255"},
                                                         {"i8", "-1"},
                                                         {"u16", "65535"},
                                                         {"i16", "-1"},
                                                         {"u32", "4294967295"},
                                                         {"i32", "-1"},
                                                         {"f32", "1e-05"},
                                                         {"whole", "1000000"},
                                                         {"bool", "true"},
                                                         {"text", "é"},
                                                         {"list.length", "2"},
                                                         {"list.0", "a"},
                                                         {"list.1", ""},
                                                         {"u64", "18446744073709551615"},
                                                         {"i64", "-1"},
                                                         {"f64", "0.1"},
                                                         {"nested.length", "1"},
                                                         {"tokenizer.ggml.tokens.length", "1"}});
}

TEST_CASE("values are encoded as files have them") {
  using Type = GgufValue::Type;
  CHECK(GgufValue::of_number(Type::f32, 1e-5).encoded() == u32(6) + u32(0x3727C5AC));
  CHECK(GgufValue::of_numbers(Type::i32, {-1, 2}).encoded() == u32(9) + u32(5) + u64(2) + u32(-1) + u32(2));
  CHECK(GgufValue::of_strings({"ab"}).encoded() == u32(9) + u32(8) + u64(1) + sized("ab"));
  CHECK_THROWS_WITH(GgufValue::of_number(Type::u32, 0x1p32), contains("does not fit"));
}

TEST_CASE("a model's names are given, and paired rows are put back") {
  const TemporaryDirectory folder;
  const File file{{},
                  {tensor("q", {1, 16}, i8_type, 0), tensor("v", {8}, i8_type, 0x20)},
                  "04152637aebfcgdh" + std::string(16, ' ') + "01234567"};
  Checkpoint checkpoint(folder.write("m.gguf", file.bytes()));
  checkpoint.rename({.in_gguf = {{"query", {"q", 8}}, {"a_value", {"v"}}, {"key", {"k", 8}}}});
  CHECK(as_text(checkpoint.read(checkpoint.require("query", Shape{16, 1}))) == "01234567abcdefgh");
  const TensorView& values = checkpoint.require("a_value", Shape{8});
  CHECK(as_text(checkpoint.read(values)) == "01234567");
  CHECK(as_text(reorder_rows(values, 8, RowOrder::gguf)) == "04152637");
  CHECK_THROWS_WITH(reorder_rows(values, 6, RowOrder::gguf), contains("runs of 6"));
  CHECK_THROWS_WITH(checkpoint.require("key", Shape{8}), contains("no tensor 'k' for 'key'"));
}

TEST_CASE("a split file opens by any part or by its folder, and must be whole") {
  const TemporaryDirectory folder;
  const auto second = folder.write("m-00002-of-00002.gguf", part(1, "a"));
  CHECK_THROWS_WITH(Checkpoint(second), contains("m-00001-of-00002.gguf is missing"));
  const auto first = folder.write("m-00001-of-00002.gguf", part(0, "b"));
  for (const auto& path : {first, second, folder.path()}) {
    const Checkpoint checkpoint(path);
    CHECK(checkpoint.files() == std::vector{first, second});
    for (const char* name : {"a", "b"}) CHECK(as_text(checkpoint.require(name, Shape{1}).bytes) == name);
  }

  const auto error_with_first = [&](const std::string& bytes, const char* phrase) {
    folder.write(first.filename().string(), bytes);
    CHECK_THROWS_WITH(Checkpoint(second), contains(phrase));
  };
  error_with_first(part(1, "b"), "is not part 1 of 2");
  error_with_first(part(0, "a"), "two tensors named 'a'");
  error_with_first(part(0, "b", 3), "do not belong together");
  CHECK_THROWS_WITH(Checkpoint(folder.write("other.gguf", part(0, "b"))), contains("is one of 2 parts"));
  CHECK_THROWS_WITH(Checkpoint(folder.path()), contains("several GGUF files"));
}

TEST_CASE("an unsupported type is refused with both names") {
  CHECK_THAT(error_for(File{{}, {tensor("w", {256}, 34, 0)}}), contains("tensor 'w' has the type tq1_0"));
  CHECK_THAT(error_for(File{{}, {tensor("w", {256}, 999, 0)}}),
             contains("tensor 'w' has the type number 999"));
}

TEST_CASE("a damaged GGUF header is refused with the cause") {
  CHECK_THAT(error_for(File{.version = 1}), contains("version 1"));
  CHECK_THAT(error_for(File{.version = 0x03000000}), contains("big-endian"));
  CHECK_THAT(error_for("<!DOCTYPE html>"), contains("not a GGUF file"));
  CHECK_THAT(error_for("version https://git-lfs.github.com/spec/v1"), contains("Git LFS"));
  CHECK_THAT(error_for("GGUF" + u32(3) + u64(huge) + u64(0)), contains("its list of tensors needs"));
  CHECK_THAT(error_for("GGUF" + u32(3) + u64(0) + u64(huge)), contains("its list of keys needs"));

  const auto error_with = [](const std::vector<std::string>& keys) { return error_for(File{keys}); };
  CHECK_THAT(error_with({key("k", 8, u64(huge))}), contains("the key 'k' needs"));
  CHECK_THAT(error_with({key("k", 9, u32(GENERATE(8, 9, 10)) + u64(huge))}), contains("the key 'k' needs"));
  CHECK_THAT(error_with({key("k", 13, "")}), contains("unknown value type 13"));
  CHECK_THAT(error_with({key("k", 0, "1"), key("k", 0, "2")}), contains("'k' is given twice"));
  CHECK_THAT(error_with({key("general.alignment", 4, u32(GENERATE(0, 48)))}), contains("power of two"));
}

TEST_CASE("a GGUF file may reach each limit, and is refused past it") {
  const auto error_with = [](size_t key_bytes, int depth, size_t name_bytes) {
    std::string arrays;
    for (int i = 1; i < depth; ++i) arrays += u32(9) + u64(1);
    return error_for(File{{key(std::string(key_bytes, 'k'), 9, arrays + u32(0) + u64(1) + "x")},
                          {tensor(std::string(name_bytes, 'w'), {1}, i8_type, 0)}});
  };
  CHECK(error_with(65'535, 8, 4096) == "no error");
  CHECK_THAT(error_with(65'536, 1, 1), contains("has 65536 bytes, outside 1..65535"));
  CHECK_THAT(error_with(1, 9, 1), contains("too deeply: the limit is 8"));
  CHECK_THAT(error_with(1, 1, 4097), contains("has a name of 4097 bytes, outside 1..4096"));
}

TEST_CASE("a damaged list of tensors is refused with the tensor's name") {
  const auto error_with = [](const std::string& second) {
    return error_for(File{{}, {tensor("a", {40}, i8_type, 0), second}});
  };
  CHECK(error_with(tensor("b", {192}, i8_type, 64)) == "no error");
  CHECK_THAT(error_with(tensor("b", {193}, i8_type, 64)), contains("truncated: tensor 'b'"));
  CHECK_THAT(error_with(tensor("b", {1}, i8_type, 32)), contains("'b' overlaps"));
  CHECK_THAT(error_with(tensor("b", {1}, i8_type, 65)), contains("'b' is not aligned"));
  CHECK_THAT(error_with(tensor("b", {64}, i8_type, -32)), contains("'b' has the offset"));
  CHECK_THAT(error_with(tensor("a", {1}, i8_type, 64)), contains("'a' is given twice"));
  CHECK_THAT(error_with(tensor("b", {16, 2}, q8_0_type, 64)), contains("rows of 16 values"));
  CHECK_THAT(error_with(tensor("b", {1ULL << 32, 1ULL << 32}, i8_type, 64)), contains("impossible shape"));
  CHECK_THAT(error_with(tensor("b", {huge, huge, 0}, i8_type, 64)), contains("less than 2^56"));
  CHECK_THAT(error_with(tensor("b", {1, 1, 1, 1, 1}, i8_type, 64)), contains("5 axes"));
}

TEST_CASE("a GGUF file that is cut anywhere is refused") {
  const std::string whole =
      File{{key("k", 9, u32(8) + u64(1) + sized("text"))}, {tensor("w", {4}, i8_type, 0)}, "data"}.bytes();
  CHECK(error_for(whole) == "no error");
  for (size_t length = 0; length < whole.size(); ++length)
    CHECK_THAT(error_for(whole.substr(0, length)), contains("truncated"));
}

TEST_CASE("a small GGUF file cannot stand for endless work") {
  File file;
  for (const char letter : {'a', 'b'})
    file.keys.push_back(key(std::string(60'000, letter), 9, u32(0) + u64(1000) + std::string(1000, 'x')));
  const TemporaryDirectory folder;
  CHECK_THROWS_WITH(Checkpoint(folder.write("m.gguf", file.bytes())).settings(), contains("limit of 8 MiB"));
  CHECK(reorder_rows({"q", "f32", {int64_t{1} << 50, 0}}, 2, RowOrder::model).empty());
}

TEST_CASE("a GGUF file has no INT8 tensors with scales beside them") {
  const TemporaryDirectory folder;
  const File file{.tensors = {tensor("w", {2, 2}, i8_type, 0), tensor("w_scale", {1}, 0, 32)}};
  CHECK(Checkpoint(folder.write("m.gguf", file.bytes())).find("w")->type == "i8");
}

} // namespace
} // namespace fh::io
