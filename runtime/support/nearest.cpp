#include "runtime/support/nearest.h"

#include <algorithm>
#include <cctype>
#include <numeric>
#include <tuple>

namespace fh::io {
namespace {

/// The Levenshtein distance, ignoring case. Only the ends of very long names are compared, to bound the time.
size_t edit_distance(std::string_view a, std::string_view b) {
  constexpr size_t max_length = 256;
  a.remove_prefix(a.size() - std::min(a.size(), max_length));
  b.remove_prefix(b.size() - std::min(b.size(), max_length));
  const auto fold = [](char c) { return std::tolower(static_cast<unsigned char>(c)); };

  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replaced = diagonal + (fold(c) == fold(b[j - 1]) ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

/// Whether `longer` is `shorter` with a prefix, as "model.norm.weight" is for "norm.weight". That is the
/// commonest way for two checkpoints' names to differ.
bool adds_scope(std::string_view longer, std::string_view shorter) {
  return longer.size() > shorter.size() && longer.ends_with(shorter) &&
         longer[longer.size() - shorter.size() - 1] == '.';
}

std::string without_digits(std::string_view name) {
  std::string rest(name);
  std::erase_if(rest, [](unsigned char c) { return std::isdigit(c) != 0; });
  return rest;
}

bool is_misspelt(std::string_view given, std::string_view wanted) {
  constexpr size_t long_word = 8;
  const size_t distance = edit_distance(given, wanted);
  // Two letters that changed places count as two edits.
  return distance <= 1 ||
         (distance == 2 && (wanted.size() >= long_word || std::ranges::is_permutation(given, wanted)));
}

} // namespace

bool is_near_miss(std::string_view given, std::string_view wanted) {
  // transformers saves private copies of some settings, such as `_sliding_window_pattern`.
  if (given.starts_with('_') || without_digits(given) == without_digits(wanted)) return false;
  const size_t given_dot = given.find('.');
  const size_t wanted_dot = wanted.find('.');
  if (wanted_dot == std::string_view::npos) return is_misspelt(given, wanted);
  const std::string_view table = wanted.substr(0, wanted_dot);
  const std::string_view member = wanted.substr(wanted_dot + 1);
  if (given == member) return true;
  if (given_dot == std::string_view::npos) return is_misspelt(given, wanted);
  const std::string_view given_table = given.substr(0, given_dot);
  const std::string_view given_member = given.substr(given_dot + 1);
  if (given_table == table) return is_near_miss(given_member, member);
  return given_member == member && (is_misspelt(given_table, table) || given_table.starts_with(table));
}

std::vector<std::string> nearest_names(std::string_view name, std::span<const std::string> candidates,
                                       size_t count) {
  std::vector<std::tuple<bool, size_t, std::string_view>> ranked;
  ranked.reserve(candidates.size());
  for (const std::string& candidate : candidates) {
    const bool same_but_for_scope = adds_scope(candidate, name) || adds_scope(name, candidate);
    ranked.emplace_back(!same_but_for_scope, edit_distance(name, candidate), candidate);
  }
  std::ranges::sort(ranked);

  std::vector<std::string> nearest(std::min(count, ranked.size()));
  for (size_t i = 0; i < nearest.size(); ++i) nearest[i] = std::get<std::string_view>(ranked[i]);
  return nearest;
}

std::string suggest(std::string_view name, std::span<const std::string> candidates) {
  const std::vector<std::string> nearest = nearest_names(name, candidates);
  if (nearest.empty()) return "";
  std::string text = nearest.size() == 1 ? "; the nearest name is " : "; the nearest names are ";
  for (size_t i = 0; i < nearest.size(); ++i) {
    if (i > 0) text += i + 1 == nearest.size() ? " and " : ", ";
    text += "'" + nearest[i] + "'";
  }
  return text;
}

} // namespace fh::io
