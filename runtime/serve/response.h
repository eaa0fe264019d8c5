// Writes replies in the form of OpenAI's API, as one object or as a stream of server-sent events.
#pragma once

#include "runtime/serve/engine.h"
#include "runtime/serve/request.h"

namespace fh::serving {

class Response {
public:
  /// The request and the tokenizer must outlive it.
  Response(const Request& request, const language::Tokenizer& tokenizer, const std::string& model_name);
  Response(const Response&) = delete;
  Response& operator=(const Response&) = delete;
  ~Response();

  /// For a stream, it gives the update's events.
  std::string add(const Engine::Update& update);
  bool is_complete() const;
  /// Gives the whole object, or a stream's last events.
  std::string finish();

private:
  class Writer;
  std::unique_ptr<Writer> writer_;
};

std::string as_event(std::string_view data);

/// Gives the description of the model, or a list that holds only that.
std::string model_json(const std::string& name, std::time_t created, int64_t context, bool as_list);

} // namespace fh::serving
