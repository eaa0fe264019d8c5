// The endpoint of an encoder of text.
#pragma once

#include "runtime/encode/text_encoder.h"
#include "runtime/serve/service.h"

#include <condition_variable>
#include <mutex>

namespace fh::serving {

class Embeddings : public Service {
public:
  Embeddings(std::string model_name, host::TextEncoder encoder, host::Session session);

  bool takes_posts_at(const std::string& path) const override { return path == "/v1/embeddings"; }
  Work accept(const std::string& path, const language::Field& body) override;
  int64_t context() const override { return encoder_.max_tokens(); }
  std::string metrics() const override;

private:
  void respond(const std::vector<host::FramedText>& texts, bool as_base64, Connection& connection);
  std::vector<float> embed_in_turn(const host::FramedText& text);

  std::string model_name_;
  host::TextEncoder encoder_;
  host::Session session_;
  std::atomic<int64_t> texts_ = 0;
  std::atomic<int64_t> truncated_texts_ = 0;
  std::atomic<int64_t> tokens_ = 0;
  // These form a ticket lock, which each text takes by itself. It is first come, first served, so a request
  // with a thousand texts does not hold up one with a single text.
  std::mutex mutex_;
  std::condition_variable turn_changed_;
  int64_t next_ticket_ = 0;
  int64_t served_ticket_ = 0;
};

} // namespace fh::serving
