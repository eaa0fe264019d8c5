// Splits a reply into its reasoning, its content and its calls, as it arrives. Text that may yet become a
// marker is held back, and so is a call until it is whole. What looks like a call but is not a valid one
// stays content.
#pragma once

#include "runtime/text/tools/tool_calls.h"

#include <memory>

namespace fh::language {

/// What a reply may and must hold.
struct ReplyPlan {
  ReplyForm form;
  bool starts_in_reasoning = false; ///< The prompt ends with the marker that opens it.
  std::vector<Tool> tools = {};
  bool needs_call = false;
  bool allows_several_calls = true;
  /// Each call must fit the first grammar, and the content the second. Null leaves that part free.
  std::shared_ptr<const schema::Grammar> calls = {};
  std::shared_ptr<const schema::Grammar> content = {};
};

class ReplyReader {
public:
  /// The plan must outlive it.
  explicit ReplyReader(const ReplyPlan& plan);

  struct Parts {
    std::string reasoning;
    std::string content;
    std::vector<ToolCall> calls;
  };
  /// Each gives the parts that no later text can change.
  Parts push(std::string_view text);
  Parts finish();

  enum class Section : std::uint8_t { start, reasoning, content, call };
  Section section() const { return section_; }
  std::string_view held() const { return held_; }
  std::size_t call_count() const { return call_count_; }

private:
  // Each returns whether it has moved on, so that the rest must be read anew.
  bool read_start();
  bool read_reasoning(Parts& parts);
  bool read_content(Parts& parts);
  bool read_call(Parts& parts);

  bool take_calls(std::string_view body, Parts& parts);
  void enter(Section section, std::size_t consumed);
  void drop_leading_space();
  std::string release(std::size_t count);

  const ReplyPlan* plan_;
  Section section_;
  std::string held_;
  bool follows_marker_; ///< Space after a marker belongs to the marker.
  bool has_content_ = false;
  std::size_t searched_ = 0; ///< No call ends within so many of the held bytes.
  std::size_t call_count_ = 0;
};

} // namespace fh::language
