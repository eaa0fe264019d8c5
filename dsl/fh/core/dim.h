// The extent of an axis: a polynomial in bounded run-time sizes, such as `past + T` or `B * T`.
// It is kept in a normal form, so that two extents are equal exactly when they are spelled alike.
#pragma once

#include "fh/core/error.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace fh {

/// A size that is chosen at each call, within bounds that are known now.
struct Symbol {
  Text name;
  int64_t min = 1;
  int64_t max = 1;

  [[gnu::always_inline]] friend constexpr bool operator==(const Symbol&, const Symbol&) = default;
};

class Dim {
public:
  /// The normal form multiplies all sums out, so a product of n sums of different sizes has 2^n terms, and n
  /// squarings give a term 2^n factors. These limits stop both while the arithmetic is still quick.
  static constexpr size_t max_terms = 1024;
  static constexpr size_t max_factors = 256;

  /// A factor stands for (symbol + offset) / divisor, rounded down, with 0 <= offset < divisor.
  struct Factor {
    Symbol symbol;
    int64_t offset = 0;
    int64_t divisor = 1;

    constexpr int64_t at(int64_t size) const { return (size + offset) / divisor; }
    [[gnu::always_inline]] friend constexpr bool operator==(const Factor&, const Factor&) = default;
    friend constexpr auto operator<=>(const Factor& a, const Factor& b) {
      return std::tie(a.symbol.name, a.divisor, a.offset) <=> std::tie(b.symbol.name, b.divisor, b.offset);
    }
  };

  struct Term {
    int64_t coefficient = 1;
    List<Factor> factors;

    [[gnu::always_inline]] friend constexpr bool operator==(const Term&, const Term&) = default;
  };

  /// A number to divide by. The conversion notes the caller's line, which an operator cannot ask for.
  struct Divisor {
    constexpr Divisor(int64_t value, Site site = Site::current()) : value(value), site(site) {}
    int64_t value;
    Site site;
  };

  [[gnu::always_inline]] constexpr Dim() = default;
  template <std::integral Integer>
  constexpr Dim(Integer constant) : constant_(static_cast<int64_t>(constant)) {}
  constexpr explicit Dim(const Symbol& symbol) : Dim(Factor{symbol, 0, 1}) {}

  constexpr bool is_static() const { return terms_.empty(); }
  constexpr int64_t constant() const { return constant_; }
  constexpr const List<Term>& terms() const { return terms_; }

  constexpr int64_t value(Site site = Site::current()) const {
    require_at(site, is_static(), "the size ", *this, " is not known until run time, but is needed now");
    return constant_;
  }

  /// These bounds always hold. They are exact unless a symbol both adds and subtracts.
  constexpr int64_t min() const { return is_static() ? constant_ : bound(false); }
  constexpr int64_t max() const { return is_static() ? constant_ : bound(true); }

  /// Substitutes `size` for the symbol `name`.
  constexpr Dim with(const Text& name, int64_t size) const {
    Dim result = constant_;
    for (const Term& term : terms_) {
      Dim product = term.coefficient;
      for (const Factor& factor : term.factors) {
        if (factor.symbol.name == name)
          product = product * factor.at(size);
        else
          product = product * Dim(factor);
      }
      result = result + product;
    }
    return result;
  }

  [[gnu::always_inline]] friend constexpr bool operator==(const Dim&, const Dim&) = default;

  friend constexpr Dim operator+(Dim a, const Dim& b) {
    a.constant_ = checked_sum(a.constant_, b.constant_);
    for (const Term& term : b.terms_) a.add(term);
    return a;
  }

  friend constexpr Dim operator-(const Dim& a, const Dim& b) { return a + (b * -1); }

  friend constexpr Dim operator*(const Dim& a, const Dim& b) {
    Dim result = checked_product(a.constant_, b.constant_);
    if (a.is_static() && b.is_static()) return result;
    for (const Term& term : b.terms_)
      result.add({checked_product(term.coefficient, a.constant_), term.factors});
    for (const Term& left : a.terms_) {
      result.add({checked_product(left.coefficient, b.constant_), left.factors});
      for (const Term& right : b.terms_) {
        require(left.factors.size() + right.factors.size() <= max_factors, "a size is a product of over ",
                max_factors, " run-time sizes; declare a part of it with m.dim");
        Term product{checked_product(left.coefficient, right.coefficient), left.factors};
        for (const Factor& factor : right.factors) product.factors.push_back(factor);
        std::sort(product.factors.begin(), product.factors.end());
        result.add(product);
      }
    }
    return result;
  }

  /// Rounds down. Apart from the terms that divide exactly, the dividend may hold one run-time size.
  friend constexpr Dim operator/(const Dim& dividend, Divisor divisor) {
    return dividend.quotient("div", divisor, 0);
  }
  /// The remainder of that division, which is never negative.
  friend constexpr Dim operator%(const Dim& dividend, Divisor divisor) {
    return dividend - (dividend.quotient("rem", divisor, 0) * divisor.value);
  }
  friend constexpr Dim ceil_div(const Dim& dividend, Divisor divisor);

