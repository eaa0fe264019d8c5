#include "runtime/data/options.h"

#include "runtime/core/settings.h"
#include "runtime/data/csv_numbers.h"
#include "runtime/data/fitted.h"
#include "runtime/session/tables.h"
#include "runtime/settings/command_settings.h"
#include "runtime/support/nearest.h"

#include <algorithm>

namespace fh::training {
namespace {

constexpr std::string_view asked = "asked:";
/// Among a checkpoint's settings, this lists the keys in which its run differed from the program.
constexpr const char* changes_key = "fitted.changes";

constexpr std::array<std::string_view, 3> schedule_keys{"train.final_rate", "train.rate", "train.warmup"};

/// Lists the keys that need no new build. The batch's bound and the seed of dropout are compiled in, and so
/// are the precision, the entries that accumulate and the choice of the reader of data.
std::vector<std::string> adjustable_keys() {
  std::vector<std::string> keys(io::run_keys.begin(), io::run_keys.end());
  for (const char* compiled :
       {"data.kind", "train.accumulate", "train.batch", "train.precision", "train.seed"})
    std::erase(keys, compiled);
  keys.insert(keys.end(), schedule_keys.begin(), schedule_keys.end());
  return keys;
}

io::Settings settings_under(const io::Settings& settings, const std::string& key) {
  io::Settings found;
  for (auto at = settings.lower_bound(key); at != settings.end() && at->first.starts_with(key); ++at)
    if (io::lies_under(at->first, key)) found.emplace(at->first, io::canonical_number(at->second));
  return found;
}

void copy_setting(const io::Settings& from, const std::string& key, io::Settings& to) {
  std::erase_if(to, [&](const auto& setting) { return io::lies_under(setting.first, key); });
  for (const auto& [name, value] : from)
    if (io::lies_under(name, key)) to[name] = value;
}

} // namespace

void refuse_setting(const std::string& key, const std::string& problem) {
  throw std::runtime_error("the setting " + key + " " + problem);
}

Options::Options(std::span<const fh_setting> built, bool trains)
    : known_keys_(io::data_layout_keys.begin(), io::data_layout_keys.end()) {
  known_keys_.insert(known_keys_.end(), io::run_keys.begin(), io::run_keys.end());
  for (const fh_setting& option : built) {
    const std::string name = option.name;
    if (name.starts_with(asked))
      known_keys_.push_back(name.substr(asked.size()));
    else if (option.value != nullptr)
      values_[name] = option.value;
  }
  std::ranges::sort(known_keys_);
  known_keys_.erase(std::unique(known_keys_.begin(), known_keys_.end()), known_keys_.end());
  built_ = values_;

  for (const auto& [key, value] : values_)
    if ((trains || !key.starts_with("train.")) && !io::lies_under_any(key, known_keys_))
      refuse_setting(key, "is read by neither the model nor its commands" + io::suggest(key, known_keys_));
}

Options::Options(const fh_model& model)
    : Options(host::table(model.options, model.option_count),
              host::find_named(host::entries_of(model), "train") != nullptr) {}

/// Version 1 split each series by itself and examples in their order, and knew no calendar. Where gaps are
/// ignored, the calendar only names the times of a forecast, so that is left to it.
void Options::keep_rules_of_version_1() {
  values_["data.split_by"] = "order";
  if (text("data.gaps") != "ignore") values_["data.spacing"] = "even";
  implied_ = {"data.spacing", "data.split_by"};
}

void Options::adopt_changes(const io::Settings& recorded) {
  if (const auto version = recorded.find(FH_VERSION_KEY); version != recorded.end() && version->second == "1")
    keep_rules_of_version_1();
  if (!recorded.contains(changes_key)) return;
  const std::vector<std::string> adjustable = adjustable_keys();
  for (const std::string& key : lines_of(recorded.at(changes_key)))
    if (std::ranges::count(adjustable, key) > 0) copy_setting(recorded, key, values_);
}

void Options::adopt_split(const io::Settings& recorded) {
  if (std::ranges::none_of(recorded,
                           [](const auto& setting) { return io::is_command_setting(setting.first); }))
    return;
  for (const char* key : {"data.split", "data.split_by"})
    if (!implied_.contains(key)) copy_setting(recorded, key, values_);
}

void Options::assign(const std::string& assignment, std::string_view table) {
  io::Settings given = io::parse_assignment(assignment);
  if (given.empty()) given[assignment.substr(0, assignment.find_first_of(" ="))]; // an empty list
  std::vector<std::string> adjustable = adjustable_keys();
  std::erase_if(adjustable, [&](const std::string& key) { return !key.starts_with(table); });
  for (const auto& setting : given) {
    const std::string& key = setting.first;
    const auto root =
        std::ranges::find_if(adjustable, [&](const std::string& name) { return io::lies_under(key, name); });
    if (root == adjustable.end() && io::lies_under_any(key, known_keys_) && key.starts_with(table))
      refuse_setting(key, "is compiled into the program; give it to `fhc build`");
    if (root == adjustable.end())
      refuse_setting(key, "is not one that this command can change" + io::suggest(key, adjustable));
    assigned_.insert(*root);
    implied_.erase(*root);
  }
  values_ = io::parse_assignment(assignment, std::move(values_));
}

bool Options::differs_from_build(const std::string& key) const {
  return settings_under(values_, key) != settings_under(built_, key);
}

void Options::record_changes(io::Settings& recorded) const {
  for (const std::string& key : adjustable_keys()) {
    if (!differs_from_build(key)) continue;
    copy_setting(values_, key, recorded);
    recorded[changes_key] += key + "\n";
  }
}

// The data's fingerprint covers the keys that say how its cells are spelled.
bool Options::may_differ_on_resume(const std::string& key) const {
  constexpr std::array<std::string_view, 4> free_keys{"data.dates", "data.decimal", "train.patience",
                                                      "train.save_every"};
  const bool is_of_schedule = io::lies_under_any(key, schedule_keys) || key == "train.steps";
  return io::lies_under_any(key, free_keys) || implied_.contains(key) || (is_of_schedule && is_assigned(key));
}

std::optional<std::string> Options::text(const std::string& key) const {
  if (const auto found = values_.find(key); found != values_.end()) return found->second;
  if (values_.contains(key + ".0")) refuse_setting(key, "must be one value, not a list");
  return std::nullopt;
}

std::optional<int64_t> Options::integer(const std::string& key, int64_t min, int64_t max) const {
  const std::optional<std::string> digits = text(key);
  if (!digits) return std::nullopt;
  const std::optional<int64_t> value = io::parse_whole_number(*digits);
  if (!value || *value < min || *value > max)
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

Kind kind_of(const Options& options, std::span<const std::string> inputs) {
  if (options.text("data.kind"))
    return options.choice<Kind>("data.kind", {"series", "table", "text", "tensors", "images"});
  const auto has = [&](const char* key) { return !options.list(key).empty(); };
  if (has("data.targets") && (has("data.history") || has("data.horizon"))) return Kind::series;
  if (has("data.targets") || has("data.label")) return Kind::table;
  if (has("data.classes")) return Kind::images;
  return inputs.size() == 1 && inputs[0] == "tokens" ? Kind::text : Kind::tensors;
}

std::optional<ScalingMode> scaling_mode_of(const Options& options) {
  if (!options.text("data.scaling")) return std::nullopt;
  return options.choice<ScalingMode>("data.scaling", {scaling_mode_names.begin(), scaling_mode_names.end()});
}

} // namespace fh::training
