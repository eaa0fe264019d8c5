#pragma once

#include "runtime/cli/commands.h"
#include "runtime/text/codec.h"

namespace fh::host {

/// Reads --tools and --variable, and notes any that the checkpoint's template never mentions.
language::ChatOptions read_chat_options(const Invocation& invocation, const ReplyOptions& options,
                                        const language::Codec& codec);

} // namespace fh::host
