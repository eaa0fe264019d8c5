#include "runtime/cli/parts.h"

namespace fh::host {

const TextPart fh_text_part = {
    generate, chat, tokenize, perplexity,
    [](const std::filesystem::path& path, const training::TextFiles& tokenizer, const fh_model& model,
       const fh_entry& entry, const training::Options& options,
       bool split) -> std::unique_ptr<training::Dataset> {
      return std::make_unique<training::TextData>(path, tokenizer, model, entry, options, split);
    }};

} // namespace fh::host
