// How a family of models marks the reasoning and the calls of tools in a reply. A call of f with a = "x" is:
//
//   Qwen 2.5 and 3, Granite 4   <tool_call>{"name": "f", "arguments": {"a": "x"}}</tool_call>
//   Qwen 3.5                    <tool_call><function=f><parameter=a>x</parameter></function></tool_call>
//   Granite 3                   <|tool_call|>[{"name": "f", "arguments": {"a": "x"}}]
//   Llama 3                     {"name": "f", "parameters": {"a": "x"}}
//   Gemma 4                     <|tool_call>call:f{a:<|"|>x<|"|>}<tool_call|>
#pragma once

#include "runtime/text/tokenizer.h"

namespace fh::language {

struct ReplyForm {
  /// A template spells the markers that it expects. One that knows no tools gets the first form above.
  static ReplyForm of_template(std::string_view source);

  /// Gives the text that the token adds for a reader. Of the control tokens, only markers have any.
  std::string control_text(const Tokenizer& tokenizer, TokenId token) const;

  std::string_view reasoning_open = "<think>";
  std::string_view reasoning_close = "</think>";
  /// Without an opening marker, a reply that begins with "{" may be a call.
  std::string_view call_open = "<tool_call>";
  /// Without a closing marker, a call ends the reply.
  std::string_view call_close = "</tool_call>";
  std::string_view arguments_key = "arguments";
  bool lists_calls = false;           ///< One marker is followed by an array of all calls.
  std::string_view string_quote = {}; ///< It stands around strings, in place of JSON's quotes.
  /// The model writes this when it is ready for the results of its calls.
  std::string_view results_open = {};
  std::vector<std::string_view> ignored = {}; ///< These markers are dropped from the content.
};

} // namespace fh::language
