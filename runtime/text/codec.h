// All that a program needs to turn text into a checkpoint's tokens.
#pragma once

#include "runtime/text/chat_template.h"
#include "runtime/text/error.h"
#include "runtime/text/tokenizer.h"

#include <array>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace fh::language {

/// The contents of the file with this name, if there is one. They must last until `from_files` returns.
using FileLookup = std::function<std::optional<std::string_view>(std::string_view name)>;

/// The tokenizer.json of a checkpoint, with what the files beside it add. `origin` is for messages.
TokenizerDescription describe_tokenizer(const FileLookup& files, std::string_view origin);

/// What a checkpoint says about its text, beside the tokenizer.
struct Conventions {
  std::string chat_template; ///< Empty if there is none.
  std::string tool_template; ///< If there is one, it takes the place of the other when tools are given.
  std::string chat_template_name = "the chat template";
  ChatTemplate::NamedTokens named_tokens;
  std::vector<TokenId> end_tokens;
};

class Codec {
public:
  Codec(Tokenizer tokenizer, Conventions conventions);

  /// `origin` names the checkpoint in messages.
  static Codec from_files(const FileLookup& files, std::string_view origin);

  const Tokenizer& tokenizer() const { return tokenizer_; }
  const Conventions& conventions() const { return conventions_; }

  /// The ids of `text`, after one BOS if the tokenizer adds one.
  std::vector<TokenId> encode_prompt(std::string_view text, ControlTokens control) const;

  /// A template that cannot be run is an Error of `encode_conversation` alone: plain prompts still work.
  bool has_chat_template() const { return !conventions_.chat_template.empty(); }

  /// The source of the template that these options choose.
  const std::string& template_for(const ChatOptions& options) const;

  /// The ids of the rendered conversation. Control tokens inside a message's content stay text.
  std::vector<TokenId> encode_conversation(std::span<const Message> messages,
                                           const ChatOptions& options = {}) const;

  /// Every token that ends a generation, in ascending order.
  std::span<const TokenId> end_tokens() const { return conventions_.end_tokens; }
  bool is_end_token(TokenId id) const;

private:
  MarkedText render(std::span<const Message> messages, const ChatOptions& options) const;
  std::optional<TokenId> end_of_turn() const;

  Tokenizer tokenizer_;
  Conventions conventions_;
};

} // namespace fh::language
