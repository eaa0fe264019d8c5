#include "runtime/serve/api.h"

#include "runtime/serve/completions.h"
#include "runtime/serve/metrics.h"
#include "runtime/serve/page_files.h"
#include "runtime/serve/response.h"
#include "runtime/support/excerpt.h"

namespace fh::serving {
namespace {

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

} // namespace

Api::Api(std::string model_name, Service& service, Gate gate)
    : model_name_(std::move(model_name)), service_(service), gate_(std::move(gate)) {}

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

  if (service_.takes_posts_at(head.path)) {
    gate_.check_key(head);
    if (head.method == "POST") return accept(head.path, connection)(connection);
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
  if (head.path == "/" && service_.takes_posts_at(std::string(chat_path)))
    return answer("text/html; charset=utf-8", page_html);
  if (head.path == "/page.css") return answer("text/css; charset=utf-8", page_css);
  if (head.path == "/page.js") return answer("text/javascript; charset=utf-8", page_js);
  if (head.path == "/health") return answer(json_type, R"({"status":"ok"})");

  gate_.check_key(head);
  if (head.path == "/v1/models" || head.path == "/v1/models/" + model_name_)
    return answer(json_type,
                  model_json(model_name_, start_time_, service_.context(), head.path == "/v1/models"));
  return head.path == "/metrics" && answer("text/plain; version=0.0.4; charset=utf-8", metrics());
}

Service::Work Api::accept(const std::string& path, Connection& connection) {
  const std::string body = connection.read_body(max_body_bytes(service_.context()));
  return with_permit(readers_, [&] {
    connection.require_open();
    try {
      return service_.accept(path, Field::parse(body, "the request"));
    } catch (const language::FieldError& error) {
      throw ApiError(400, error.what(), error.code, error.path);
    } catch (const language::Error& error) {
      throw ApiError(400, error.what());
    }
  });
}

std::string Api::metrics() {
  Metrics own;
  own.add("connections", connections_, "Open connections.");
  own.describe("responses_total", "counter", "Responses, by HTTP status; 499 counts the clients that left.");
  const std::scoped_lock lock(mutex_);
  for (const auto& [status, count] : responses_)
    own.sample("responses_total{status=\"" + std::to_string(status) + "\"}", count);
  return service_.metrics() + own.text;
}

} // namespace fh::serving
