// The server's endpoints.
#pragma once

#include "runtime/serve/engine.h"
#include "runtime/serve/gate.h"
#include "runtime/serve/request.h"
#include "runtime/text/schema/token_trie.h"

#include <semaphore>

namespace fh::serving {

class Api {
public:
  /// The codec and the engine must outlive it.
  Api(std::string model_name, const language::Codec& codec, Engine& engine, Gate gate);

  /// Answers requests until the connection ends. One that is past the limit gets a single error. Any thread
  /// may call this.
  void serve(Connection& connection, bool is_past_limit);

private:
  void route(const RequestHead& head, Connection& connection);
  bool answer_get(const RequestHead& head, Connection& connection);
  Request read_request(Connection& connection, bool is_chat);
  void complete(const Request& request, Connection& connection);
  void count(int status);

  std::string model_name_;
  std::time_t start_time_ = std::time(nullptr);
  ServedModel model_;
  language::schema::LazyTokenTrie trie_;
  Engine& engine_;
  Gate gate_;
  /// A request takes many times its size while it is read, and time that the model could use.
  std::counting_semaphore<> readers_{4};
  std::atomic<int64_t> connections_ = 0;
  std::mutex mutex_;
  std::map<int, int64_t> responses_;
};

} // namespace fh::serving
