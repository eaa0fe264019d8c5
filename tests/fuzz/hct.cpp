// The input is an HCT file. Some seeds turn the hashes off and hold zstd frames of raw blocks, so that a
// mutated file gets past the hash check and the decompressor.
#include "tests/fuzz/checkpoint_checks.h"
#include "tests/fuzz/target.h"

void fh::fuzz::exercise(std::string_view input) { read_all_of(io::Checkpoint(scratch_file("w.hct", input))); }
