// Files that the official safetensors library and transformers wrote.
#include "runtime/checkpoints/checkpoint.h"
#include "tests/support/catch.h"
#include "tests/support/files.h"

#include <cstring>

namespace fh::io {
namespace {

template <class T>
void check_counts_up(const TensorView& tensor) {
  std::vector<T> values(element_count(tensor.shape));
  REQUIRE(tensor.bytes.size() == values.size() * sizeof(T));
  std::memcpy(values.data(), tensor.bytes.data(), tensor.bytes.size());
  for (size_t i = 0; i < values.size(); ++i) CHECK(values[i] == static_cast<T>(i));
}

TEST_CASE("tensors saved from NumPy hold their values") {
  const auto path = test::shared_file("data/safetensors/non_sharded/model.numpy.safetensors");
  if (!path) return;
  const std::map<std::string, void (*)(const TensorView&)> checks{
      {"f32", check_counts_up<float>},   {"f64", check_counts_up<double>},  {"i8", check_counts_up<int8_t>},
      {"i32", check_counts_up<int32_t>}, {"i64", check_counts_up<int64_t>}, {"u8", check_counts_up<uint8_t>}};
  const Checkpoint checkpoint(*path);
  size_t checked = 0;
  for (const TensorView& tensor : checkpoint.tensors()) {
    if (!checks.contains(tensor.type)) continue;
    checks.at(tensor.type)(tensor);
    ++checked;
  }
  CHECK(checked >= checks.size());
}

TEST_CASE("six shards hold what the single file does") {
  const auto folder = test::shared_file("data/safetensors");
  if (!folder) return;
  const Checkpoint whole(*folder / "non_sharded");
  const Checkpoint sharded(*folder / "sharded");
  CHECK(sharded.files().size() == 7);
  REQUIRE(sharded.tensors().size() == whole.tensors().size());
  for (const TensorView& tensor : whole.tensors()) {
    const TensorView& same = sharded.require(tensor.name, tensor.shape);
    CHECK(same.type == tensor.type);
    CHECK(as_text(same.bytes) == as_text(tensor.bytes));
  }
  CHECK_FALSE(SafetensorsFile(*folder / "non_sharded/model.with_metadata.safetensors").metadata().empty());
}

TEST_CASE("SmolLM2's checkpoint opens") {
  const auto folder = test::cached_file("models/SmolLM2-135M-Instruct");
  if (!folder) return;
  const Checkpoint checkpoint(*folder);
  CHECK(checkpoint.tensors().size() == 272);
  CHECK(checkpoint.require("model.embed_tokens.weight", Shape{49152, 576}).type == "bf16");
  const Settings settings = checkpoint.settings();
  CHECK(settings.at("rope_theta") == "100000");
  CHECK(settings.at("tie_word_embeddings") == "true");
  CHECK_FALSE(settings.contains("rope_scaling"));
}

} // namespace
} // namespace fh::io
