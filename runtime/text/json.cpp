#include "runtime/text/json.h"

#include "runtime/text/error.h"

#include <nlohmann/json.hpp>

#include <utility>

namespace fh::language {
namespace {

using Tree = nlohmann::json;

} // namespace

Json::Json() : value_(std::make_shared<Tree>()) {}

Json::Json(std::shared_ptr<const Tree> value, std::string name, std::string path)
    : value_(std::move(value)), name_(std::move(name)), path_(std::move(path)) {}

Json Json::parse_any(std::string_view contents, std::string_view name, const JsonDiversions& diversions) {
  try {
    return {std::make_shared<Tree>(io::parse_json(contents, name, diversions)), std::string(name), ""};
  } catch (const std::runtime_error& error) {
    throw Error(error.what());
  }
}

Json Json::parse(std::string_view contents, std::string_view name, const JsonDiversions& diversions) {
  Json root = parse_any(contents, name, diversions);
  root.require(root.is_object(), "an object");
  return root;
}

Json Json::parse_array(std::string_view contents, std::string_view name) {
  Json root = parse_any(contents, name, {});
  root.require(root.is_array(), "an array");
  return root;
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
  return child(member == value_->end() ? absent : *member, io::member_path(path_, key));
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
    result.emplace(item.key(), child(item.value(), io::member_path(path_, item.key())));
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

double Json::number() const {
  require(value_->is_number(), "a number");
  return value_->get<double>();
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
