// Index arithmetic that is done at compile time as far as it can be.
//
// An index is a linear combination of generated values, plus a multiple of the lane number. Views are
// arithmetic on indices, and keeping that symbolic answers the one question that decides a load's speed:
// do the lanes read one place, adjacent places, or anywhere? For (16 j + lane) / 64 the coefficients show
// that all lanes agree; and a remainder is kept as a - d (a / d), so splitting an axis and merging it
// again cancels exactly.
#pragma once

#include "codegen/common/builder.h"

#include <llvm/ADT/StringMap.h>

namespace fhc {

class IndexBuilder;

class Index {
public:
  Index() = default;
  Index(std::integral auto constant) : constant_(constant) {}

  /// This index in lane 0, and one more in each further lane.
  Index along_lanes(int64_t lanes) const;

  std::optional<int64_t> as_constant() const;
  bool is_uniform() const { return stride_ == 0 && is_affine(); }
  bool is_contiguous() const { return stride_ == 1 && is_affine(); }
  /// Whether the lanes are all negative or all not.
  bool has_one_sign() const;
  /// Gives the distance from one lane to the next, if they are evenly spaced.
  std::optional<int64_t> spacing() const { return is_affine() ? std::optional(stride_) : std::nullopt; }
  /// The index in lane 0, if the lanes are evenly spaced.
  Index first_lane() const;
  bool is_multiple_of(int64_t divisor) const { return common_factor() % divisor == 0; }
  SmallVector<Value> atoms() const;

  friend bool operator==(const Index& a, const Index& b) { return (a - b).as_constant() == 0; }
  friend Index operator+(Index a, const Index& b);
  friend Index operator-(const Index& a, const Index& b) { return a + b.scaled(-1); }
  friend Index operator*(const Index& a, const Index& b);
  /// The dividend must not be negative in any lane that matters.
  friend Index operator/(const Index& a, const Index& b);
  friend Index operator%(const Index& a, const Index& b) { return a - (a / b * b); }
  friend Index min(const Index& a, const Index& b);
  friend Index max(const Index& a, const Index& b) { return a + b - min(a, b); }

private:
  friend class IndexBuilder;

  struct Term {
    Value atom; ///< an i64 or a vector of them, never negative
    int64_t coefficient;
  };

  bool is_affine() const;
  int64_t common_factor() const;
  Index scaled(int64_t factor) const;
  Index divided_exactly(int64_t divisor) const;
  Index divided(int64_t divisor) const;
  /// Gives the greatest common divisor of `modulus` and the terms' coefficients, if all lanes lie between the
  /// same two multiples of it, and otherwise 0. For 16 j + lane with 8 lanes and a modulus of 64, that is 16.
  int64_t uncrossed_step(int64_t modulus) const;

  IndexBuilder* builder_ = nullptr;
  SmallVector<Term, 3> terms_;
  int64_t constant_ = 0;
  int64_t stride_ = 0;
  int64_t lanes_ = 1;
};

inline Index ceil_div(const Index& a, int64_t divisor) { return (a + (divisor - 1)) / divisor; }
constexpr int64_t round_up(int64_t value, int64_t step) { return (value + step - 1) / step * step; }

using Coordinates = SmallVector<Index, 4>;

/// The lanes of a vector operation, of which only those in `mask` matter if there is one.
struct Lanes {
  int64_t count = 1;
  Val mask = {};
};

class IndexBuilder {
public:
  explicit IndexBuilder(Builder& builder) : code(builder) {}

  void define_size(StringRef name, Val size) { sizes_[name] = size.value(); }

  /// `value` is an i64 or a vector of them, and not negative.
  Index of(Val value);
  Index of(const Dim& dim);
  Val value(const Index& index);

  /// These convert between coordinates and a row-major offset.
  Index flatten(ArrayRef<Index> coordinates, const Shape& shape);
  Coordinates unflatten(Index flat, const Shape& shape);

  /// Runs `body` for 0, step, 2 step, ... below `count`. A single iteration needs no loop. With a `block`,
  /// the carried values are sums, which are taken in blocks of so many iterations; see sums.h.
  Vals fold(const Index& count, int64_t step, const Vals& carried,
            function_ref<Vals(Index, const Vals&)> body, int64_t block = 0);
  void for_each(const Index& count, int64_t step, function_ref<void(Index)> body);
  void for_each(const Index& count, function_ref<void(Index)> body) { for_each(count, 1, body); }

  /// Runs `body` over [0, count) a vector at a time, and once more under a mask for what remains.
  Vals fold_vectors(const Index& count, int64_t lanes, const Vals& carried,
                    function_ref<Vals(Index, const Lanes&, const Vals&)> body, int64_t block = 0);
  void for_each_vector(const Index& count, int64_t lanes, function_ref<void(Index, const Lanes&)> body);

  /// The lanes below `count`.
  Lanes first_lanes(const Index& count, int64_t lanes);

  enum class Operator : uint8_t { product, quotient, minimum };
  /// Gives a product, quotient or minimum, which is not linear, as a new generated value (an atom). It is
  /// emitted once, outside all loops that it does not depend on.
  Index derive(Operator op, const Index& a, const Index& b);

  Builder& code;

private:
  struct Derived {
    Operator op;
    Index a;
    Index b;
    Val atom;
  };

  llvm::StringMap<Value> sizes_;
  SmallVector<Derived, 0> derived_;
};

} // namespace fhc
