#include "runtime/text/schema/matcher.h"

#include "runtime/text/overloaded.h"
#include "runtime/text/unicode.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <functional>
#include <span>
#include <utility>

namespace fh::language::schema {
namespace {

/// This leaves room for indentation, and ends the run of a model that would write white space for ever.
constexpr int max_spaces = 64;

/// Only these may be escaped. A model that is denied its word would otherwise spell "small" as "sma\u006cl".
constexpr std::array<CharacterRange, 4> escapable = {{{0, 0x1F}, {'"', '"'}, {'\\', '\\'}, {0x7F, 0xFFFF}}};
/// Element n has the characters that take n bytes in UTF-8, and element 0 those of ASCII.
constexpr std::array<CharacterRange, 5> in_utf8 = {
    {{' ', 0x7F}, {}, {0x80, 0x7FF}, {0x800, 0xFFFF}, {0x10000, 0x10FFFF}}};

bool can_start_with(const Alternative& alternative, char byte) {
  return std::visit(Overloaded{[&](const Word& word) { return byte == word.spelling[0]; },
                               [&](const NumberSet&) { return byte == '-' || (byte >= '0' && byte <= '9'); },
                               [&](const StringSet&) { return byte == '"'; },
                               [&](const ArraySet&) { return byte == '['; },
                               [&](const ObjectSet&) { return byte == '{'; }},
                    alternative);
}

} // namespace

Matcher::Matcher(const Grammar& grammar) : grammar_(&grammar), candidates_{{0, nullptr}} {}

/// Keeps the candidates for which `fits(alternative, candidate)` holds, and tells whether any is left. `fits`
/// may change the candidate.
template <typename Set>
bool Matcher::keep_if(const auto& fits) {
  std::size_t kept = 0;
  for (Candidate& candidate : candidates_)
    if (fits(std::get<Set>(*candidate.alternative), candidate)) candidates_[kept++] = candidate;
  candidates_.resize(kept);
  return kept > 0;
}

bool Matcher::is_object() const { return std::holds_alternative<ObjectSet>(*candidates_[0].alternative); }

bool Matcher::accept(std::string_view bytes) {
  return std::ranges::all_of(bytes, [&](char byte) { return accept(byte); });
}

bool Matcher::accept(char byte) {
  switch (phase_) {
  case Phase::string: return accept_in_string(byte);
  case Phase::number: return accept_in_number(byte);
  case Phase::word: return accept_in_word(byte);
  case Phase::closed: return false;
  default: return accept_between_values(byte);
  }
}

bool Matcher::is_complete() const {
  if (phase_ != Phase::number) return is_closed();
  Matcher ended = *this;
  return ended.close_number() && ended.is_closed();
}

bool Matcher::accept_between_values(char byte) {
  if (byte == ' ' || byte == '\n' || byte == '\t') return ++spaces_ <= max_spaces;
  spaces_ = 0;
  if (phase_ == Phase::before_colon) {
    phase_ = Phase::before_value;
    return byte == ':';
  }
  if (phase_ == Phase::after_value) return byte == ',' ? expect_member() : close_container(byte);
  if (phase_ != Phase::opened) return open_value(byte);
  return byte == ']' || byte == '}' ? close_container(byte) : expect_member() && open_value(byte);
}

bool Matcher::open_value(char byte) {
  std::vector<RuleId> rules(candidates_.size());
  std::ranges::transform(candidates_, rules.begin(), &Candidate::awaited);
  std::ranges::sort(rules);
  rules.erase(std::unique(rules.begin(), rules.end()), rules.end());
  std::vector<Candidate> fitting;
  for (const RuleId rule : rules)
    for (const Alternative& alternative : (*grammar_)[rule])
      if (can_start_with(alternative, byte)) fitting.push_back({rule, &alternative});
  if (fitting.empty() || depth_ == max_levels) return false;

  Matcher level(*grammar_);
  level.candidates_ = std::move(fitting);
  level.depth_ = depth_ + 1;
  if (phase_ == Phase::before_key) level.key_.emplace();
  level.below_ = std::make_shared<const Matcher>(std::move(*this));
  *this = std::move(level);
  if (byte == '"' || byte == '[' || byte == '{') {
    phase_ = byte == '"' ? Phase::string : Phase::opened;
    return true;
  }
  phase_ = std::holds_alternative<Word>(*candidates_[0].alternative) ? Phase::word : Phase::number;
  return accept(byte);
}

/// Pops the level of a value that has ended. The level below keeps the candidates that awaited a rule which
/// the value fits. The search is binary, since a level's candidates are sorted by rule.
bool Matcher::close_value() {
  Matcher ended = std::move(*this);
  *this = *ended.below_;
  std::erase_if(candidates_, [&](const Candidate& candidate) {
    return !std::ranges::binary_search(ended.candidates_, candidate.awaited, {}, &Candidate::rule);
  });
  if (ended.key_) return take_key(std::move(*ended.key_));
  ++length_;
  phase_ = depth_ == 0 ? Phase::closed : Phase::after_value;
  return true;
}

bool Matcher::expect_member() {
  phase_ = is_object() ? Phase::before_key : Phase::before_value;
  if (!is_object())
    return keep_if<ArraySet>([&](const ArraySet& array, Candidate& candidate) {
      candidate.awaited = array.element(length_);
      return length_ < array.lengths.most;
    });
  // Each key that may come next gets a candidate of its own.
  for (const Candidate& before : std::exchange(candidates_, {})) {
    const auto& object = std::get<ObjectSet>(*before.alternative);
    const auto offer = [&](std::uint32_t place, RuleId key, RuleId value) {
      if (!(*grammar_)[value].empty()) candidates_.push_back({before.rule, before.alternative, place, key});
    };
    bool may_skip = true;
    for (std::uint32_t i = before.place; may_skip && i < object.properties.size(); ++i) {
      offer(i + 1, object.properties[i].key, object.properties[i].value);
      may_skip = !object.properties[i].is_required;
    }
    if (may_skip) offer(object.properties.size() + 1, object.other_key, object.other_value);
  }
  return !candidates_.empty();
}

bool Matcher::take_key(std::string key) {
  phase_ = Phase::before_colon;
  bool is_other = false;
  const bool fits = keep_if<ObjectSet>([&](const ObjectSet& object, Candidate& candidate) {
    if (candidate.place <= object.properties.size()) {
      candidate.awaited = object.properties[candidate.place - 1].value;
      return true;
    }
    candidate.awaited = object.other_value;
    if (object.names.contains(key) || std::ranges::find(other_keys_, key) != other_keys_.end()) return false;
    is_other = true;
    return true;
  });
  if (is_other) other_keys_.push_back(std::move(key));
  return fits;
}

bool Matcher::close_container(char byte) {
  const auto has_required = [](const ObjectSet& object, const Candidate& candidate) {
    const auto next =
        object.properties.begin() + std::min<std::size_t>(candidate.place, object.properties.size());
    return std::none_of(next, object.properties.end(), std::mem_fn(&ObjectSet::Property::is_required));
  };
  const auto is_long_enough = [&](const ArraySet& array, const Candidate&) {
    return length_ >= array.lengths.least;
  };
  if (is_object()) return byte == '}' && keep_if<ObjectSet>(has_required) && close_value();
  return byte == ']' && keep_if<ArraySet>(is_long_enough) && close_value();
}

/// The first byte has settled which word it is.
bool Matcher::accept_in_word(char byte) {
  const std::string_view spelling = std::get<Word>(*candidates_[0].alternative).spelling;
  if (byte != spelling[length_]) return false;
  ++length_;
  return length_ < std::ssize(spelling) || close_value();
}

bool Matcher::accept_in_number(char byte) {
  if (!number_.push(byte)) return close_number() && accept(byte);
  return keep_if<NumberSet>(
      [&](const NumberSet& numbers, const Candidate&) { return numbers.can_reach(number_); });
}

bool Matcher::close_number() {
  return keep_if<NumberSet>(
             [&](const NumberSet& numbers, const Candidate&) { return numbers.contains(number_); }) &&
         close_value();
}

bool Matcher::accept_in_string(unsigned char byte) {
  if (partial_.follows_backslash) return accept_escape(static_cast<char>(byte));
  if (partial_.missing_bits > 0) return continue_character(byte);
  if (byte == '"')
    return keep_if<StringSet>([&](const StringSet& strings, const Candidate& candidate) {
             return strings.ends_at(candidate.place, length_);
           }) &&
           close_value();

  // In UTF-8 the first byte's leading ones count the bytes of the character.
  const int bytes = std::countl_one(byte);
  if (bytes == 1 || bytes > 4) return false;
  if (byte == '\\')
    partial_ = {.follows_backslash = true, .is_escape = true, .missing_bits = 16};
  else
    partial_ = {.leading_ones = bytes,
                .missing_bits = 6 * std::max(bytes - 1, 0),
                .code = static_cast<char32_t>(byte & (0x7FU >> bytes))};
  return take_character();
}

bool Matcher::accept_escape(char byte) {
  partial_.follows_backslash = false;
  if (byte == 'u') return true;
  const std::size_t place = std::string_view("\"\\bfnrt").find(byte);
  if (place == std::string_view::npos) return false;
  partial_ = {.is_escape = true, .code = U"\"\\\b\f\n\r\t"[place]};
  return take_character();
}

bool Matcher::continue_character(unsigned char byte) {
  unsigned bits = byte & 0x3FU;
  const auto digit = static_cast<char>(byte);
  if (partial_.is_escape ? std::from_chars(&digit, &digit + 1, bits, 16).ec != std::errc()
                         : std::countl_one(byte) != 1)
    return false;
  const int width = partial_.is_escape ? 4 : 6;
  partial_.code = (partial_.code << width) | bits;
  partial_.missing_bits -= width;
  return take_character();
}

/// Keeps the candidates that take some character with the bits so far. If none is missing, they move on.
bool Matcher::take_character() {
  const bool is_whole = partial_.missing_bits == 0;
  const std::span<const CharacterRange> spellable = partial_.is_escape
                                                        ? std::span<const CharacterRange>(escapable)
                                                        : std::span(&in_utf8[partial_.leading_ones], 1);
  const char32_t first = partial_.code << partial_.missing_bits;
  const char32_t last = first + (1U << partial_.missing_bits) - 1;
  bool counts = false;
  const bool fits = keep_if<StringSet>([&](const StringSet& strings, Candidate& candidate) {
    counts = counts || strings.counts_past(length_);
    return std::ranges::any_of(spellable, [&](CharacterRange range) {
      range = {std::max(range.first, first), std::min(range.last, last)};
      const auto next =
          range.first <= range.last ? strings.next(candidate.place, length_, range) : std::nullopt;
      if (next && is_whole) candidate.place = *next;
      return next.has_value();
    });
  });
  if (!fits || !is_whole) return fits;
  // A length that no bound cares about stands still, so the matcher stays equal and its tokens can be reused.
  if (counts) ++length_;
  if (key_) append_utf8(*key_, partial_.code);
  partial_ = {};
  return true;
}

} // namespace fh::language::schema
