#include "runtime/checkpoints/checkpoint.h"
#include "runtime/checkpoints/peft_config.h"
#include "tests/support/catch.h"
#include "tests/support/files.h"

namespace fh::io {
namespace {

namespace fs = std::filesystem;
using test::contains;
using test::TemporaryDirectory;

/// Each text becomes a vector of i8.
void save(const fs::path& path, const std::map<std::string, std::string>& texts) {
  std::vector<TensorView> tensors;
  tensors.reserve(texts.size());
  for (const auto& [name, text] : texts) tensors.push_back({name, "i8", {std::ssize(text)}, as_bytes(text)});
  fs::create_directories(path.parent_path());
  write_safetensors(path, tensors);
}

std::string text_of(const Checkpoint& checkpoint, std::string_view name) {
  const TensorView* tensor = checkpoint.find(name);
  return tensor != nullptr ? std::string(as_text(tensor->bytes)) : "absent";
}

TEST_CASE("an adapter's pattern is matched or refused in bounded time") {
  const TemporaryDirectory folder;
  const auto scale_with = [&](const std::string& pattern) {
    folder.write(peft_config_file, R"({"peft_type": "LORA", "alpha_pattern": {")" + pattern + R"(": 16}})");
    return PeftConfig(folder.path()).scale_of("model.layers.0.self_attn.q_proj", 8);
  };
  CHECK(scale_with("(.*)*(.*)*x") == 1);
  CHECK(scale_with("((|){5000}.)*") == 2);
  CHECK(scale_with("q_proj|" + std::string(993, 'x')) == 2);
  CHECK_THROWS_WITH(scale_with(std::string(1001, 'x')), contains("longer than 1000 bytes"));
  std::string lookaheads = "x";
  for (int i = 0; i < 20; ++i) lookaheads.insert(0, "(?=.*").append(")");
  CHECK_THROWS_WITH(scale_with(lookaheads), contains("takes over 1000000 steps"));
}

TEST_CASE("a checkpoint opens by its folder or its file") {
  const TemporaryDirectory folder;
  save(folder.path() / "model.safetensors", {{"w", "right"}});
  save(folder.path() / "adapter.safetensors", {{"w", "wrong"}});
  folder.write("config.json", R"({"hidden_size": 8})");

  const Checkpoint checkpoint(GENERATE(true, false) ? folder.path() : folder.path() / "model.safetensors");
  CHECK(text_of(checkpoint, "w") == "right");
  CHECK(checkpoint.settings() == Settings{{"hidden_size", "8"}});
  CHECK(checkpoint.side_file("config.json") == folder.path() / "config.json");
  CHECK_FALSE(checkpoint.side_file("tokenizer.json"));
}

TEST_CASE("config.json may name the file of tensors") {
  const TemporaryDirectory folder;
  save(folder.path() / "model.safetensors", {{"w", "wrong"}});
  save(folder.path() / "named.safetensors", {{"w", "right"}});
  folder.write("config.json", R"({"transformers_weights": "named.safetensors"})");
  CHECK(text_of(Checkpoint(folder.path()), "w") == "right");
  folder.write("config.json", R"({"transformers_weights": "absent.safetensors"})");
  CHECK_THROWS_WITH(Checkpoint(folder.path()), contains("transformers_weights is 'absent.safetensors'"));
}

TEST_CASE("a folder's sole safetensors file is taken, but none is guessed") {
  const TemporaryDirectory folder;
  CHECK_THROWS_WITH(Checkpoint(folder.path()), contains("holds no .safetensors file"));
  CHECK_THROWS_WITH(Checkpoint(folder.path() / "absent"), contains("absent: No such file"));
  save(folder.path() / "mine.safetensors", {{"w", "1"}});
  folder.write("._mine.safetensors", "resource fork");
  CHECK(text_of(Checkpoint(folder.path()), "w") == "1");
  CHECK(Checkpoint(folder.path()).settings().empty());
  save(folder.path() / "yours.safetensors", {{"w", "2"}});
  CHECK_THROWS_WITH(Checkpoint(folder.path()), contains("mine.safetensors, yours.safetensors"));
}

TEST_CASE("the index decides where each tensor comes from") {
  const TemporaryDirectory folder;
  save(folder.path() / "a-stray.safetensors", {{"x", "stray"}});
  save(folder.path() / "one.safetensors", {{"x", "stale"}, {"y", "why"}, {"unlisted", "u"}});
  save(folder.path() / "two.safetensors", {{"x", "ex"}});
  const auto index = [&](const std::string& weight_map) {
    folder.write("model.safetensors.index.json", R"({"weight_map": )" + weight_map + "}");
  };

  index(R"({"y": "one.safetensors", "x": "two.safetensors"})");
  const Checkpoint checkpoint(folder.path());
  CHECK(text_of(checkpoint, "x") == "ex");
  CHECK(text_of(checkpoint, "y") == "why");
  CHECK(checkpoint.tensors().size() == 2);
  CHECK(checkpoint.files().size() == 3);

  index(R"({"x": "three.safetensors"})");
  CHECK_THROWS_WITH(Checkpoint(folder.path()), contains("three.safetensors is missing"));
  index(R"({"y": "two.safetensors"})");
  CHECK_THROWS_WITH(Checkpoint(folder.path()), contains("two.safetensors lacks tensor 'y'"));
  index(R"({"y": 2})");
  CHECK_THROWS_WITH(Checkpoint(folder.path()), contains("names no file for tensor 'y'"));
  index("[]");
  CHECK_THROWS_WITH(Checkpoint(folder.path()), contains("no weight_map"));
}

TEST_CASE("a Hugging Face cache's links are followed") {
  const TemporaryDirectory cache;
  save(cache.path() / "blobs/91ab", {{"w", "1"}});
  cache.write("blobs/07cd", R"({"a": 1})");
  const fs::path snapshot = cache.path() / "snapshots/main";
  fs::create_directories(snapshot);
  fs::create_symlink("../../blobs/91ab", snapshot / "model.safetensors");
  fs::create_symlink("../../blobs/07cd", snapshot / "config.json");

  CHECK(text_of(Checkpoint(snapshot), "w") == "1");
  CHECK(Checkpoint(snapshot / "model.safetensors").settings() == Settings{{"a", "1"}});
  CHECK(Checkpoint(cache.path()).settings() == Settings{{"a", "1"}});
  fs::create_directory(cache.path() / "refs");
  cache.write("refs/main", "../blobs");
  CHECK_THROWS_WITH(Checkpoint(cache.path()), contains("refs/main names a snapshot that is not in"));
  fs::remove(cache.path() / "blobs/91ab");
  CHECK_THROWS_WITH(Checkpoint(snapshot), contains("model.safetensors: No such file"));
}

TEST_CASE("a missing or misshapen tensor is named, with the nearest names") {
  const TemporaryDirectory folder;
  save(folder.path() / "model.safetensors",
       {{"layers.0.q_proj", "1234"}, {"layers.0.k_proj", "12"}, {"embedding", "1"}, {"norm", "1"}});
  const Checkpoint checkpoint(folder.path());

  CHECK(as_text(checkpoint.require("layers.0.k_proj", Shape{2}).bytes) == "12");
  CHECK_THROWS_WITH(checkpoint.require("layers.0.qproj", Shape{4}),
                    contains("has no tensor 'layers.0.qproj' (the model needs [4]); the nearest names are "
                             "'layers.0.q_proj', 'layers.0.k_proj' and"));
  CHECK_THROWS_WITH(
      checkpoint.require("layers.0.k_proj", Shape{4}),
      contains("tensor 'layers.0.k_proj' has the shape [2], but the model needs [4]; the nearest "
               "name is 'layers.0.q_proj'"));
  CHECK_THROWS_WITH(checkpoint.require("norm", Shape{1, 1}), contains("[1], but the model needs [1, 1]"));
}

TEST_CASE("an INT8 tensor reads the same on top of a base") {
  const TemporaryDirectory folder;
  const fs::path base = folder.path() / "base", alone = folder.path() / "alone", top = folder.path() / "top";
  const std::vector<TensorView> tensors{{"w", "i8", {2, 2}, as_bytes("1234")},
                                        {"w_scale", "f32", {}, as_bytes("AAAA")}};
  save(base, {{"other", "1"}});
  write_safetensors(alone, tensors);
  write_safetensors(top, tensors, {{trained::base_key, base}});
  const auto rows_in = [](const Checkpoint& file) {
    return std::string(as_text(file.read(*file.find("w"))));
  };
  CHECK(rows_in(Checkpoint(top)) == rows_in(Checkpoint(alone)));
  CHECK(text_of(Checkpoint(top), "other") == "1");
}

} // namespace
} // namespace fh::io
