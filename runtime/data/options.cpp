#include "runtime/data/options.h"

#include "runtime/data/csv_values.h"
#include "runtime/session/tables.h"
#include "runtime/settings/command_settings.h"
#include "runtime/support/nearest.h"

#include <algorithm>
#include <charconv>

namespace fh::training {
namespace {

constexpr std::string_view asked = "asked:";

std::vector<std::string> keys_of_the_commands() {
  std::vector<std::string> keys(io::data_layout_keys.begin(), io::data_layout_keys.end());
  keys.insert(keys.end(), io::run_keys.begin(), io::run_keys.end());
  return keys;
}

} // namespace

void refuse_setting(const std::string& key, const std::string& problem) {
  throw std::runtime_error("the setting " + key + " " + problem + "; correct it and build the program again");
}

Options::Options(const fh_model& model) {
  std::vector<std::string> known = keys_of_the_commands();
  for (const fh_setting& option : host::table(model.options, model.option_count)) {
    const std::string name = option.name;
    if (name.starts_with(asked))
      known.push_back(name.substr(asked.size()));
    else if (option.value != nullptr)
      values_[name] = option.value;
  }
  std::ranges::sort(known);
  known.erase(std::unique(known.begin(), known.end()), known.end());

  for (const auto& [key, value] : values_)
    if (!io::lies_under_any(key, known))
      refuse_setting(key, "is read by neither the model nor this command" + io::suggest(key, known));
}

std::optional<std::string> Options::text(const std::string& key) const {
  if (const auto found = values_.find(key); found != values_.end()) return found->second;
  if (values_.contains(key + ".0")) refuse_setting(key, "must be one value, not a list");
  return std::nullopt;
}

std::optional<int64_t> Options::integer(const std::string& key, int64_t min, int64_t max) const {
  const std::optional<std::string> digits = text(key);
  if (!digits) return std::nullopt;
  int64_t value = 0;
  const auto [end, error] = std::from_chars(digits->data(), digits->data() + digits->size(), value);
  if (error != std::errc() || end != digits->data() + digits->size() || value < min || value > max)
    refuse_setting(key, "must be a whole number from " + std::to_string(min) +
                            (max == INT64_MAX ? " up" : " to " + std::to_string(max)) + ", not " +
                            io::excerpt(*digits));
  return value;
}

std::vector<std::string> Options::list(const std::string& key) const {
  if (values_.contains(key)) return {values_.at(key)};
  std::vector<std::string> elements;
  while (std::optional<std::string> element = text(key + "." + std::to_string(elements.size())))
    elements.push_back(std::move(*element));
  return elements;
}

std::vector<double> Options::numbers(const std::string& key) const {
  std::vector<double> values;
  for (const std::string& element : list(key)) {
    const std::optional<double> value = io::parse_number(element);
    if (!value) refuse_setting(key, "must be a list of numbers, but holds " + io::excerpt(element));
    values.push_back(*value);
  }
  return values;
}

size_t Options::place_among(const std::string& key, const std::vector<std::string>& names) const {
  const std::string value = text(key).value_or(names.front());
  const auto found = std::ranges::find(names, value);
  if (found != names.end()) return found - names.begin();
  std::string listed;
  for (const std::string& name : names) listed += (listed.empty() ? "\"" : " or \"") + name + '"';
  refuse_setting(key, "must be " + listed + ", not " + io::excerpt(value));
}

} // namespace fh::training
