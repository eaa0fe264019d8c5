// Parses JSON through the library's event (SAX) interface, so that large parts can be diverted to a callback
// instead of becoming a tree. For example, with a diversion for "model.vocab", each of a tokenizer's tokens
// goes straight into its table.
#include "runtime/support/json.h"

#include "runtime/support/text_file.h"

#include <limits>
#include <nlohmann/json.hpp>

namespace fh::io {
namespace {

using nlohmann::json;

constexpr std::array<std::pair<std::string_view, double>, 3> non_finite{{
    {"Infinity", std::numeric_limits<double>::infinity()},
    {"-Infinity", -std::numeric_limits<double>::infinity()},
    {"NaN", std::numeric_limits<double>::quiet_NaN()},
}};
constexpr std::string_view tag_open = R"({"__float__":")";
constexpr std::string_view tag_close = R"("})";

/// The index just past the string that opens at `at`.
size_t string_end(std::string_view text, size_t at) {
  for (++at; at < text.size() && text[at] != '"'; ++at)
    if (text[at] == '\\') ++at;
  return std::min(at + 1, text.size());
}

void untag_numbers(json& value) {
  if (value.is_object() && value.size() == 1 && value.begin().key() == "__float__" &&
      value.front().is_string())
    for (const auto& [word, number] : non_finite)
      if (value.front().get_ref<const std::string&>() == word) {
        value = number;
        return;
      }
  if (value.is_structured())
    for (json& element : value) untag_numbers(element);
}

/// The library's message without its error code and position, and short enough to read.
std::string reason_of(const json::exception& error) {
  constexpr size_t max_length = 200;
  std::string_view reason = error.what();
  const size_t dash = reason.find(" - ");
  reason.remove_prefix(dash != std::string_view::npos ? dash + 3 : reason.find(' ') + 1);
  return std::string(reason.substr(0, max_length)) + (reason.size() > max_length ? "..." : "");
}

/// Receives the parser's events, and builds the tree of all that is not diverted.
class TreeBuilder {
public:
  TreeBuilder(json& root, const JsonDiversions& diversions) : root_(root), diversions_(diversions) {}

  bool null() { return scalar(nullptr); }
  bool boolean(bool value) { return scalar(value); }
  bool number_integer(std::int64_t value) { return scalar(value); }
  bool number_float(double value, const std::string& /*spelling*/) { return scalar(value); }
  bool binary(json::binary_t& /*value*/) { return null(); }
  bool number_unsigned(std::uint64_t value) {
    return diverted_.empty() ? scalar(value) : divert({}, value, static_cast<double>(value));
  }
  bool string(std::string& value) { return diverted_.empty() ? scalar(value) : divert(value, {}, {}); }
  bool start_object(std::size_t /*size*/) { return open(json::value_t::object); }
  bool start_array(std::size_t /*size*/) { return open(json::value_t::array); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }

  bool key(std::string& key) {
    key_ = key;
    return true;
  }

  template <class Exception>
  [[noreturn]] static bool parse_error(std::size_t /*offset*/, const std::string& /*token*/,
                                       const Exception& error) {
    throw error;
  }

private:
  struct Level {
    json* value;
    std::string path;
  };

  json& next_slot() {
    if (open_.empty()) return root_;
    json& parent = *open_.back().value;
    return parent.is_array() ? parent.emplace_back() : parent[std::exchange(key_, {})];
  }

  bool scalar(json value) {
    if (!diverted_.empty())
      return divert({}, {}, value.is_number() ? std::optional(value.get<double>()) : std::nullopt);
    next_slot() = std::move(value);
    return true;
  }

  bool divert(std::optional<std::string_view> string, std::optional<std::uint64_t> natural,
              std::optional<double> number) {
    diversion_->second({diverted_.size(), diverted_.back()++, key_, string, natural, number});
    key_.clear();
    return true;
  }

  bool open(json::value_t kind) {
    if (!diverted_.empty()) {
      ++diverted_.back();
      diverted_.push_back(0);
      return true;
    }
    std::string path = open_.empty() ? "" : member_path(open_.back().path, key_);
    json& value = next_slot() = json(kind);
    diversion_ = diversions_.find(path);
    if (diversion_ != diversions_.end())
      diverted_.push_back(0);
    else
      open_.push_back({&value, std::move(path)});
    return true;
  }

  bool close() {
    if (diverted_.empty())
      open_.pop_back();
    else
      diverted_.pop_back();
    return true;
  }

  json& root_;
  const JsonDiversions& diversions_;
  JsonDiversions::const_iterator diversion_;
  std::vector<Level> open_;
  std::vector<std::size_t> diverted_; // members seen so far, for each open level of a diverted value
  std::string key_;
};

/// Hands the parser's events on to a visitor.
class EventRelay {
public:
  EventRelay(JsonVisitor& visitor, const std::string& name) : visitor_(visitor), name_(name) {}

