// The chats of a text library that share one context, and with it one scheduler.
#pragma once

#include "runtime/generate/reply.h"

#include <mutex>

namespace fh::host {

class ChatRoom {
public:
  explicit ChatRoom(TokenConsumer consumer) : scheduler_(std::move(consumer)) {}

  const TokenEntry& next() const { return scheduler_.next(); }

  /// A reply, with the application's callback for its text. A result of false from that ends the reply.
  struct Speaker {
    bool has_ended() const { return reply.ending || reply.failure; }

    Reply reply;
    std::function<bool(std::string_view)> sink;
    bool is_in_sink = false;
  };
  void join(Speaker& speaker);
  void leave(Speaker& speaker);

  /// Calls the model once, and then the sinks. A sink may use the room's other chats.
  void step();

  /// Each use of the room or of its chats holds this.
  std::recursive_mutex mutex;

private:
  void deliver(Speaker& speaker);

  Scheduler scheduler_;
  std::vector<Speaker*> speakers_;
  std::vector<Speaker*> undelivered_;
};

} // namespace fh::host
