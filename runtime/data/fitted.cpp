#include "runtime/data/fitted.h"

#include "runtime/data/csv_numbers.h"
#include "runtime/settings/command_settings.h"
#include "runtime/support/reals.h"

#include <algorithm>
#include <cstring>

namespace fh::training {
namespace {

constexpr std::array<std::pair<const char*, std::string Fitted::*>, 4> fitted_texts{
    {{"fitted.data", &Fitted::fingerprint},
     {"fitted.calendar", &Fitted::calendar},
     {"fitted.seen_from", &Fitted::seen_from},
     {"fitted.seen_until", &Fitted::seen_until}}};
constexpr const char* baseline_key = "fitted.baseline";

} // namespace

Fitted::Fitted(const io::Settings& recorded, const std::optional<std::string>& examples) {
  for (const auto& [key, member] : fitted_texts)
    if (recorded.contains(key)) this->*member = recorded.at(key);
  for (const auto& [key, value] : recorded)
    if (key.starts_with(io::labels_prefix)) labels[key.substr(io::labels_prefix.size())] = lines_of(value);
  if (recorded.contains(baseline_key))
    for (const std::string& line : lines_of(recorded.at(baseline_key)))
      baseline.push_back(io::parse_number(line).value_or(0));
  if (!examples || examples->size() < sizeof(uint64_t)) return;
  seen_examples.resize(examples->size() / sizeof(uint64_t));
  std::memcpy(seen_examples.data(), examples->data(), seen_examples.size() * sizeof(uint64_t));
}

void Fitted::record(io::Settings& recorded) const {
  std::erase_if(recorded, [](const auto& setting) { return setting.first.starts_with(io::labels_prefix); });
  for (const auto& [key, member] : fitted_texts)
    if (!(this->*member).empty()) recorded[key] = this->*member;
  for (const auto& [column, learnt] : labels)
    recorded[std::string(io::labels_prefix) + column] = joined_lines(learnt);
  for (const double value : baseline) recorded[baseline_key] += io::real_text(value) + "\n";
}

std::string Fitted::examples_as_file() const {
  return std::string(io::as_text(std::as_bytes(std::span(seen_examples))));
}

void Fitted::add_seen(std::vector<uint64_t> examples) {
  examples.insert(examples.end(), seen_examples.begin(), seen_examples.end());
  std::ranges::sort(examples);
  examples.erase(std::unique(examples.begin(), examples.end()), examples.end());
  seen_examples = std::move(examples);
}

bool Fitted::has_seen(uint64_t example) const {
  if (seen_examples.empty())
    throw std::runtime_error(
        "these weights cannot tell which rows of this file they were trained on; for --test, give "
        "the checkpoint that `train` wrote as --weights, and the columns that it was given");
  return std::ranges::binary_search(seen_examples, example);
}

std::string joined_lines(std::span<const std::string> lines) {
  std::string text;
  for (const std::string& line : lines) text.append(line).append("\n");
  return text;
}

std::vector<std::string> lines_of(std::string_view text) {
  std::vector<std::string> lines;
  for (size_t end = text.find('\n'); end != std::string_view::npos; end = text.find('\n')) {
    lines.emplace_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  return lines;
}

} // namespace fh::training
