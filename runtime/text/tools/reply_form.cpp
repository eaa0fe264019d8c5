#include "runtime/text/tools/reply_form.h"

#include <algorithm>
#include <array>

namespace fh::language {

ReplyForm ReplyForm::of_template(std::string_view source) {
  const auto has = [&](std::string_view marker) { return source.find(marker) != std::string_view::npos; };
  ReplyForm form;
  if (has("<|channel>")) {
    form.reasoning_open = "<|channel>thought";
    form.reasoning_close = "<channel|>";
  }
  if (has("<response>")) form.ignored = {"<response>", "</response>"};
  if (has("<|tool_call>")) {
    form.call_open = "<|tool_call>";
    form.call_close = "<tool_call|>";
    form.string_quote = R"(<|"|>)";
    form.results_open = "<|tool_response>";
  } else if (has("<|tool_call|>")) {
    form.call_open = "<|tool_call|>";
    form.call_close = {};
    form.lists_calls = true;
  } else if (has("<|start_header_id|>") && has("tools") && !has("<tool_call>")) {
    form.call_open = form.call_close = {};
    form.arguments_key = "parameters";
  }
  return form;
}

std::string ReplyForm::control_text(const Tokenizer& tokenizer, TokenId token) const {
  if (!tokenizer.is_control(token)) return {};
  std::string spelling = tokenizer.bytes(token);
  const auto begins = [&](std::string_view marker) { return marker.starts_with(spelling); };
  const bool is_marker = std::ranges::any_of(
      std::array{reasoning_open, reasoning_close, call_open, call_close, string_quote}, begins);
  return is_marker ? spelling : "";
}

} // namespace fh::language
