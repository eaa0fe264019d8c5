// Follows a JSON text a byte at a time, and refuses the first byte after which no ending fits the grammar.
//
// JSON's own syntax is deterministic, so all alternatives agree on how the text nests. There is thus one
// stack, with a level for each value that is open, and each level lists the alternatives that still fit its
// value. When a value ends, the level below keeps those of its own that wanted one of the rules that it has
// met. So nested choices add up, where a stack for each alternative would multiply them.
#pragma once

#include "runtime/text/schema/grammar.h"

#include <memory>

namespace fh::language::schema {

/// A Matcher is the top level of that stack. Copies share the levels below it, and so are cheap.
class Matcher {
public:
  /// Levels are freed recursively, so their number needs a bound.
  static constexpr int max_levels = 1024;

  /// The grammar must outlive it.
  explicit Matcher(const Grammar& grammar);

  /// After it has given false, the matcher may only be assigned to.
  bool accept(char byte);
  bool accept(std::string_view bytes);

  /// Tells whether the text so far is a whole value that fits. A number may still go on.
  bool is_complete() const;
  /// Tells whether nothing more can follow.
  bool is_closed() const { return phase_ == Phase::closed; }
  bool is_at_deepest_level() const { return depth_ == max_levels; }

  /// Counts the alternatives that still fit the innermost value. A byte costs time in proportion to them.
  std::size_t candidate_count() const { return candidates_.size(); }

  /// Equal matchers take the same texts.
  bool operator==(const Matcher&) const = default;

private:
  enum class Phase : std::uint8_t {
    word,
    number,
    string,
    opened,
    before_key,
    before_colon,
    before_value,
    after_value,
    closed
  };

  struct Candidate {
    bool operator==(const Candidate&) const = default;

    RuleId rule;
    const Alternative* alternative;
    /// In a string this is the automaton's state. In an object it counts the listed properties that lie
    /// behind, and is one more than all of them from the first other property on.
    std::uint32_t place = 0;
    RuleId awaited = 0; ///< The key, element or value that comes next must fit this rule.
  };

  /// The first bytes of a character, in UTF-8 or as an escape.
  struct PartialCharacter {
    bool operator==(const PartialCharacter&) const = default;

    bool follows_backslash = false;
    bool is_escape = false;
    int leading_ones = 0; ///< It counts the leading 1 bits of the first byte in UTF-8.
    int missing_bits = 0;
    char32_t code = 0;
  };

  template <typename Set>
  bool keep_if(const auto& fits);
  bool is_object() const;

  bool accept_between_values(char byte);
  bool open_value(char byte);
  bool close_value();
  bool expect_member();
  bool close_container(char byte);
  bool take_key(std::string key);

  bool accept_in_word(char byte);
  bool accept_in_number(char byte);
  bool close_number();
  bool accept_in_string(unsigned char byte);
  bool accept_escape(char byte);
  bool continue_character(unsigned char byte);
  bool take_character();

  const Grammar* grammar_;
  std::shared_ptr<const Matcher> below_;
  int depth_ = 0;
  Phase phase_ = Phase::before_value;
  std::vector<Candidate> candidates_;
  std::int64_t length_ = 0; ///< It counts a word's bytes, a string's characters or an array's elements.
  int spaces_ = 0;
  NumberPrefix number_;
  PartialCharacter partial_;
  std::optional<std::string> key_;      ///< If the string is a key, this is its text so far.
  std::vector<std::string> other_keys_; ///< These keys have come, and the schema does not list them.
};

} // namespace fh::language::schema
