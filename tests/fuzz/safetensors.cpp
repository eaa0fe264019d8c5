// A safetensors file, and perhaps an index that names it as a shard.
#include "tests/fuzz/checkpoint_checks.h"
#include "tests/fuzz/target.h"

void fh::fuzz::exercise(std::string_view input) {
  [[maybe_unused]] static const bool has_base = [] {
    const io::TensorView tensor{"w", "f32", {2}, io::as_bytes("12345678")};
    io::write_safetensors(scratch_file("base", ""), {&tensor, 1});
    return true;
  }();
  const std::vector<std::string_view> parts = parts_of(input, 2);
  const std::filesystem::path file = scratch_file("shard", parts[0]);

  // Neither a base nor a shard may lead out of the scratch folder.
  const io::Metadata notes = io::SafetensorsFile(file).metadata();
  if (notes.contains(io::trained::base_key) && notes.at(io::trained::base_key) != "base") return;
  if (parts[1].find_first_of("/\\") != std::string_view::npos) return;
  read_all_of(io::Checkpoint(parts[1].empty() ? file : scratch_file("index.json", parts[1])));
}
