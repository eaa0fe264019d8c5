// A GGUF file, and perhaps its second part.
#include "tests/fuzz/checkpoint_checks.h"
#include "tests/fuzz/target.h"

void fh::fuzz::exercise(std::string_view input) {
  const std::vector<std::string_view> parts = parts_of(input, 2);
  scratch_file("model-00002-of-00002.gguf", parts[1]);
  const std::filesystem::path file = scratch_file("model-00001-of-00002.gguf", parts[0]);
  // Checkpoint would take some for other formats, which have their own targets.
  if (!parts[0].starts_with(io::gguf_magic)) io::open_gguf_parts(file);

  io::Checkpoint checkpoint(file);
  checkpoint.rename({.rules = {{"split", "*kv", "*k", 1}, {"rename", "*.beta", "*.bias"}, {"tie", "q", "v"}},
                     .in_gguf = {{"query", {"q", 4}}, {"value", {"v"}}}});
  read_all_of(checkpoint);
}
