// Which numbers a schema admits, and whether the digits so far can still become one of them.
//
// Numbers are exact decimals, spelt with no exponent. For integers from 120 to 130, the digit 1 can go on,
// since 1xx overlaps them. 14 cannot, since none of 14, 14x and 14xx does.
#pragma once

#include <optional>
#include <string_view>

namespace fh::language::schema {

/// A number with a fraction has at most so many digits. Any two such numbers are different doubles, so a
/// reader that rounds to a double cannot move one onto an exclusive bound.
inline constexpr int max_fractional_digits = 15;
inline constexpr int max_integer_digits = 19;

/// A fixed-point number, in units of 10 ^ -max_fractional_digits.
using Fixed = __int128;

constexpr Fixed power_of_ten(int exponent) { return exponent == 0 ? 1 : 10 * power_of_ten(exponent - 1); }

inline constexpr Fixed fixed_one = power_of_ten(max_fractional_digits);
/// This is the first number that is too long to spell.
inline constexpr Fixed fixed_limit = fixed_one * power_of_ten(max_integer_digits);

/// These are the nearest fixed-point numbers on both sides of a number. They are equal if it is one.
struct Rounded {
  Fixed down;
  Fixed up;
};

/// Reads a JSON number of up to 19 digits. A magnitude above `fixed_limit` is clamped to that.
Rounded to_fixed(std::string_view spelling);

/// The start of a number's spelling.
struct NumberPrefix {
  /// Gives false, and changes nothing, if JSON's syntax does not let the byte go on with this number.
  bool push(char byte);
  bool operator==(const NumberPrefix&) const = default;

  bool is_negative = false;
  bool has_digits = false;
  int integer_digits = 0;      ///< The 0 of 0.5 does not count.
  std::optional<int> decimals; ///< It is set from the point on.
  Fixed digits = 0;            ///< They are read as one integer, without the point.
};

/// The multiples of a step, between two bounds that are included.
class NumberSet {
public:
  void keep_from(Fixed least);
  void keep_up_to(Fixed most);
  void keep_multiples_of(Fixed step);

  bool is_empty() const { return !can_reach({}) && !can_reach({.is_negative = true}); }
  /// Tells whether some member's spelling starts so. An empty prefix stands for one with no minus sign.
  bool can_reach(const NumberPrefix& prefix) const;
  bool contains(const NumberPrefix& whole) const;

private:
  /// Tells whether a member of this sign has a magnitude in [first, end), and is a multiple of `grain`.
  bool has_member(bool is_negative, Fixed first, Fixed end, Fixed grain) const;

  Fixed least_ = -fixed_limit;
  Fixed most_ = fixed_limit;
  Fixed step_ = 1;
};

} // namespace fh::language::schema
