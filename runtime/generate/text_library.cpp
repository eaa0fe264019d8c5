// The C interface to what the commands `generate` and `chat` use. No exception leaves it.
#include "runtime/library/text.h"

#include "runtime/core/pairs.h"
#include "runtime/generate/chat_room.h"
#include "runtime/generate/conversation.h"
#include "runtime/library/text_support.h"
#include "runtime/text/schema/constraint.h"

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <map>

namespace {

namespace host = fh::host;
namespace language = fh::language;

/// An error that knows its status.
struct Failure : std::runtime_error {
  Failure(fhlib_status status, const std::string& cause) : std::runtime_error(cause), status(status) {}
  fhlib_status status;
};

/// Runs `action`, and turns an exception into a status. One that has no status of its own gets `usual`.
fhlib_status guarded(fhlib_status usual, fhlib_message* message, const auto& action) noexcept {
  const auto fail = [message](fhlib_status status, const char* cause) {
    if (message != nullptr) std::snprintf(message->text, sizeof message->text, "%s", cause);
    return status;
  };
  try {
    action();
    return FHLIB_OK;
  } catch (const Failure& failure) {
    return fail(failure.status, failure.what());
  } catch (const std::bad_alloc&) {
    return fail(FHLIB_NO_RESOURCES, "out of memory");
  } catch (const std::exception& error) {
    return fail(usual, error.what());
  } catch (...) {
    return fail(usual, "the sink threw an exception");
  }
}

void require_pointers(bool are_given) {
  if (!are_given) throw Failure(FHLIB_BAD_ARGUMENT, "an argument is a null pointer");
}

void require_room(const char* what, size_t needed, size_t capacity) {
  if (needed > capacity)
    throw Failure(FHLIB_REFUSED, "the result has " + std::to_string(needed) + " " + what +
                                     ", but there is room for " + std::to_string(capacity));
}

/// Calls a function of the model's library.
void call_or_throw(const auto& function, auto... arguments) {
  fhlib_message message;
  if (const fhlib_status status = function(arguments..., &message); status != FHLIB_OK)
    throw Failure(status, message.text);
}

std::optional<std::string_view> find_record(fh_bytes records, std::string_view name) {
  fh_bytes value{};
  if (!fh_find_pair(records, {name.data(), name.size()}, &value)) return std::nullopt;
  return std::string_view(value.data, value.size);
}

/// The application may make its own calls on the context too. The context knows whether any has changed the
/// state.
host::TokenConsumer consumer_of(fhlib_context* context) {
  static std::atomic<uint64_t> owners;
  const auto submit = [context, owner = ++owners](fh_feed feed) {
    feed.owner = owner;
    bool is_fed = false;
    call_or_throw(fhlib_internal_feed, context, &feed, &is_fed);
    if (!is_fed) throw host::StateLost();
  };
  return {fhlib_internal_model(),
          [=](const fh_entry& entry, const host::Sizes& sizes, const void* tokens, void* logits) {
            submit({.entry = &entry, .sizes = sizes.data(), .tokens = tokens, .logits = logits});
          },
          [=](std::span<const fh_transfer> transfers) {
            submit({.transfers = transfers.data(), .transfer_count = std::ssize(transfers)});
          }};
}

std::shared_ptr<host::ChatRoom> room_of(fhlib_context* context) {
  static std::mutex mutex;
  static std::map<fhlib_context*, std::weak_ptr<host::ChatRoom>> rooms;
  const std::scoped_lock lock(mutex);
  std::erase_if(rooms, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<host::ChatRoom> room = rooms[context].lock();
  if (!room) rooms[context] = room = std::make_shared<host::ChatRoom>(consumer_of(context));
  return room;
}

host::ReplyRules rules_of(const fhlib_chat_options& options) {
  host::ReplyRules rules{.max_tokens = options.max_tokens != 0 ? options.max_tokens : INT64_MAX,
                         .penalties = {options.repetition_penalty != 0 ? options.repetition_penalty : 1,
                                       options.presence_penalty, options.frequency_penalty}};
  for (size_t i = 0; i < options.stop_count; ++i) {
    require_pointers(options.stops && options.stops[i]);
    rules.stops.emplace_back(options.stops[i]);
  }
  host::require_valid(rules);
  return rules;
}

} // namespace

struct fhlib_tokenizer {
  language::Codec codec;
  language::schema::LazyTokenTrie trie{codec};
};

struct fhlib_chat {
  fhlib_chat(const fhlib_tokenizer& tokenizer, fhlib_context* context, const fhlib_chat_options& options)
      : codec(tokenizer.codec), room(room_of(context)), rules(rules_of(options)),
        sampler({options.temperature, options.top_k, options.top_p != 0 ? options.top_p : 1, options.seed,
                 options.min_p}) {
    if (options.system != nullptr) system = options.system;
    if (options.schema != nullptr)
      constraint.emplace(std::make_shared<language::schema::Grammar>(
                             language::schema::compile_schema(options.schema, "the schema")),
                         tokenizer.trie);
  }
  fhlib_chat(const fhlib_chat&) = delete;
  fhlib_chat& operator=(const fhlib_chat&) = delete;
  ~fhlib_chat() {
    const std::scoped_lock lock(room->mutex);
    if (speaker) room->leave(*speaker);
  }

