#include "runtime/cli/parts.h"

namespace fh::host {
namespace {

std::unique_ptr<training::Dataset> open_text_data(const training::DataRequest& request,
                                                  const training::TextFiles& tokenizer) {
  return std::make_unique<training::TextData>(request, tokenizer);
}

} // namespace

const TextPart fh_text_part = {generate, chat, tokenize, perplexity, open_text_data};

} // namespace fh::host
