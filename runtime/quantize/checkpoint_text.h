// The configuration and the tokenizer of a checkpoint, which go with its quantized form.
#pragma once

#include "runtime/checkpoints/checkpoint.h"

namespace fh::quantize {

/// The contents of the text files that a checkpoint has, by name.
using TextFiles = std::map<std::string, std::string, std::less<>>;
TextFiles text_files_of(const io::Checkpoint& checkpoint);

/// The keys under "tokenizer." of a GGUF file, whose embedding has `token_count` rows. Throws if GGUF has no
/// way to say how the tokenizer works. `origin` is for messages.
io::GgufMetadata gguf_vocabulary_of(const TextFiles& files, int64_t token_count, const std::string& origin);

} // namespace fh::quantize
