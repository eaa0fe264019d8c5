#include "runtime/serve/connection.h"

#include <boost/beast/core/buffers_to_string.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/chunk_encode.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <poll.h>
#include <sys/socket.h>

namespace fh::serving {
namespace {

namespace beast = boost::beast;
namespace http = beast::http;
using Clock = std::chrono::steady_clock;

constexpr uint32_t max_head_bytes = 16 << 10;
/// Waits are cut into slices, so that a change of the server's phase is seen in time.
constexpr int poll_milliseconds = 100;
constexpr std::chrono::seconds linger_time{2};

} // namespace

class Connection::Protocol {
public:
  Protocol(io::Descriptor socket, std::chrono::seconds timeout, const std::atomic<Phase>& phase)
      : phase(phase), socket_(std::move(socket)), timeout_(timeout) {}
  Protocol(const Protocol&) = delete;
  Protocol& operator=(const Protocol&) = delete;

  // Closing a socket with unread bytes resets it, and the client may then lose the error that it was sent.
  ~Protocol() {
    shutdown(socket_.get(), SHUT_WR);
    const Clock::time_point deadline = Clock::now() + linger_time;
    std::array<char, 16 << 10> discarded{};
    while (!is_in_step_ && wait_for(POLLIN, deadline) &&
           recv(socket_.get(), discarded.data(), discarded.size(), 0) > 0) {
    }
  }

  bool read_head() {
    if (!keeps_alive_) return false;
    parser.emplace();
    parser->header_limit(max_head_bytes);
    parser->body_limit(std::numeric_limits<uint64_t>::max());
    head_bytes_ = 0;
    is_streaming = false;
    const Clock::time_point idle_deadline = Clock::now() + timeout_;
    if (input_.size() == 0 && (!wait_for(POLLIN, idle_deadline, Phase::draining) || !receive())) return false;
    is_in_step_ = keeps_alive_ = false;
    deadline_ = Clock::now() + timeout_;
    while (!parser->is_header_done()) parse_some();
    is_in_step_ = parser->is_done();
    return true;
  }

  std::string read_body(size_t limit) {
    const auto refuse_past_limit = [&](uint64_t size) {
      if (size > limit)
        throw ApiError(413, "the request's body is over the limit of " + std::to_string(limit) + " bytes");
    };
    refuse_past_limit(parser->content_length().value_or(0));
    if (!parser->is_done() && beast::iequals(parser->get()[http::field::expect], "100-continue"))
      write_head(http::response<http::empty_body>(http::status::continue_, parser->get().version()));
    while (!parser->is_done()) {
      parse_some();
      refuse_past_limit(parser->get().body().size());
    }
    is_in_step_ = true;
    return std::move(parser->get().body());
  }

  /// Without a length, the body is a stream.
  void begin_response(int status, const Headers& headers, std::optional<size_t> length) {
    const bool has_head = parser && parser->is_header_done();
    http::response<http::empty_body> head(static_cast<http::status>(status),
                                          has_head ? parser->get().version() : 11);
    for (const auto& [name, value] : headers) head.set(name, value);
    is_chunked_ = !length && head.version() >= 11;
    keeps_alive_ =
        has_head && is_in_step_ && parser->keep_alive() && (length || is_chunked_) && phase == Phase::serving;
    head.keep_alive(keeps_alive_);
    head.chunked(is_chunked_);
    if (length) head.content_length(*length);
    write_head(head);
  }

  /// Empty text ends a stream.
  void write_body(std::string_view text) {
    if (parser && parser->get().method() == http::verb::head) return;
    if (!is_chunked_) return write(text);
    write(text.empty()
              ? beast::buffers_to_string(http::make_chunk_last())
              : beast::buffers_to_string(http::make_chunk(boost::asio::buffer(text.data(), text.size()))));
  }

  bool has_left() const {
    pollfd watched{socket_.get(), POLLRDHUP, 0};
    return poll(&watched, 1, 0) > 0;
  }

  const std::atomic<Phase>& phase;
  std::optional<http::request_parser<http::string_body>> parser;
  bool is_streaming = false;

private:
  /// Waits for the event on the socket. Returns false at the deadline, or once the server has reached the
  /// phase `last` and nothing is ready.
  bool wait_for(short event, Clock::time_point deadline, Phase last = Phase::stopping) const {
    pollfd watched{socket_.get(), event, 0};
    while (Clock::now() < deadline) {
      if (poll(&watched, 1, phase >= last ? 0 : poll_milliseconds) > 0) return true;
      if (phase >= last) return false;
    }
    return false;
  }

