#include "runtime/text/field.h"

#include "runtime/support/json.h"
#include "runtime/text/jinja/json_value.h"
#include "runtime/text/jinja/printing.h"

#include <cmath>
#include <sstream>

namespace fh::language {

Field Field::root(jinja::Value object, const std::string& name) {
  Field root(std::move(object), "");
  if (!root.is_object()) throw Error(name + " must be a JSON object");
  return root;
}

Field Field::parse(std::string_view text, const std::string& name) {
  return root(jinja::value_from_json(text, name), name);
}

std::string Field::json() const {
  jinja::Budget budget(8 * jinja::max_value_size);
  return jinja::to_json(value_, {}, budget).str();
}

void Field::fail(const std::string& problem, std::string code) const {
  throw FieldError(path_, problem, std::move(code));
}

void Field::require(bool holds, const std::string& kind) const {
  if (holds) return;
  if (is_null()) fail("is missing; it must be " + kind, "missing_required_parameter");
  fail("must be " + kind);
}

Field Field::operator[](std::string_view key) const {
  require(is_object() || is_null(), "an object");
  const jinja::Value* found = is_null() ? nullptr : value_.dictionary().find(MarkedText::plain(key));
  return {found != nullptr ? *found : jinja::Value(), io::member_path(path_, std::string(key))};
}

std::vector<Field> Field::elements() const {
  std::vector<Field> fields;
  if (is_null()) return fields;
  require(is_array(), "an array");
  for (const jinja::Value& element : value_.get<jinja::Sequence>()->elements)
    fields.push_back({element, path_ + "[" + std::to_string(fields.size()) + "]"});
  return fields;
}

std::vector<std::pair<std::string, Field>> Field::members() const {
  std::vector<std::pair<std::string, Field>> fields;
  if (is_null()) return fields;
  require(is_object(), "an object");
  for (const auto& [key, member] : value_.dictionary().entries())
    fields.emplace_back(key.text().str(), Field(member, io::member_path(path_, key.text().str())));
  return fields;
}

const std::string& Field::string() const {
  require(is_string(), "a string");
  return value_.text().str();
}

bool Field::boolean_or(bool fallback) const {
  if (is_null()) return fallback;
  require(value_.is<bool>(), "true or false");
  return value_.truthy();
}

int64_t Field::integer(int64_t min, int64_t max) const {
  // Some languages write every number with a fraction.
  const auto* real = value_.get<double>();
  const bool is_whole = real != nullptr && std::abs(*real) < 0x1p53 && *real == std::trunc(*real);
  const bool is_integer = value_.is<jinja::Integer>();
  const auto from_real = static_cast<int64_t>(is_whole ? *real : 0);
  const int64_t number = is_integer ? value_.integer() : from_real;
  std::string kind = "a whole number";
  if (min != INT64_MIN)
    kind += " from " + std::to_string(min) + (max != INT64_MAX ? " to " + std::to_string(max) : " on");
  require((is_integer || is_whole) && number >= min && number <= max, kind);
  return number;
}

double Field::number_or(double fallback, double min, double max) const {
  if (is_null()) return fallback;
  std::ostringstream kind;
  kind << "a number from " << min << " to " << max;
  require(value_.is_number() && !value_.is<bool>() && value_.number() >= min && value_.number() <= max,
          kind.str());
  return value_.number();
}

} // namespace fh::language
