#include "runtime/cli/parts.h"

namespace fh::host {
namespace {

std::unique_ptr<training::Dataset> open_text_data(const std::filesystem::path& path,
                                                  const training::TextFiles& tokenizer, const fh_model& model,
                                                  const fh_entry& entry, const training::Options& options,
                                                  bool split) {
  return std::make_unique<training::TextData>(path, tokenizer, model, entry, options, split);
}

} // namespace

const TextPart fh_text_part = {generate, chat, tokenize, perplexity, open_text_data};

} // namespace fh::host
