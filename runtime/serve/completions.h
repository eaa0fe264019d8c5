// The endpoints of a language model.
#pragma once

#include "runtime/serve/engine.h"
#include "runtime/serve/request.h"
#include "runtime/serve/service.h"
#include "runtime/text/schema/token_trie.h"

namespace fh::serving {

inline constexpr std::string_view chat_path = "/v1/chat/completions";

class Completions : public Service {
public:
  Completions(std::string model_name, language::Codec codec, host::TokenConsumer model,
              const Options& options);

  bool takes_posts_at(const std::string& path) const override {
    return path == chat_path || path == "/v1/completions";
  }
  Work accept(const std::string& path, const Field& body) override;
  int64_t context() const override { return model_.context; }
  std::string metrics() const override;

private:
  void complete(const Request& request, Connection& connection);

  std::string model_name_;
  language::Codec codec_;
  Engine engine_;
  ServedModel model_;
  language::schema::LazyTokenTrie trie_;
};

} // namespace fh::serving