  bool null() { return scalar(nullptr); }
  bool boolean(bool value) { return scalar(value); }
  bool number_integer(std::int64_t value) { return scalar(value); }
  bool binary(json::binary_t& /*value*/) { return null(); }
  bool string(std::string& value) { return scalar(std::string_view(value)); }
  bool key(std::string& key) { return string(key); }
  bool start_object(std::size_t /*size*/) { return open(); }
  bool start_array(std::size_t /*size*/) { return open(); }
  bool end_object() { return close(true); }
  bool end_array() { return close(false); }

  bool number_unsigned(std::uint64_t value) {
    if (value > INT64_MAX) refuse_integer(std::to_string(value));
    return scalar(static_cast<std::int64_t>(value));
  }

  bool number_float(double value, const std::string& spelling) {
    if (spelling.find_first_not_of("-0123456789") == std::string::npos) refuse_integer(spelling);
    return scalar(value);
  }

  template <class Exception>
  [[noreturn]] static bool parse_error(std::size_t /*offset*/, const std::string& /*token*/,
                                       const Exception& error) {
    throw error;
  }

private:
  [[noreturn]] void refuse_integer(const std::string& spelling) const {
    throw std::runtime_error(name_ + ": the integer " + spelling.substr(0, 100) + " is past 64 bits");
  }

  bool scalar(const JsonScalar& value) {
    visitor_.scalar(value);
    return true;
  }

  bool open() {
    visitor_.open();
    return true;
  }

  bool close(bool is_object) {
    visitor_.close(is_object);
    return true;
  }

  JsonVisitor& visitor_;
  const std::string& name_;
};

class Parser {
public:
  Parser(std::string_view bytes, std::string_view name) : name_(name), text_(decode_text(bytes, name)) {}

  json parse(const JsonDiversions& diversions) {
    const std::string standard = standard_text();
    json value;
    TreeBuilder builder(value, diversions);
    send_events(standard, builder);
    if (standard.find("__float__") != std::string::npos) untag_numbers(value);
    return value;
  }

  void visit(JsonVisitor& visitor) {
    // Only the checks of this pass are wanted, and not its tags.
    standard_text();
    tags_.clear();
    EventRelay relay(visitor, name_);
    send_events(text_, relay);
  }

private:
  void send_events(const std::string& text, auto& receiver) const {
    try {
      json::sax_parse(text, &receiver);
    } catch (const json::parse_error& error) {
      fail(original_offset(error.byte - 1), reason_of(error));
    } catch (const json::exception& error) {
      throw std::runtime_error(name_ + ": " + reason_of(error));
    }
  }

  /// The text with its bare non-finite numbers tagged. Checks the nesting on the way.
  std::string standard_text() {
    const std::string_view text = text_;
    std::string standard;
    size_t copied = 0;
    int depth = 0;
    for (size_t at = 0; at < text.size();) {
      const char c = text[at];
      if (c == '"') {
        at = string_end(text, at);
        continue;
      }
      if (c == ' ' || c == '\n') {
        ++at;
        continue;
      }
      if (c == '\0') fail(at, "unexpected zero byte"); // The library would take it for the end.
      if (c == ']' || c == '}') --depth;
      if ((c == '[' || c == '{') && ++depth > max_nesting)
        fail(at, "nested deeper than the limit of " + std::to_string(max_nesting));

      const auto* found = std::ranges::find_if(non_finite, [&](const auto& entry) {
        return c == entry.first[0] && text.substr(at).starts_with(entry.first);
      });
      if (found == non_finite.end()) {
        ++at;
        continue;
      }
      standard.append(text.substr(copied, at - copied));
      tags_.push_back(standard.size());
      standard.append(tag_open).append(found->first).append(tag_close);
      copied = at += found->first.size();
    }
    return standard.append(text.substr(copied));
  }

  size_t original_offset(size_t offset) const {
    const size_t tags_before = std::ranges::lower_bound(tags_, offset) - tags_.begin();
    return offset - tags_before * (tag_open.size() + tag_close.size());
  }

  [[noreturn]] void fail(size_t offset, const std::string& reason) const {
    const std::string_view before = std::string_view(text_).substr(0, offset);
    const size_t line = 1 + std::count(before.begin(), before.end(), '\n');
    const size_t column = before.size() - before.rfind('\n');
    throw std::runtime_error(name_ + ":" + std::to_string(line) + ":" + std::to_string(column) + ": " +
                             reason);
  }

  std::string name_;
  std::string text_;
  std::vector<size_t> tags_; // where each begins in the standard text
};

} // namespace

std::string member_path(const std::string& parent, const std::string& key) {
  constexpr std::size_t max_length = 200;
  return ((parent.empty() ? "" : parent + ".") + key.substr(0, max_length)).substr(0, max_length);
}

json parse_json(std::string_view text, std::string_view name, const JsonDiversions& diversions) {
  return Parser(text, name).parse(diversions);
}

void visit_json(std::string_view text, std::string_view name, JsonVisitor& visitor) {
  Parser(text, name).visit(visitor);
}

} // namespace fh::io
