// The smaller and the larger of two sizes, and their exact division. All are built from Dim's own arithmetic.
//
// Where the bounds do not decide which size is larger, the result switches between the two by a step
// function, which is a floor division. For T from 1 to 10, s = (T + 5) / 10 is 0 below 5 and 1 from there on,
// so min(T, 4) is T + (4 - T) * s.
#pragma once

#include "fh/core/dim.h"

namespace fh {
namespace detail {

struct Interval {
  int64_t low = 0;
  int64_t high = 0;
};

/// Bounds `size` by interval arithmetic, while `symbol` stays within `range` and the others within their own.
constexpr Interval bounds_while(const Dim& size, const Symbol& symbol, Interval range) {
  Interval sum{size.constant(), size.constant()};
  for (const Dim::Term& term : size.terms()) {
    Interval product{term.coefficient, term.coefficient};
    for (const Dim::Factor& factor : term.factors) {
      const bool is_narrowed = factor.symbol == symbol;
      product.low *= factor.at(is_narrowed ? range.low : factor.symbol.min);
      product.high *= factor.at(is_narrowed ? range.high : factor.symbol.max);
    }
    sum.low += std::min(product.low, product.high);
    sum.high += std::max(product.low, product.high);
  }
  return sum;
}

/// Sets `indicator` to a size that is 1 where `difference` is positive and 0 where it is negative. That
/// succeeds if the value of `symbol` alone decides the sign, and the sign changes only a few times.
constexpr bool find_indicator(const Dim& difference, const Symbol& symbol, Dim& indicator) {
  constexpr int max_changes = 4;
  constexpr int max_intervals = 1 << 18;
  indicator = 0;
  int sign = 0;
  int changes = 0;
  int64_t from = symbol.min;
  int64_t length = symbol.max - symbol.min + 1;
  // An interval is halved until the sign in it is certain, and the next one starts twice as long.
  for (int tried = 0; from <= symbol.max && tried < max_intervals; ++tried) {
    length = std::min(length, symbol.max - from + 1);
    const Interval bounds = bounds_while(difference, symbol, {from, from + length - 1});
    if (bounds.low < 0 && bounds.high > 0) {
      if (length == 1) return false;
      length /= 2;
      continue;
    }
    const int here = static_cast<int>(bounds.high > 0) - static_cast<int>(bounds.low < 0);
    if (sign == 0 && here > 0) indicator = 1;
    if (sign * here < 0) {
      if (++changes > max_changes) return false;
      indicator += (Dim(symbol) + (symbol.max - from)) / symbol.max * here;
    }
    if (here != 0) sign = here;
    from += length;
    length *= 2;
  }
  return from > symbol.max;
}

/// Returns a size that is 1 where `a` is the larger, and 0 where `b` is.
constexpr Dim is_larger(const char* op, const Dim& a, const Dim& b, Site site) {
  const Dim difference = a - b;
  // These also refuse a difference that overflows, so the narrower bounds above need no such check.
  const Interval bounds{difference.min(), difference.max()};
  if (bounds.low >= 0) return 1;
  if (bounds.high <= 0) return 0;
  Dim indicator;
  bool found = false;
  for (const Dim::Term& term : difference.terms())
    for (const Dim::Factor& factor : term.factors)
      found = found || find_indicator(difference, factor.symbol, indicator);
  require_at(
      site, found, op, ": no size can express the ", op, " of ", a, " and ", b,
      "; narrow their bounds until one is always the larger, declare the result with m.dim, or compute "
      "it as a number with ",
      op, "imum(m.scalar(a), m.scalar(b))");
  return indicator;
}

/// Returns the term that comes last in graded lexicographic order, which multiplication preserves.
constexpr Dim::Term leading_term(const Dim& size) {
  Dim::Term leading{size.constant(), {}};
  for (const Dim::Term& term : size.terms())
    if (term.factors.size() >= leading.factors.size()) leading = term;
  return leading;
}

/// Sets `quotient` by polynomial long division, and returns whether that leaves no remainder.
constexpr bool divide_exactly(Dim rest, const Dim& divisor, Dim& quotient) {
  if (divisor == 0) return false;
  const Dim::Term by = leading_term(divisor);
  quotient = 0;
  while (rest != 0) {
    const Dim::Term leading = leading_term(rest);
    Dim part = leading.coefficient / by.coefficient;
    size_t cancelled = 0;
    for (const Dim::Factor& factor : leading.factors) {
      if (cancelled < by.factors.size() && factor == by.factors[cancelled])
        ++cancelled;
      else
        part *= (Dim(factor.symbol) + factor.offset) / factor.divisor;
    }
    if (cancelled < by.factors.size() || leading.coefficient % by.coefficient != 0) return false;
    quotient += part;
    rest -= part * divisor;
  }
  return true;
}

} // namespace detail

/// The result is exact at every size. If it switches between `a` and `b`, its bounds are wider than theirs.
constexpr Dim min(const Dim& a, const Dim& b, Site site = Site::current()) {
  return a + ((b - a) * detail::is_larger("min", a, b, site));
}

constexpr Dim max(const Dim& a, const Dim& b, Site site = Site::current()) {
  return b + ((a - b) * detail::is_larger("max", a, b, site));
}

} // namespace fh