  /// This is made at its first use, because it needs a chat template, which plain completion does not.
  host::Conversation& conversation() {
    if (!turns)
      turns.emplace(codec, room->next().context, system, language::ChatOptions(), [](const std::string&) {});
    return *turns;
  }

  void require_reply(bool is_wanted) const {
    if ((speaker != nullptr) != is_wanted || (speaker && speaker->is_in_sink))
      throw Failure(FHLIB_BAD_ARGUMENT,
                    speaker ? "the chat is in the middle of a reply" : "the chat has started no reply");
  }

  void start(host::Prompt prompt, fhlib_text_sink sink, void* data) {
    auto own = std::make_unique<host::ChatRoom::Speaker>(host::ChatRoom::Speaker{
        {codec, room->next().context, std::move(prompt), rules, sampler, constraint ? &*constraint : nullptr},
        [=](std::string_view text) { return sink(data, text.data(), text.size()) == 0; }});
    room->join(*own);
    speaker = std::move(own);
  }

  void start_turn(const char* text, fhlib_text_sink sink, void* data) {
    require_pointers(text && sink);
    require_reply(false);
    if (const auto refusal = conversation().refusal_of(text))
      throw std::runtime_error("cannot send the message: " + *refusal);
    start(conversation().prompt_for(text), sink, data);
    question = text;
  }

  void finish(fhlib_ending* ending) {
    require_reply(true);
    while (!speaker->has_ended()) {
      room->step();
      if (!speaker) throw Failure(FHLIB_BAD_ARGUMENT, "the sink of another chat has finished this reply");
    }
    room->leave(*speaker);
    const host::Reply reply = std::move(std::exchange(speaker, nullptr)->reply);
    const std::optional<std::string> asked = std::exchange(question, std::nullopt);
    if (reply.failure) std::rethrow_exception(reply.failure);
    static_assert(static_cast<int>(host::Ending::stop_string) == FHLIB_END_STOP);
    if (ending != nullptr)
      *ending = static_cast<fhlib_ending>(reply.ending.value_or(host::Ending::end_token));
    if (asked) conversation().remember(*asked, reply.text);
  }

