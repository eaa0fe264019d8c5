// A reply is trained in just the context that it has when it is served: after the prompt that the template
// makes of the earlier messages. So the reply is what the rendered chat has past that prompt, up to its end
// token. This needs no marks in the template.
#include "runtime/data/examples.h"

#include "runtime/text/stream_decoder.h"
#include "runtime/text/tools/chat_request.h"

#include <algorithm>

namespace fh::training {
namespace {

using language::Codec;
using language::Field;
using language::TokenId;
using TokenList = std::vector<TokenId>;

/// Templates see noon of 1 January 2025, so that a run has the same tokens on whichever day it is resumed.
constexpr std::time_t time_of_examples = 1'735'732'800;

size_t common_tokens(const TokenList& a, const TokenList& b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

/// Counts the tokens of `whole` that lie within what it shares with `start`. The two may cut the last of
/// those bytes differently, and a token that lies across the border belongs to the rest.
size_t tokens_within(const TokenList& start, const TokenList& whole, const language::Tokenizer& tokenizer) {
  size_t count = common_tokens(start, whole);
  std::string unmatched;
  for (const TokenId token : std::span(start).subspan(count)) unmatched += tokenizer.bytes(token);
  for (; count < whole.size() && !unmatched.empty(); ++count) {
    const std::string bytes = tokenizer.bytes(whole[count]);
    if (!unmatched.starts_with(bytes)) break;
    unmatched.erase(0, bytes.size());
  }
  return count;
}

std::optional<TokenId> end_of_text(const Codec& codec) {
  const auto& named = codec.conventions().named_tokens;
  if (const auto found = named.find("eos_token"); found != named.end())
    if (const std::optional<TokenId> token = codec.tokenizer().find(found->second)) return token;
  return codec.end_tokens().empty() ? std::nullopt : std::optional(codec.end_tokens().front());
}

void mark_trained(Example& example, size_t first, size_t end) {
  example.is_trained.resize(example.tokens.size());
  for (size_t i = std::max<size_t>(first, 1); i < end; ++i) example.is_trained[i] = true;
}

Example completed_text(const std::string& prompt, const std::string& completion, const Codec& codec) {
  const auto encode = [&](const std::string& text) {
    return codec.encode_prompt(text, language::ControlTokens::as_tokens);
  };
  Example example{encode(prompt + completion), {}};
  const size_t first = tokens_within(encode(prompt), example.tokens, codec.tokenizer());
  const std::optional<TokenId> end = end_of_text(codec);
  if (end && (first == example.tokens.size() || example.tokens.back() != *end))
    example.tokens.push_back(*end);
  mark_trained(example, first, example.tokens.size());
  return example;
}

/// Shows each control character but a tab or a line end by its Unicode picture, so that no terminal acts on
/// it.
std::string without_controls(std::string_view text) {
  std::string shown;
  for (const char letter : text)
    if (static_cast<unsigned char>(letter) < ' ' && letter != '\n' && letter != '\t')
      shown.append("\xE2\x90").push_back(static_cast<char>(0x80 + letter));
    else
      shown += letter;
  return shown;
}

class ChatExamples {
public:
  ChatExamples(const Field& record, std::vector<Field> messages, const Codec& codec)
      : record_(record), messages_(std::move(messages)), codec_(codec), options_(read_chat_options(record)) {
    options_.now = time_of_examples;
  }

  /// The messages before `first` are context only.
  std::vector<Example> from(size_t first) {
    std::vector<Example> examples{{render(messages_, false), {}}};
    const auto has_role = [](const char* role) {
      return [role](const Field& message) { return message["role"].string() == role; };
    };
    // A greeting before the user has spoken answers nothing.
    const auto question = std::ranges::find_if(messages_, has_role("user"));
    first = std::max<size_t>(first, question == messages_.end() ? 1 : question - messages_.begin());
    bool has_reply = false;
    for (size_t i = messages_.size(); i-- > first;) {
      if (!has_role("assistant")(messages_[i])) continue;
      has_reply = true;
      if (messages_[i]["weight"].integer_or(1, 0, 1) == 0) continue;
      Reply reply = reply_at(i);
      if (common_tokens(reply.tokens, examples.back().tokens) < reply.end)
        examples.push_back({std::move(reply.tokens), {}});
      mark_trained(examples.back(), reply.first, reply.end);
    }
    if (!has_reply) throw language::Error("the chat has no reply of the assistant to train on");
    std::erase_if(examples, [](const Example& example) { return example.is_trained.empty(); });
    std::ranges::reverse(examples);
    return examples;
  }

private:
  /// The chat up to a reply, which is the tokens from `first` to before `end`.
  struct Reply {
    TokenList tokens;
    size_t first;
    size_t end;
  };

  TokenList render(std::span<const Field> messages, bool opens_reply) {
    options_.add_generation_prompt = opens_reply;
    return render_chat(record_, messages, options_, codec_).tokens;
  }

  Reply reply_at(size_t place) {
    const Field& message = messages_[place];
    // A reply with neither content nor calls is refused by reading its content, which throws.
    if (message["content"].is_null() && message["tool_calls"].elements().empty()) message["content"].string();
    const std::span<const Field> earlier = std::span(messages_).first(place);
    const TokenList prompt = render(earlier, true);
    TokenList tokens = render(std::span(messages_).first(place + 1), false);
    size_t first = tokens_within(prompt, tokens, codec_.tokenizer());
    if (first + 1 < prompt.size() && first + 1 < common_tokens(prompt, render(earlier, false))) {
      // The template spells the question otherwise once it has an answer, as Mistral's does with the system
      // prompt. The reply is then what differs from another answer, and it goes after the real prompt.
      std::vector<Field> other(earlier.begin(), earlier.end());
      other.push_back(Field::parse(R"({"role": "assistant", "content": "\uE000"})", "a reply"));
      const size_t start = tokens_within(render(other, false), tokens, codec_.tokenizer());
      tokens.erase(tokens.begin(), tokens.begin() + static_cast<ptrdiff_t>(start));
      tokens.insert(tokens.begin(), prompt.begin(), prompt.end());
      first = prompt.size();
    }
    size_t last = first;
    while (last < tokens.size() && !codec_.is_end_token(tokens[last])) ++last;
    if (const std::optional<TokenId> end = end_of_text(codec_); end && last == tokens.size())
      tokens.push_back(*end);
    const size_t end = std::min(last + 1, tokens.size());
    return {std::move(tokens), first, end};
  }

  const Field& record_;
  std::vector<Field> messages_;
  const Codec& codec_;
  language::ChatOptions options_;
};

} // namespace

bool is_example(const Field& record) {
  return std::ranges::any_of(std::array{"messages", "prompt", "completion", "text"},
                             [&](const char* key) { return !record[key].is_null(); });
}

// Data sets often keep a `prompt` or a `text` beside the messages that it was made from.
std::vector<Example> examples_of(const Field& record, const Codec& codec) {
  if (!is_example(record))
    throw language::Error("an example needs 'messages', or 'prompt' and 'completion', or 'text'");
  if (!record["messages"].is_null())
    return ChatExamples(record, record["messages"].elements(), codec).from(0);
  const Field prompt = record["prompt"];
  const Field completion = record["completion"];
  if (completion.is_null() && !record["text"].is_null())
    return {completed_text("", record["text"].string(), codec)};
  if (!prompt.is_array()) return {completed_text(prompt.string(), completion.string(), codec)};

  std::vector<Field> messages = prompt.elements();
  const size_t first = messages.size();
  for (const Field& message : completion.elements()) messages.push_back(message);
  return ChatExamples(record, std::move(messages), codec).from(first);
}

std::string describe_example(const Example& example, const language::Tokenizer& tokenizer) {
  language::StreamDecoder decoder(tokenizer, {.continues_text = true, .shows_control_tokens = true});
  std::string text, ids = "ids:";
  for (size_t i = 0; i < example.tokens.size(); ++i) {
    const bool opens = example.is_trained[i] && !example.is_trained[i - 1];
    const bool closes =
        example.is_trained[i] && (i + 1 == example.tokens.size() || !example.is_trained[i + 1]);
    text.append(opens ? "⟦" : "")
        .append(without_controls(decoder.push(example.tokens[i])))
        .append(closes ? "⟧" : "");
    ids.append(opens ? " [" : " ").append(std::to_string(example.tokens[i])).append(closes ? "]" : "");
  }
  return text + decoder.finish() + "\n" + ids + "\n";
}

} // namespace fh::training
