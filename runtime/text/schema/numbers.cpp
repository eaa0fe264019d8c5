#include "runtime/text/schema/numbers.h"

#include <algorithm>
#include <string>
#include <utility>

namespace fh::language::schema {
namespace {

/// The result is clamped to `fixed_limit`. That changes no set of multiples, since from there on 0 is the
/// only one that can be spelt.
Fixed least_common_multiple(Fixed a, Fixed b) {
  Fixed divisor = a;
  for (Fixed rest = b; rest != 0;) rest = std::exchange(divisor, rest) % rest;
  return a / divisor > fixed_limit / b ? fixed_limit : a / divisor * b;
}

/// Gives the distance between the numbers that can be spelt with so many digits before the point.
Fixed grain_for(int integer_digits) { return power_of_ten(std::min(integer_digits, max_fractional_digits)); }

} // namespace

Rounded to_fixed(std::string_view spelling) {
  const std::size_t mark = std::min(spelling.find_first_of("eE"), spelling.size());
  int shift = max_fractional_digits;
  if (mark < spelling.size()) shift += std::stoi(std::string(spelling.substr(mark + 1)));
  if (const std::size_t point = spelling.find('.'); point < mark) shift -= static_cast<int>(mark - point - 1);

  Fixed magnitude = 0;
  for (const char c : spelling.substr(0, mark))
    if (c >= '0' && c <= '9') magnitude = std::min((magnitude * 10) + (c - '0'), fixed_limit);
  for (; shift > 0; --shift) magnitude = std::min(magnitude * 10, fixed_limit);
  bool is_exact = true;
  for (; shift < 0; ++shift, magnitude /= 10) is_exact = is_exact && magnitude % 10 == 0;

  const Fixed above = is_exact ? magnitude : magnitude + 1;
  return spelling.starts_with('-') ? Rounded{-above, -magnitude} : Rounded{magnitude, above};
}

bool NumberPrefix::push(char byte) {
  if (byte == '-') return !has_digits && !std::exchange(is_negative, true);
  if (byte == '.') {
    if (!has_digits || decimals) return false;
    decimals = 0;
    return true;
  }
  const bool follows_leading_zero = has_digits && digits == 0 && !decimals;
  if (byte < '0' || byte > '9' || follows_leading_zero) return false;
  has_digits = true;
  digits = (digits * 10) + (byte - '0');
  if (decimals)
    ++*decimals;
  else if (digits != 0)
    ++integer_digits;
  return true;
}

void NumberSet::keep_from(Fixed least) { least_ = std::max(least_, least); }
void NumberSet::keep_up_to(Fixed most) { most_ = std::min(most_, most); }
void NumberSet::keep_multiples_of(Fixed step) { step_ = least_common_multiple(step_, step); }

bool NumberSet::has_member(bool is_negative, Fixed first, Fixed end, Fixed grain) const {
  // Zero is never spelt with a minus sign.
  first = std::max(first, is_negative ? std::max<Fixed>(-most_, 1) : least_);
  const Fixed last = std::min(end - 1, is_negative ? -least_ : most_);
  if (first > last) return false;
  const Fixed step = least_common_multiple(step_, grain);
  return last / step * step >= first;
}

bool NumberSet::can_reach(const NumberPrefix& prefix) const {
  const int length = prefix.integer_digits;
  if (prefix.decimals) {
    // Integers have no point, since many readers would make a float of 1.0.
    if (step_ % fixed_one == 0 || length + std::max(*prefix.decimals, 1) > max_fractional_digits)
      return false;
    const Fixed unit = power_of_ten(max_fractional_digits - *prefix.decimals);
    return has_member(prefix.is_negative, prefix.digits * unit, (prefix.digits + 1) * unit,
                      grain_for(length));
  }
  if (length == 0 && has_member(prefix.is_negative, 0, fixed_one, 1)) return true;
  if (length == 0 && prefix.has_digits) return false;

  // Each further digit before the point gives one more interval. Without digits, the first is 1 to 9.
  Fixed first = (length == 0 ? 1 : prefix.digits) * fixed_one;
  Fixed end = (length == 0 ? 10 : prefix.digits + 1) * fixed_one;
  for (int digits = std::max(length, 1); digits <= max_integer_digits; ++digits, first *= 10, end *= 10)
    if (has_member(prefix.is_negative, first, end, grain_for(digits))) return true;
  return false;
}

bool NumberSet::contains(const NumberPrefix& whole) const {
  if (!whole.has_digits || whole.decimals == 0) return false;
  const Fixed magnitude = whole.digits * power_of_ten(max_fractional_digits - whole.decimals.value_or(0));
  return has_member(whole.is_negative, magnitude, magnitude + 1, 1);
}

} // namespace fh::language::schema
