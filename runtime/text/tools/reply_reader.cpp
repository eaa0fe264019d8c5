#include "runtime/text/tools/reply_reader.h"

#include "runtime/text/schema/matcher.h"
#include "runtime/text/stop_strings.h"

#include <algorithm>
#include <functional>

namespace fh::language {
namespace {

constexpr std::string_view blanks = " \t\r\n";

/// Gives the length of the text without the space at its end.
std::size_t solid_length(std::string_view text) { return text.find_last_not_of(blanks) + 1; }

std::size_t leading_space(std::string_view text) {
  return std::min(text.find_first_not_of(blanks), text.size());
}

} // namespace

ReplyReader::ReplyReader(const ReplyPlan& plan)
    : plan_(&plan), section_(plan.starts_in_reasoning ? Section::reasoning : Section::start),
      follows_marker_(plan.starts_in_reasoning) {}

void ReplyReader::enter(Section section, std::size_t consumed) {
  section_ = section;
  held_.erase(0, consumed);
  follows_marker_ = true;
  searched_ = 0;
}

void ReplyReader::drop_leading_space() {
  if (follows_marker_) held_.erase(0, leading_space(held_));
  follows_marker_ &= held_.empty();
}

std::string ReplyReader::release(std::size_t count) {
  std::string text = held_.substr(0, count);
  held_.erase(0, count);
  has_content_ |= section_ != Section::reasoning && !text.empty();
  return text;
}

bool ReplyReader::read_start() {
  const std::string_view marker = plan_->form.reasoning_open;
  const std::string_view text = std::string_view(held_).substr(leading_space(held_));
  if (text.starts_with(marker))
    enter(Section::reasoning, leading_space(held_) + marker.size());
  else if (!marker.starts_with(text))
    section_ = Section::content;
  return section_ != Section::start;
}

bool ReplyReader::read_reasoning(Parts& parts) {
  drop_leading_space();
  const std::string_view marker = plan_->form.reasoning_close;
  const std::size_t found = held_.find(marker);
  const std::size_t end = std::min(found, held_.size() - unfinished_length(held_, marker));
  parts.reasoning += release(solid_length(std::string_view(held_).substr(0, end)));
  if (found != std::string::npos) enter(Section::content, held_.find(marker) + marker.size());
  return found != std::string::npos;
}

bool ReplyReader::read_content(Parts& parts) {
  drop_leading_space();
  const ReplyForm& form = plan_->form;
  const bool has_tools = !plan_->tools.empty();
  if (has_tools && form.call_open.empty() && !has_content_) {
    if (leading_space(held_) == held_.size()) return false;
    if (held_[leading_space(held_)] == '{') return enter(Section::call, 0), true;
  }

  std::vector<std::string_view> markers = form.ignored;
  if (has_tools && !form.call_open.empty()) markers.push_back(form.call_open);
  // JSON may hold any marker within its strings.
  const auto may_begin = [&](std::string_view marker) {
    const std::string_view text = std::string_view(held_).substr(leading_space(held_));
    return !has_content_ && (text.starts_with(marker) || marker.starts_with(text));
  };
  if (plan_->content) std::erase_if(markers, std::not_fn(may_begin));

  std::size_t end = held_.size();
  std::string_view found;
  for (const std::string_view marker : markers) {
    const std::size_t place = held_.find(marker);
    if (place < end) found = marker;
    end = std::min({end, place, held_.size() - unfinished_length(held_, marker)});
  }
  parts.content += release(markers.empty() ? end : solid_length(std::string_view(held_).substr(0, end)));
  if (found.empty()) return false;
  enter(found == form.call_open ? Section::call : Section::content, held_.find(found) + found.size());
  return true;
}

bool ReplyReader::take_calls(std::string_view body, Parts& parts) {
  body = body.substr(0, solid_length(body));
  if (plan_->calls) {
    schema::Matcher matcher(*plan_->calls);
    if (!matcher.accept(body.substr(leading_space(body))) || !matcher.is_complete()) return false;
  }
  std::vector<ToolCall> calls = read_calls(body, plan_->form, plan_->tools);
  if (!plan_->allows_several_calls && calls.size() > 1) calls.resize(1);
  parts.calls.insert(parts.calls.end(), calls.begin(), calls.end());
  call_count_ += calls.size();
  return !calls.empty();
}

// An argument may hold the closing marker, so a call ends at the first one before which it is valid.
bool ReplyReader::read_call(Parts& parts) {
  const std::string_view marker = plan_->form.call_close;
  if (marker.empty()) return false;
  for (std::size_t end = 0; (end = held_.find(marker, searched_)) != std::string::npos; searched_ = end + 1)
    if (take_calls(std::string_view(held_).substr(0, end), parts))
      return enter(Section::content, end + marker.size()), true;
  return false;
}

ReplyReader::Parts ReplyReader::push(std::string_view text) {
  held_ += text;
  Parts parts;
  for (bool has_moved = true; has_moved;) {
    switch (section_) {
    case Section::start: has_moved = read_start(); break;
    case Section::reasoning: has_moved = read_reasoning(parts); break;
    case Section::content: has_moved = read_content(parts); break;
    case Section::call: has_moved = read_call(parts); break;
    }
  }
  return parts;
}

ReplyReader::Parts ReplyReader::finish() {
  Parts parts;
  const std::string_view unclosed =
      std::string_view(held_).substr(0, held_.size() - unfinished_length(held_, plan_->form.call_close));
  if (section_ == Section::reasoning)
    parts.reasoning = held_;
  else if (section_ != Section::call)
    parts.content = held_;
  else if (!take_calls(unclosed, parts))
    parts.content = std::string(plan_->form.call_open) + held_;
  held_.clear();
  return parts;
}

} // namespace fh::language