  bool receive() {
    const auto room = input_.prepare(16 << 10);
    const ssize_t count = recv(socket_.get(), room.data(), room.size(), 0);
    input_.commit(std::max<ssize_t>(count, 0));
    return count > 0 || (count < 0 && (errno == EAGAIN || errno == EINTR));
  }

  void parse_some() {
    beast::error_code error = http::error::need_more;
    const bool is_in_head = !parser->is_header_done();
    const size_t parsed = input_.size() > 0 ? parser->put(input_.data(), error) : 0;
    input_.consume(parsed);
    // Beast's own limit leaves out what it has parsed already, and it has none for the framing of chunks.
    head_bytes_ = is_in_head ? head_bytes_ + parsed : 0;
    const size_t incomplete = error == http::error::need_more ? input_.size() : 0;
    if (error == http::error::header_limit || head_bytes_ + incomplete > max_head_bytes)
      throw ApiError(is_in_head ? 431 : 413,
                     std::string(is_in_head ? "the request's head" : "a chunk's head or the trailer") +
                         " is over the limit of " + std::to_string(max_head_bytes) + " bytes");
    if (error && error != http::error::need_more)
      throw ApiError(400, "the request is not valid HTTP: " + error.message());
    if (!error) return;
    if (!wait_for(POLLIN, deadline_))
      throw ApiError(408,
                     "the request did not arrive within " + std::to_string(timeout_.count()) + " seconds");
    if (!receive()) throw ConnectionLost();
  }

  void write_head(const http::response<http::empty_body>& head) {
    const http::fields::writer fields(head, head.version(), head.result_int());
    write(beast::buffers_to_string(fields.get()));
  }

  void write(std::string_view text) {
    const Clock::time_point deadline = Clock::now() + timeout_;
    while (!text.empty()) {
      const ssize_t count = send(socket_.get(), text.data(), text.size(), MSG_NOSIGNAL);
      if (count < 0 && ((errno != EAGAIN && errno != EINTR) || !wait_for(POLLOUT, deadline)))
        throw ConnectionLost();
      text.remove_prefix(std::max<ssize_t>(count, 0));
    }
  }

  io::Descriptor socket_;
  std::chrono::seconds timeout_;
  Clock::time_point deadline_;
  beast::flat_buffer input_;
  size_t head_bytes_ = 0;
  bool is_in_step_ = true; ///< No part of a request is unread.
  bool keeps_alive_ = true;
  bool is_chunked_ = false;
};

Connection::Connection(io::Descriptor socket, std::chrono::seconds timeout, const std::atomic<Phase>& phase)
    : protocol_(std::make_unique<Protocol>(std::move(socket), timeout, phase)) {}

Connection::~Connection() = default;

std::optional<RequestHead> Connection::read_head() {
  response_headers = {{"Cache-Control", "no-store"}, {"X-Content-Type-Options", "nosniff"}};
  if (!protocol_->read_head()) return std::nullopt;
  const http::request<http::string_body>& request = protocol_->parser->get();
  RequestHead head{std::string(request.method_string()),
                   std::string(request.target().substr(0, request.target().find('?'))),
                   {}};
  for (const auto& field : request) {
    std::string name(field.name_string());
    for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    const auto [known, is_new] = head.headers.try_emplace(name, field.value());
    if (!is_new) known->second += ", " + std::string(field.value());
  }
  return head;
}

std::string Connection::read_body(size_t limit) { return protocol_->read_body(limit); }

void Connection::respond(int status, std::string_view type, std::string_view body) {
  response_headers["Content-Type"] = type;
  protocol_->begin_response(status, response_headers, body.size());
  protocol_->write_body(body);
}

void Connection::begin_stream(std::string_view type) {
  response_headers["Content-Type"] = type;
  protocol_->begin_response(200, response_headers, std::nullopt);
  protocol_->is_streaming = true;
}

void Connection::write_to_stream(std::string_view text) {
  if (!text.empty()) protocol_->write_body(text);
}

void Connection::end_stream() { protocol_->write_body({}); }

bool Connection::is_streaming() const { return protocol_->is_streaming; }

void Connection::require_open() const {
  if (protocol_->has_left()) throw ConnectionLost();
  if (protocol_->phase == Phase::stopping) throw ApiError(503, "the server is stopping");
}

} // namespace fh::serving
