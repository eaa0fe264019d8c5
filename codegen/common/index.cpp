#include "codegen/common/index.h"

#include "codegen/common/sums.h"

#include <numeric>

namespace fhc {
namespace {

using Operator = IndexBuilder::Operator;

int64_t floor_mod(int64_t a, int64_t modulus) { return ((a % modulus) + modulus) % modulus; }

} // namespace

Index Index::along_lanes(int64_t lanes) const {
  Index result = *this;
  result.stride_ = lanes > 1 ? 1 : 0;
  result.lanes_ = lanes;
  return result;
}

std::optional<int64_t> Index::as_constant() const {
  return terms_.empty() && stride_ == 0 ? std::optional(constant_) : std::nullopt;
}

bool Index::is_affine() const {
  return llvm::none_of(terms_, [](const Term& term) { return isa<mlir::VectorType>(term.atom.getType()); });
}

bool Index::has_one_sign() const {
  if (terms_.empty()) return (constant_ < 0) == (constant_ + (stride_ * (lanes_ - 1)) < 0);
  return uncrossed_step(0) != 0;
}

Index Index::first_lane() const {
  Index result = *this;
  result.stride_ = 0;
  return result;
}

SmallVector<Value> Index::atoms() const {
  return llvm::map_to_vector(terms_, [](const Term& term) { return term.atom; });
}

int64_t Index::common_factor() const {
  int64_t factor = std::gcd(constant_, stride_);
  for (const Term& term : terms_) factor = std::gcd(factor, term.coefficient);
  return factor;
}

int64_t Index::uncrossed_step(int64_t modulus) const {
  int64_t step = modulus;
  for (const Term& term : terms_) step = std::gcd(step, term.coefficient);
  const int64_t last = floor_mod(constant_, step) + (stride_ * (lanes_ - 1));
  return is_affine() && last >= 0 && last < step ? step : 0;
}

Index Index::scaled(int64_t factor) const {
  if (factor == 0) return 0;
  Index result = *this;
  for (Term& term : result.terms_) term.coefficient *= factor;
  result.constant_ *= factor;
  result.stride_ *= factor;
  return result;
}

Index Index::divided_exactly(int64_t divisor) const {
  Index result = *this;
  for (Term& term : result.terms_) term.coefficient /= divisor;
  result.constant_ /= divisor;
  result.stride_ /= divisor;
  return result;
}

Index Index::divided(int64_t divisor) const {
  Index rest = *this;
  llvm::erase_if(rest.terms_, [&](const Term& term) { return term.coefficient % divisor == 0; });
  rest.constant_ = floor_mod(constant_, divisor);
  if (stride_ % divisor == 0) rest.stride_ = 0;
  // A rest with a negative coefficient may be negative though the index is not, so then nothing is split off.
  if (rest.stride_ < 0 || llvm::any_of(rest.terms_, [](const Term& term) { return term.coefficient < 0; }))
    rest = *this;
  const Index whole = (*this - rest).divided_exactly(divisor);

  const int64_t step = rest.uncrossed_step(divisor);
  if (step == 0) return whole + builder_->derive(Operator::quotient, rest, divisor);
  const Index steps = (rest.first_lane() - floor_mod(rest.constant_, step)).divided_exactly(step);
  if (steps.terms_.empty()) return whole + (steps.constant_ / (divisor / step));
  return whole + builder_->derive(Operator::quotient, steps, divisor / step);
}

Index operator+(Index a, const Index& b) {
  for (const Index::Term& term : b.terms_) {
    auto* same = llvm::find_if(a.terms_, [&](const Index::Term& other) { return other.atom == term.atom; });
    if (same == a.terms_.end())
      a.terms_.push_back(term);
    else if (same->coefficient == -term.coefficient)
      a.terms_.erase(same);
    else
      same->coefficient += term.coefficient;
  }
  a.constant_ += b.constant_;
  a.stride_ += b.stride_;
  a.lanes_ = std::max(a.lanes_, b.lanes_);
  if (a.builder_ == nullptr) a.builder_ = b.builder_;
  return a;
}

Index operator*(const Index& a, const Index& b) {
  if (const std::optional<int64_t> factor = b.as_constant()) return a.scaled(*factor);
  if (const std::optional<int64_t> factor = a.as_constant()) return b.scaled(*factor);
  // The product is multiplied out, so that equal products have equal terms.
  IndexBuilder& builder = *(a.builder_ != nullptr ? a : b).builder_;
  const auto monomials = [&](const Index& index) {
    SmallVector<std::pair<Index, int64_t>> parts;
    for (const Index::Term& term : index.terms_)
      parts.emplace_back(builder.of({builder.code, term.atom}), term.coefficient);
    if (index.stride_ != 0) parts.emplace_back(Index().along_lanes(index.lanes_), index.stride_);
    return parts;
  };
  Index product = a.scaled(b.constant_) + (b - b.constant_).scaled(a.constant_);
  for (const auto& [left, i] : monomials(a))
    for (const auto& [right, j] : monomials(b))
      product = product + builder.derive(Operator::product, left, right).scaled(i * j);
  return product;
}

Index operator/(const Index& a, const Index& b) {
  // A divisor of 0 arises only in a loop with no iteration. But the division may be hoisted out of that loop,
  // so the divisor is raised to 1.
  if (const std::optional<int64_t> divisor = b.as_constant())
    return a.divided(std::max<int64_t>(*divisor, 1));
  if (a == 0) return 0;
  const int64_t factor = b.common_factor();
  return b.builder_->derive(Operator::quotient, a.divided(factor), max(b.divided_exactly(factor), 1));
}

Index min(const Index& a, const Index& b) {
  const Index difference = a - b;
  if (const std::optional<int64_t> constant = difference.as_constant()) return *constant < 0 ? a : b;
  const int64_t factor = std::gcd(a.common_factor(), b.common_factor());
  return difference.builder_->derive(Operator::minimum, a.divided_exactly(factor), b.divided_exactly(factor))
      .scaled(factor);
}

Index IndexBuilder::of(Val value) {
  Index index;
  index.builder_ = this;
  index.terms_.push_back({value.value(), 1});
  index.lanes_ = value.lanes();
  return index;
}

Index IndexBuilder::of(const Dim& dim) {
  Index sum = dim.constant();
  sum.builder_ = this;
  for (const Dim::Term& term : dim.terms()) {
    Index product = term.coefficient;
    for (const auto& [symbol, offset, divisor] : term.factors)
      product = product * ((of({code, sizes_.at(symbol.name.view())}) + offset) / divisor);
    sum = sum + product;
  }
  return sum;
}

Val IndexBuilder::value(const Index& index) {
  Val sum = code.i64(index.constant_);
  for (const bool vectors : {false, true})
    for (const auto& [atom, coefficient] : index.terms_)
      if (const Val term(code, atom); term.is_vector() == vectors)
        sum = sum + (coefficient == 1 ? term : term * coefficient);
  return index.stride_ == 0 ? sum : sum + code.lane_numbers(index.lanes_, index.stride_);
}

Index IndexBuilder::derive(Operator op, const Index& a, const Index& b) {
  // A loop and a reduction within it may count the same lane numbers in vectors of different widths.
  const auto same = [](const Index& x, const Index& y) {
    return x == y && (x.stride_ == 0 || x.lanes_ == y.lanes_);
  };
  for (const Derived& known : llvm::reverse(derived_)) {
    const bool commuted = op != Operator::quotient && same(known.a, b) && same(known.b, a);
    if (known.op == op && ((same(known.a, a) && same(known.b, b)) || commuted) &&
        code.is_visible(known.atom.value()))
      return of(known.atom);
  }
  const OpBuilder::InsertionGuard guard(code.ops);
  SmallVector<Value> needed = a.atoms();
  needed.append(b.atoms());
  code.hoist(needed);
  const Val left = value(a);
  const Val right = value(b);
  Val atom;
  switch (op) {
  case Operator::product: atom = left * right; break;
  case Operator::quotient: atom = divide_unsigned(left, right); break;
  case Operator::minimum: atom = min(left, right); break;
  }
  derived_.push_back({op, a, b, atom});
  return of(atom);
}

Index IndexBuilder::flatten(ArrayRef<Index> coordinates, const Shape& shape) {
  Index flat = of(Dim(0));
  for (const auto [coordinate, extent] : llvm::zip_equal(coordinates, shape))
    flat = (flat * of(extent)) + coordinate;
  return flat;
}

Coordinates IndexBuilder::unflatten(Index flat, const Shape& shape) {
  flat.builder_ = this;
  Coordinates coordinates(shape.size());
  // What remains is below the outermost extent that is not 1, and needs no division by it.
  const int64_t outermost =
      llvm::find_if(shape, [](const Dim& extent) { return extent != 1; }) - shape.begin();
  for (int64_t axis = std::ssize(shape) - 1; axis > outermost; --axis) {
    coordinates[axis] = flat % of(shape[axis]);
    flat = flat / of(shape[axis]);
  }
  if (outermost < std::ssize(shape)) coordinates[outermost] = flat;
  return coordinates;
}

Vals IndexBuilder::fold(const Index& count, int64_t step, const Vals& carried,
                        function_ref<Vals(Index, const Vals&)> body, int64_t block) {
  const Index iterations = ceil_div(count, step);
  if (iterations == 0) return carried;
  if (iterations == 1) return body(of(Dim(0)), carried);
  return loop_in_blocks(
      code.i64(0), value(iterations), 1, block, carried, carried.size(),
      [&](Val iteration, const Vals& values) { return body(of(iteration) * step, values); });
}

void IndexBuilder::for_each(const Index& count, int64_t step, function_ref<void(Index)> body) {
  fold(count, step, {}, [&](const Index& i, const Vals&) { return body(i), Vals(); });
}

Lanes IndexBuilder::first_lanes(const Index& count, int64_t lanes) {
  const mlir::Type i32 = code.ops.getI32Type();
  return {lanes, cast_to<mlir::arith::TruncIOp>(i32, code.lane_numbers(lanes)) <
                     cast_to<mlir::arith::TruncIOp>(i32, value(count))};
}

Vals IndexBuilder::fold_vectors(const Index& count, int64_t lanes, const Vals& carried,
                                function_ref<Vals(Index, const Lanes&, const Vals&)> body, int64_t block) {
  const Index whole = count / lanes * lanes;
  Vals result = fold(
      whole, lanes, carried,
      [&](const Index& i, const Vals& values) { return body(i.along_lanes(lanes), {lanes}, values); }, block);
  if (whole == count) return result;

  const auto remainder = [&] {
    return body((of(Dim(0)) + whole).along_lanes(lanes), first_lanes(count - whole, lanes), result);
  };
  if (count.as_constant()) return remainder();
  return code.branch(value(whole) < value(count), remainder, [&] { return result; });
}

void IndexBuilder::for_each_vector(const Index& count, int64_t lanes,
                                   function_ref<void(Index, const Lanes&)> body) {
  fold_vectors(count, lanes, {},
               [&](const Index& i, const Lanes& active, const Vals&) { return body(i, active), Vals(); });
}

} // namespace fhc
