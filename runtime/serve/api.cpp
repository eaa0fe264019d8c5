#include "runtime/serve/api.h"

#include "runtime/serve/metrics.h"
#include "runtime/serve/page_files.h"
#include "runtime/serve/response.h"
#include "runtime/support/excerpt.h"
#include "runtime/text/tools/chat_guide.h"

#include <deque>

namespace fh::serving {
namespace {

constexpr std::string_view json_type = "application/json";
/// A recurrent model has no context of its own, but a reply must end.
constexpr int64_t unlimited_context = 1 << 16;
/// A connection that waits for tokens looks this often whether its client has left.
constexpr std::chrono::milliseconds patience{100};
/// This is nginx's number for a client that left before its response.
constexpr int client_left = 499;

size_t max_body_bytes(int64_t context) { return std::max<size_t>(1 << 20, 32 * context); }

/// Runs `action` with a permit of the semaphore.
auto with_permit(std::counting_semaphore<>& semaphore, const auto& action) {
  semaphore.acquire();
  const std::unique_ptr<std::counting_semaphore<>, void (*)(std::counting_semaphore<>*)> permit(
      &semaphore, [](std::counting_semaphore<>* held) { held->release(); });
  return action();
}

ApiError as_api_error(const std::exception& error) {
  const auto* own = dynamic_cast<const ApiError*>(&error);
  return own != nullptr ? *own : ApiError(500, error.what());
}

void send_error(const ApiError& error, Connection& connection) {
  if (connection.is_streaming()) {
    connection.write_to_stream(as_event(error.json()));
    return connection.end_stream();
  }
  if (error.status == 401) connection.response_headers["WWW-Authenticate"] = "Bearer";
  if (error.status == 429 || error.status == 503) connection.response_headers["Retry-After"] = "1";
  connection.respond(error.status, json_type, error.json());
}

std::unique_ptr<language::TokenGuide> guide_for(const Request& request,
                                                const language::schema::LazyTokenTrie& trie) {
  if (!request.plan.content && request.plan.tools.empty()) return nullptr;
  if (request.is_chat) return std::make_unique<language::ChatGuide>(request.plan, trie);
  return std::make_unique<language::schema::Constraint>(request.plan.content, trie);
}

} // namespace

Api::Api(std::string model_name, const language::Codec& codec, Engine& engine, Gate gate)
    : model_name_(std::move(model_name)),
      model_{codec, engine.next().past_size ? engine.next().context : unlimited_context,
             engine.next().vocabulary},
      trie_(codec), engine_(engine), gate_(std::move(gate)) {}

void Api::count(int status) {
  const std::scoped_lock lock(mutex_);
  ++responses_[status];
}

void Api::serve(Connection& connection, bool is_past_limit) {
  ++connections_;
  const auto answer_one = [&] {
    try {
      const std::optional<RequestHead> head = connection.read_head();
      if (!head) return false;
      if (is_past_limit)
        throw ApiError(503, "the server has too many connections; try again soon", "too_many_connections");
      route(*head, connection);
      count(200);
    } catch (const ConnectionLost&) {
      throw;
    } catch (const std::exception& error) {
      count(as_api_error(error).status);
      send_error(as_api_error(error), connection);
    }
    return !is_past_limit;
  };
  try {
    while (answer_one()) {
    }
  } catch (const std::exception&) {
    count(client_left);
  }
  --connections_;
}

void Api::route(const RequestHead& head, Connection& connection) {
  gate_.check_site(head, connection.response_headers);
  // A browser asks this before it sends a key.
  if (head.method == "OPTIONS") return connection.respond(200, "text/plain", "");

  const bool is_chat = head.path == "/v1/chat/completions";
  if (is_chat || head.path == "/v1/completions") {
    gate_.check_key(head);
    if (head.method == "POST") return complete(read_request(connection, is_chat), connection);
    connection.response_headers["Allow"] = "POST";
    throw ApiError(405, head.path + " takes only POST", "method_not_allowed");
  }
  if ((head.method != "GET" && head.method != "HEAD") || !answer_get(head, connection))
    throw ApiError(404, "there is no endpoint " + io::excerpt(head.method + " " + head.path), "unknown_url");
}

bool Api::answer_get(const RequestHead& head, Connection& connection) {
  const auto answer = [&](std::string_view type, std::string_view body) {
    return connection.respond(200, type, body), true;
  };
  // The page runs no script but its own, whatever a model writes.
  connection.response_headers["Content-Security-Policy"] =
      "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
      "frame-ancestors 'none'";
  if (head.path == "/") return answer("text/html; charset=utf-8", page_html);
  if (head.path == "/page.css") return answer("text/css; charset=utf-8", page_css);
  if (head.path == "/page.js") return answer("text/javascript; charset=utf-8", page_js);
  if (head.path == "/health") return answer(json_type, R"({"status":"ok"})");

  gate_.check_key(head);
  if (head.path == "/v1/models" || head.path == "/v1/models/" + model_name_)
    return answer(json_type, model_json(model_name_, start_time_, model_.context, head.path == "/v1/models"));
  if (head.path != "/metrics") return false;
  std::unique_lock lock(mutex_);
  const std::string text = metrics_text(engine_.statistics(), responses_, connections_);
  lock.unlock();
  return answer("text/plain; version=0.0.4; charset=utf-8", text);
}

Request Api::read_request(Connection& connection, bool is_chat) {
  const std::string body = connection.read_body(max_body_bytes(model_.context));
  return with_permit(readers_, [&] {
    connection.require_open();
    try {
      Request request =
          (is_chat ? read_chat_request : read_completion_request)(Field::parse(body, "the request"), model_);
      // The trie is made here, so that the other replies need not wait for it.
      if (request.plan.content || request.plan.calls) trie_.get();
      return request;
    } catch (const language::FieldError& error) {
      throw ApiError(400, error.what(), error.code, error.path);
    } catch (const language::Error& error) {
      throw ApiError(400, error.what());
    }
  });
}

void Api::complete(const Request& request, Connection& connection) {
  std::deque<language::Sampler> samplers;
  std::vector<std::unique_ptr<language::TokenGuide>> guides;
  std::deque<host::Reply> replies;
  std::vector<host::Reply*> pointers;
  for (const host::Tokens& prompt : request.prompts) {
    language::SamplingOptions sampling = request.sampling;
    for (int64_t choice = 0; choice < request.choices; ++choice, ++sampling.seed) {
      host::Reply& reply = replies.emplace_back(
          model_.codec, model_.context, host::Prompt{prompt, !request.is_chat}, request.rules,
          samplers.emplace_back(sampling), guides.emplace_back(guide_for(request, trie_)).get());
      reply.cache_scope = request.cache_scope;
      reply.may_reuse = request.may_reuse;
      pointers.push_back(&reply);
    }
  }

  Response response(request, model_.codec.tokenizer(), model_name_);
  Engine::Job job(engine_, std::move(pointers), request.streams);
  if (request.streams) connection.begin_stream("text/event-stream");
  while (!response.is_complete()) {
    connection.require_open();
    std::string events;
    for (const Engine::Update& update : job.wait(patience)) events += response.add(update);
    connection.write_to_stream(events);
  }
  if (!request.streams) return connection.respond(200, json_type, response.finish());
  connection.write_to_stream(response.finish());
  connection.end_stream();
}

} // namespace fh::serving