  constexpr Dim& operator+=(const Dim& other) { return *this = *this + other; }
  constexpr Dim& operator-=(const Dim& other) { return *this = *this - other; }
  constexpr Dim& operator*=(const Dim& other) { return *this = *this * other; }
  constexpr Dim& operator/=(Divisor divisor) { return *this = *this / divisor; }
  constexpr Dim& operator%=(Divisor divisor) { return *this = *this % divisor; }

  /// Gives a text such as "2*T + past - 1". The dialect's spelling has each symbol's bounds after its name.
  constexpr Text spelling(bool with_bounds) const {
    Text out;
    for (const Term& term : terms_) {
      spell_sign(out, term.coefficient);
      if (magnitude(term.coefficient) != 1) out << magnitude(term.coefficient) << '*';
      for (size_t i = 0; i < term.factors.size(); ++i) {
        const auto& [symbol, offset, divisor] = term.factors[i];
        out << (i == 0 ? "" : "*") << (divisor == 1 ? "" : "(") << symbol.name;
        if (with_bounds) out << '(' << symbol.min << ", " << symbol.max << ')';
        if (divisor != 1) out << " + " << offset << ") floordiv " << divisor;
      }
    }
    if (constant_ != 0 || is_static()) {
      spell_sign(out, constant_);
      out << magnitude(constant_);
    }
    return out;
  }

  friend constexpr Text& operator<<(Text& out, const Dim& dim) { return out << dim.spelling(false); }

private:
  constexpr explicit Dim(const Factor& factor) {
    Term term;
    term.factors.push_back(factor);
    terms_.push_back(term);
  }

  /// Returns (this + addend) / by, rounded down.
  constexpr Dim quotient(const char* op, Divisor by, int64_t addend) const {
    const int64_t divisor = by.value;
    require_at(by.site, divisor > 0, op, ": cannot divide the size ", *this, " by ", divisor);
    const int64_t constant = checked_sum(constant_, addend);
    const int64_t borrowed = constant % divisor < 0 ? 1 : 0;
    const int64_t offset = (constant % divisor) + (borrowed * divisor);
    Dim result = (constant / divisor) - borrowed;
    bool rounded = false;
    for (const Term& term : terms_) {
      if (term.coefficient % divisor == 0) {
        result.add({term.coefficient / divisor, term.factors});
        continue;
      }
      require_at(by.site, !rounded && term.coefficient == 1 && term.factors.size() == 1, op,
                 ": cannot divide the size ", *this, " by ", divisor,
                 ": only one run-time size plus a constant can be rounded; declare the quotient with m.dim");
      const Factor& inner = term.factors[0];
      const int64_t both_divisors = checked_product(inner.divisor, divisor);
      const int64_t both_offsets = inner.offset + (offset * inner.divisor);
      checked_sum(inner.symbol.max, both_offsets); // `Factor::at` takes this sum without a check.
      result = result + Dim(Factor{inner.symbol, both_offsets, both_divisors});
      rounded = true;
    }
    return result;
  }

  static constexpr int64_t checked_sum(int64_t a, int64_t b) {
    int64_t sum = 0;
    require(!__builtin_add_overflow(a, b, &sum), "a size overflows 64 bits");
    return sum;
  }

  static constexpr int64_t checked_product(int64_t a, int64_t b) {
    int64_t product = 0;
    require(!__builtin_mul_overflow(a, b, &product), "a size overflows 64 bits");
    return product;
  }

  static constexpr uint64_t magnitude(int64_t number) {
    return number < 0 ? 0 - static_cast<uint64_t>(number) : static_cast<uint64_t>(number);
  }

  static constexpr void spell_sign(Text& out, int64_t number) {
    if (!out.empty())
      out << (number < 0 ? " - " : " + ");
    else if (number < 0)
      out << '-';
  }

  constexpr void add(const Term& term) {
    if (term.coefficient == 0) return;
    auto place = terms_.begin();
    while (place != terms_.end() && std::ranges::lexicographical_compare(place->factors, term.factors))
      ++place;
    if (place == terms_.end() || place->factors != term.factors) {
      require(terms_.size() < max_terms, "a size has over ", max_terms,
              " terms once its sums are multiplied out; declare a part of it with m.dim, or narrow the "
              "bounds so that they decide each min and max");
      terms_.insert(place, term);
      return;
    }
    place->coefficient = checked_sum(place->coefficient, term.coefficient);
    if (place->coefficient == 0) terms_.erase(place);
  }

  constexpr int64_t bound(bool upper) const {
    int64_t sum = constant_;
    for (const Term& term : terms_) {
      const bool largest = upper == (term.coefficient > 0);
      int64_t product = term.coefficient;
      for (const Factor& factor : term.factors)
        product = checked_product(product, factor.at(largest ? factor.symbol.max : factor.symbol.min));
      sum = checked_sum(sum, product);
    }
    return sum;
  }

  int64_t constant_ = 0;
  List<Term> terms_;
};

constexpr Dim ceil_div(const Dim& dividend, Dim::Divisor divisor) {
  return dividend.quotient("ceil_div", divisor, divisor.value > 0 ? divisor.value - 1 : 0);
}

} // namespace fh
