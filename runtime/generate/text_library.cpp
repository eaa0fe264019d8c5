// The C interface to what the commands `generate` and `chat` use. No exception leaves it.
#include "runtime/library/text.h"

#include "runtime/core/pairs.h"
#include "runtime/generate/conversation.h"
#include "runtime/library/text_support.h"

#include <algorithm>
#include <atomic>
#include <cstdio>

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

/// Chats may share a context, with each other and with the application's own calls. The context knows whose
/// tokens its state holds, so a chat that finds another's there feeds its own again.
host::TokenConsumer consumer_of(fhlib_context* context) {
  static std::atomic<uint64_t> owners;
  const fh_model* model = fhlib_internal_model();
  const bool is_recurrent = !host::TokenEntry::next_of(*model).past_size;
  const auto owner = std::make_shared<uint64_t>(++owners);
  const auto call = [=](const fh_entry& entry, const host::Sizes& sizes, const void* tokens, void* logits) {
    const fh_feed feed{*owner, is_recurrent, &entry, sizes.data(), tokens, logits};
    bool is_fed = false;
    call_or_throw(fhlib_internal_feed, context, &feed, &is_fed);
    return is_fed;
  };
  return {model, call, [=] { *owner = ++owners; }};
}

} // namespace

struct fhlib_tokenizer {
  language::Codec codec;
};

struct fhlib_chat {
  fhlib_chat(const language::Codec& codec, fhlib_context* context, const fhlib_chat_options& options)
      : codec(codec), model(consumer_of(context)),
        sampler({options.temperature, options.top_k, options.top_p != 0 ? options.top_p : 1, options.seed}),
        max_tokens(options.max_tokens != 0 ? options.max_tokens : INT64_MAX) {
    if (max_tokens < 0) throw std::runtime_error("max_tokens is negative");
    if (options.system != nullptr) system = options.system;
  }

  language::MarkedText answer(const host::Prompt& prompt, fhlib_text_sink sink, void* data,
                              fhlib_ending* ending) {
    static_assert(static_cast<int>(host::Ending::by_listener) == FHLIB_END_BY_SINK);
    const auto pass_on = [&](std::optional<language::TokenId>, std::string_view piece) {
      return piece.empty() || sink(data, piece.data(), piece.size()) == 0;
    };
    host::Reply reply = sample_reply(model, codec, sampler, prompt, max_tokens, pass_on);
    if (ending != nullptr) *ending = static_cast<fhlib_ending>(reply.ending);
    return std::move(reply.text);
  }

  const language::Codec& codec;
  host::LanguageModel model;
  language::Sampler sampler;
  int64_t max_tokens;
  std::optional<std::string> system;
  /// This is made at the first message, because it needs a chat template, which plain completion does not.
  std::optional<host::Conversation> conversation;
};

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
  return guarded(FHLIB_REFUSED, message, [&] {
    require_pointers(tokenizer && count && (text || length == 0) && (tokens || capacity == 0));
    *count = 0;
    const host::Tokens ids =
        tokenizer->codec.tokenizer().encode({text, length}, language::ControlTokens::as_tokens);
    *count = ids.size();
    require_room("tokens", ids.size(), capacity);
    std::ranges::copy(ids, tokens);
  });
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
    *chat = new fhlib_chat(tokenizer->codec, context, options != nullptr ? *options : fhlib_chat_options{});
  });
}

void fhlib_chat_destroy(fhlib_chat* chat) { delete chat; }

fhlib_status fhlib_chat_send(fhlib_chat* chat, const char* text, fhlib_text_sink sink, void* data,
                             fhlib_ending* ending, fhlib_message* message) {
  return guarded(FHLIB_REFUSED, message, [&] {
    require_pointers(chat && text && sink);
    if (!chat->conversation)
      chat->conversation.emplace(chat->codec, chat->model.next().context, chat->system,
                                 language::ChatOptions(), [](const std::string&) {});
    if (const auto refusal = chat->conversation->refusal_of(text))
      throw std::runtime_error("cannot send the message: " + *refusal);
    chat->conversation->take_turn(
        text, [&](const host::Prompt& prompt) { return chat->answer(prompt, sink, data, ending); });
  });
}

fhlib_status fhlib_chat_complete(fhlib_chat* chat, const char* text, fhlib_text_sink sink, void* data,
                                 fhlib_ending* ending, fhlib_message* message) {
  return guarded(FHLIB_REFUSED, message, [&] {
    require_pointers(chat && text && sink);
    const host::Tokens tokens = chat->codec.encode_prompt(text, language::ControlTokens::as_tokens);
    chat->answer(host::checked_prompt(tokens, true, chat->model.next().context), sink, data, ending);
  });
}
