#include "runtime/generate/chat_room.h"

namespace fh::host {

void ChatRoom::join(Speaker& speaker) {
  if (!speaker.has_ended()) scheduler_.add(speaker.reply);
  speakers_.push_back(&speaker);
}

void ChatRoom::leave(Speaker& speaker) {
  scheduler_.remove(speaker.reply);
  std::erase(speakers_, &speaker);
  std::erase(undelivered_, &speaker);
}

void ChatRoom::deliver(Speaker& speaker) {
  Reply& reply = speaker.reply;
  speaker.is_in_sink = true;
  try {
    for (const Reply::Piece& piece : reply.take_pieces()) {
      if (piece.text.empty() || speaker.sink(piece.text)) continue;
      reply.ending = Ending::by_listener;
      break;
    }
  } catch (...) {
    reply.failure = std::current_exception();
  }
  speaker.is_in_sink = false;
  if (speaker.has_ended())
    scheduler_.remove(reply);
  else if (!reply.is_scheduled)
    scheduler_.add(reply);
}

void ChatRoom::step() {
  // This may be a step from within a sink. That sink's reply must not go on before it returns, nor keep a
  // slot from the others, so it leaves the scheduler until then.
  for (Speaker* speaker : speakers_)
    if (speaker->is_in_sink) scheduler_.remove(speaker->reply);
  if (undelivered_.empty()) {
    scheduler_.step();
    for (Speaker* speaker : speakers_)
      if (!speaker->is_in_sink) undelivered_.push_back(speaker);
  }
  while (!undelivered_.empty()) {
    Speaker& speaker = *undelivered_.front();
    undelivered_.erase(undelivered_.begin());
    deliver(speaker);
  }
}

} // namespace fh::host
