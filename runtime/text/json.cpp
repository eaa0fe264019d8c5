#include "runtime/text/json.h"

#include "runtime/support/json.h"
#include "runtime/support/text_file.h"
#include "runtime/text/error.h"

#include <nlohmann/json.hpp>

#include <utility>

namespace fh::language {
namespace {

using Tree = nlohmann::json;

/// Is cut short, since each member has a copy of its parent's.
std::string member_path(const std::string& parent, const std::string& key) {
  constexpr std::size_t max_length = 200;
  return ((parent.empty() ? "" : parent + ".") + key.substr(0, max_length)).substr(0, max_length);
}

/// Receives the parser's events, and builds the tree of all that is not diverted.
class TreeBuilder {
public:
  TreeBuilder(Tree& root, std::string_view name, const JsonDiversions& diversions)
      : root_(root), name_(name), diversions_(diversions) {}

  bool null() { return scalar(nullptr); }
  bool boolean(bool value) { return scalar(value); }
  bool number_integer(std::int64_t value) { return scalar(value); }
  bool number_float(double value, const std::string& /*spelling*/) { return scalar(value); }
  bool binary(Tree::binary_t& /*value*/) { return null(); }
  bool number_unsigned(std::uint64_t value) { return diverted_.empty() ? scalar(value) : divert({}, value); }
  bool string(std::string& value) { return diverted_.empty() ? scalar(value) : divert(value, {}); }
  bool start_object(std::size_t /*size*/) { return open(Tree::value_t::object); }
  bool start_array(std::size_t /*size*/) { return open(Tree::value_t::array); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }

  bool key(std::string& key) {
    key_ = key;
    return true;
  }

  [[noreturn]] bool parse_error(std::size_t /*offset*/, const std::string& /*token*/,
                                const std::exception& error) {
    std::string_view reason = error.what();
    reason.remove_prefix(reason.find("] ") + 2); // the library's name for the error
    throw Error(std::string(name_) +
                " is not valid JSON: " + std::string(reason.substr(0, reason.find("; last read"))));
  }

private:
  struct Level {
    Tree* value;
    std::string path;
  };

  Tree& next_slot() {
    if (open_.empty()) return root_;
    Tree& parent = *open_.back().value;
    return parent.is_array() ? parent.emplace_back() : parent[std::exchange(key_, {})];
  }

  bool scalar(Tree value) {
    if (!diverted_.empty()) return divert({}, {});
    next_slot() = std::move(value);
    return true;
  }

  bool divert(std::optional<std::string_view> string, std::optional<std::uint64_t> natural) {
    diversion_->second({diverted_.size(), diverted_.back()++, key_, string, natural});
    key_.clear();
    return true;
  }

  bool open(Tree::value_t kind) {
    if (open_.size() + diverted_.size() >= io::max_nesting)
      throw Error(std::string(name_) + " nests deeper than " + std::to_string(io::max_nesting) + " levels");
    if (!diverted_.empty()) {
      ++diverted_.back();
      diverted_.push_back(0);
      return true;
    }
    std::string path = open_.empty() ? "" : member_path(open_.back().path, key_);
    Tree& value = next_slot() = Tree(kind);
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

  Tree& root_;
  std::string_view name_;
  const JsonDiversions& diversions_;
  JsonDiversions::const_iterator diversion_;
  std::vector<Level> open_;
  std::vector<std::size_t> diverted_; // members seen so far, for each open level of a diverted value
  std::string key_;
};

} // namespace

Json::Json() : value_(std::make_shared<Tree>()) {}

Json::Json(std::shared_ptr<const Tree> value, std::string name, std::string path)
    : value_(std::move(value)), name_(std::move(name)), path_(std::move(path)) {}

Json Json::document(std::string_view name, const std::function<Tree()>& parse) {
  try {
    Json root(std::make_shared<Tree>(parse()), std::string(name), "");
    root.require(root.is_object(), "an object");
    return root;
  } catch (const std::runtime_error& error) {
    throw Error(error.what());
  }
}

Json Json::parse(std::string_view contents, std::string_view name) {
  return document(name, [&] { return io::parse_json(contents, name); });
}

Json Json::parse(std::string_view contents, std::string_view name, const JsonDiversions& diversions) {
  return document(name, [&] {
    // Most files need no conversion, and so no copy.
    const std::string converted = contents.starts_with('{') ? "" : io::decode_text(contents, name);
    const std::string_view text = converted.empty() ? contents : converted;
    Tree root;
    TreeBuilder builder(root, name, diversions);
    Tree::sax_parse(text.begin(), text.end(), &builder);
    return root;
  });
}

bool Json::is_null() const { return value_->is_null(); }
bool Json::is_string() const { return value_->is_string(); }
bool Json::is_zero() const { return value_->is_number() && *value_ == 0; }
bool Json::is_array() const { return value_->is_array(); }
bool Json::is_object() const { return value_->is_object(); }

Json Json::child(const Tree& value, std::string path) const {
  return {{value_, &value}, name_, std::move(path)};
}

Json Json::operator[](const std::string& key) const {
  static const Tree absent;
  require(is_object() || is_null(), "an object");
  const auto member = value_->find(key);
  return child(member == value_->end() ? absent : *member, member_path(path_, key));
}

std::vector<Json> Json::elements() const {
  require(is_array() || is_null(), "an array");
  std::vector<Json> result;
  for (const Tree& element : *value_)
    result.push_back(child(element, path_ + "[" + std::to_string(result.size()) + "]"));
  return result;
}

std::map<std::string, Json> Json::members() const {
  require(is_object() || is_null(), "an object");
  std::map<std::string, Json> result;
  for (const auto& item : value_->items())
    result.emplace(item.key(), child(item.value(), member_path(path_, item.key())));
  return result;
}

const std::string& Json::string() const {
  require(is_string(), "a string");
  return value_->get_ref<const std::string&>();
}

std::string Json::string_or(std::string_view fallback) const {
  return is_null() ? std::string(fallback) : string();
}

bool Json::boolean_or(bool fallback) const {
  require(value_->is_boolean() || is_null(), "true or false");
  return is_null() ? fallback : value_->get<bool>();
}

std::int64_t Json::integer() const {
  require(value_->is_number_integer() &&
              (!value_->is_number_unsigned() || value_->get<std::uint64_t>() <= INT64_MAX),
          "an integer");
  return value_->get<std::int64_t>();
}

void Json::fail(const std::string& problem) const {
  throw Error(name_ + ": " + (path_.empty() ? "the document" : path_) + " " + problem);
}

void Json::require(bool holds, const std::string& kind) const {
  if (holds) return;
  if (is_null()) fail("is missing; it must be " + kind);
  const std::string found = value_->is_structured() ? std::string("an ") + value_->type_name()
                                                    : value_->dump(-1, ' ', true).substr(0, 60);
  fail("must be " + kind + ", not " + found);
}

} // namespace fh::language
