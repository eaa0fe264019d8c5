#include "runtime/cli/parts.h"

namespace fh::host {

const TextPart fh_text_part = {generate, chat, tokenize, perplexity, training::open_text_data};

} // namespace fh::host