  const language::Codec& codec;
  std::shared_ptr<host::ChatRoom> room;
  host::ReplyRules rules;
  language::Sampler sampler;
  std::optional<language::schema::Constraint> constraint;
  std::optional<std::string> system;
  std::optional<host::Conversation> turns;
  std::vector<fhlib_chat_message> shown_history;
  std::unique_ptr<host::ChatRoom::Speaker> speaker; ///< It is set from the start of a reply until its finish.
  std::optional<std::string> question;              ///< A plain completion has none.
};

namespace {

fhlib_status with_chat(fhlib_chat* chat, fhlib_message* message, const auto& action) {
  return guarded(FHLIB_REFUSED, message, [&] {
    require_pointers(chat);
    const std::scoped_lock lock(chat->room->mutex);
    action();
  });
}

fhlib_status encode_as(language::ControlTokens control, const fhlib_tokenizer* tokenizer, const char* text,
                       size_t length, int32_t* tokens, size_t capacity, size_t* count,
                       fhlib_message* message) {
  return guarded(FHLIB_REFUSED, message, [&] {
    require_pointers(tokenizer && count && (text || length == 0) && (tokens || capacity == 0));
    *count = 0;
    const host::Tokens ids = tokenizer->codec.tokenizer().encode({text, length}, control);
    *count = ids.size();
    require_room("tokens", ids.size(), capacity);
    std::ranges::copy(ids, tokens);
  });
}

} // namespace

fhlib_status fhlib_tokenizer_create(fhlib_weights* weights, fhlib_tokenizer** tokenizer,
                                    fhlib_message* message) {
  if (tokenizer == nullptr) return guarded(FHLIB_BAD_ARGUMENT, message, [] { require_pointers(false); });
  *tokenizer = nullptr;
  auto read = [=](fh_bytes records) {
    return guarded(FHLIB_BAD_DATA, message, [&] {
      const auto find = [&](std::string_view name) { return find_record(records, name); };
      *tokenizer = new fhlib_tokenizer{language::Codec::from_files(find, "the packed file")};
    });
  };
  const auto pass_on = [](void* data, const char* records, size_t size) {
    return (*static_cast<decltype(read)*>(data))({records, size});
  };
  return fhlib_internal_records(weights, pass_on, &read, message);
}

void fhlib_tokenizer_destroy(fhlib_tokenizer* tokenizer) { delete tokenizer; }

fhlib_status fhlib_tokenizer_encode(const fhlib_tokenizer* tokenizer, const char* text, size_t length,
                                    int32_t* tokens, size_t capacity, size_t* count, fhlib_message* message) {
  return encode_as(language::ControlTokens::as_tokens, tokenizer, text, length, tokens, capacity, count,
                   message);
}

fhlib_status fhlib_tokenizer_encode_text(const fhlib_tokenizer* tokenizer, const char* text, size_t length,
                                         int32_t* tokens, size_t capacity, size_t* count,
                                         fhlib_message* message) {
  return encode_as(language::ControlTokens::as_text, tokenizer, text, length, tokens, capacity, count,
                   message);
}

fhlib_status fhlib_tokenizer_decode(const fhlib_tokenizer* tokenizer, const int32_t* tokens, size_t count,
                                    char* text, size_t capacity, size_t* length, fhlib_message* message) {
  return guarded(FHLIB_REFUSED, message, [&] {
    require_pointers(tokenizer && length && (tokens || count == 0) && (text || capacity == 0));
    *length = 0;
    const std::string decoded = tokenizer->codec.tokenizer().decode({tokens, count});
    *length = decoded.size();
    require_room("bytes with its zero", decoded.size() + 1, capacity);
    std::copy_n(decoded.c_str(), decoded.size() + 1, text);
  });
}

fhlib_status fhlib_chat_create(const fhlib_tokenizer* tokenizer, fhlib_context* context,
                               const fhlib_chat_options* options, fhlib_chat** chat, fhlib_message* message) {
  if (chat != nullptr) *chat = nullptr;
  return guarded(FHLIB_BAD_ARGUMENT, message, [&] {
    require_pointers(tokenizer && context && chat);
    *chat = new fhlib_chat(*tokenizer, context, options != nullptr ? *options : fhlib_chat_options{});
  });
}

void fhlib_chat_destroy(fhlib_chat* chat) { delete chat; }

fhlib_status fhlib_chat_send(fhlib_chat* chat, const char* text, fhlib_text_sink sink, void* data,
                             fhlib_ending* ending, fhlib_message* message) {
  return with_chat(chat, message, [&] {
    chat->start_turn(text, sink, data);
    chat->finish(ending);
  });
}

fhlib_status fhlib_chat_complete(fhlib_chat* chat, const char* text, fhlib_text_sink sink, void* data,
                                 fhlib_ending* ending, fhlib_message* message) {
  return with_chat(chat, message, [&] {
    require_pointers(text && sink);
    chat->require_reply(false);
    const host::Tokens tokens = chat->codec.encode_prompt(text, language::ControlTokens::as_tokens);
    chat->start(host::checked_prompt(tokens, true, chat->room->next().context), sink, data);
    chat->finish(ending);
  });
}

fhlib_status fhlib_chat_set_history(fhlib_chat* chat, const fhlib_chat_message* messages, size_t count,
                                    fhlib_message* message) {
  return with_chat(chat, message, [&] {
    require_pointers(messages || count == 0);
    chat->require_reply(false);
    std::vector<host::Conversation::Entry> history;
    for (const auto& [role, content] : std::span(messages, count)) {
      require_pointers(role && content);
      history.push_back({role, language::MarkedText::plain(content)});
    }
    chat->conversation().set_history(std::move(history));
  });
}

fhlib_status fhlib_chat_history(fhlib_chat* chat, const fhlib_chat_message** messages, size_t* count,
                                fhlib_message* message) {
  return with_chat(chat, message, [&] {
    require_pointers(messages && count);
    chat->require_reply(false);
    chat->shown_history.clear();
    for (const auto& [role, content] : chat->conversation().history())
      chat->shown_history.push_back({role.c_str(), content.str().c_str()});
    *messages = chat->shown_history.data();
    *count = chat->shown_history.size();
  });
}

fhlib_status fhlib_chat_start(fhlib_chat* chat, const char* text, fhlib_text_sink sink, void* data,
                              fhlib_message* message) {
  return with_chat(chat, message, [&] { chat->start_turn(text, sink, data); });
}

fhlib_status fhlib_chat_step(fhlib_chat* chat, int* has_ended, fhlib_message* message) {
  return with_chat(chat, message, [&] {
    require_pointers(has_ended);
    chat->require_reply(true);
    chat->room->step();
    *has_ended = chat->speaker == nullptr || chat->speaker->has_ended() ? 1 : 0;
  });
}

fhlib_status fhlib_chat_finish(fhlib_chat* chat, fhlib_ending* ending, fhlib_message* message) {
  return with_chat(chat, message, [&] { chat->finish(ending); });
}
