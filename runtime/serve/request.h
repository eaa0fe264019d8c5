// A request for completions, read and checked. docs/serving.md lists the fields.
#pragma once

#include "runtime/generate/reply.h"
#include "runtime/text/field.h"
#include "runtime/text/tools/reply_reader.h"

namespace fh::serving {

using language::Field;

struct ServedModel {
  const language::Codec& codec;
  int64_t context;
  int64_t vocabulary;
};

struct Request {
  bool is_chat = false;
  std::vector<host::Tokens> prompts;
  int64_t choices = 1; ///< Each prompt gets this many.
  language::SamplingOptions sampling;
  host::ReplyRules rules;
  language::ReplyPlan plan;
  bool streams = false;
  bool streams_usage = false;
  bool echoes = false;
  std::string cache_scope;
  bool may_reuse = true;
};

/// These throw an ApiError, or a language::Error, for a request that cannot be served.
Request read_chat_request(const Field& body, const ServedModel& model);
Request read_completion_request(const Field& body, const ServedModel& model);

} // namespace fh::serving
