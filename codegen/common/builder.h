// A typed builder of scalar and vector code, so that a generator reads like the loops that it emits.
#pragma once

#include "compiler/ir/dialect.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/IR/TypeUtilities.h>

namespace fhc {

class Builder;

/// A scalar, a vector or a pointer in generated code. Where a scalar meets a vector it fills the lanes,
/// and a C++ number takes the type of the other operand. Integers are signed.
class Val {
public:
  Val() = default;
  Val(Builder& builder, Value value) : builder_(&builder), value_(value) {}

  explicit operator bool() const { return static_cast<bool>(value_); }
  Builder& builder() const { return *builder_; }
  Value value() const { return value_; }
  mlir::Type type() const { return value_.getType(); }
  mlir::Type element() const { return mlir::getElementTypeOrSelf(value_); }
  bool is_float() const { return isa<mlir::FloatType>(element()); }
  bool is_vector() const { return isa<mlir::VectorType>(type()); }
  int64_t lanes() const { return is_vector() ? cast<mlir::VectorType>(type()).getNumElements() : 1; }

  /// The type with as many lanes as this and the given elements.
  mlir::Type with_element(mlir::Type element) const;
  /// Repeats a scalar; a vector must have these lanes already.
  Val spread(int64_t lanes) const;

private:
  Builder* builder_ = nullptr;
  Value value_;
};

using Vals = SmallVector<Val>;

/// A Val or a C++ number.
struct Operand {
  Operand(const Val& value) : value(value) {}
  Operand(std::integral auto number) : integer(number), real(static_cast<double>(number)) {}
  Operand(std::floating_point auto number) : real(number) {}

  Val value;
  int64_t integer = 0;
  double real = 0;
};

class Builder {
public:
  Builder(OpBuilder& ops, mlir::Location location) : ops(ops), location(location) {}

  template <typename Op, typename... Arguments>
  Val emit(Arguments&&... arguments) {
    return {*this, Op::create(ops, location, std::forward<Arguments>(arguments)...)->getResult(0)};
  }

  Val constant(mlir::Type type, const Operand& number);
  Val i64(int64_t number) { return constant(ops.getI64Type(), number); }
  static mlir::Type vector_of(mlir::Type element, int64_t lanes);
  /// Gives the vector 0, step, 2 step, ... of i64.
  Val lane_numbers(int64_t lanes, int64_t step = 1);

  /// Runs `body` for begin, begin + step, ... below `end`, threading `carried` through it.
  Vals loop(Val begin, Val end, Operand step, const Vals& carried, function_ref<Vals(Val, const Vals&)> body);
  /// Runs `body` on each value of `next` for as long as `proceed` holds for it.
  void repeat(function_ref<Val()> next, function_ref<Val(Val)> proceed, function_ref<void(Val)> body);
  Vals branch(Val condition, function_ref<Vals()> then, function_ref<Vals()> otherwise);
  void when(Val condition, function_ref<void()> then);

  /// Whether code at the insertion point can use `value`.
  bool is_visible(Value value) const;
  /// Moves the insertion point out of the enclosing loops that define none of `needed`. It never leaves a
  /// branch or a `repeat`, so what is emitted there need only be safe where a loop makes no iteration.
  void hoist(ArrayRef<Value> needed);

  OpBuilder& ops;
  mlir::Location location;
  /// On a GPU every buffer begins at a multiple of 16 bytes, and accesses say how they are aligned.
  bool is_for_gpu = false;
  bool is_for_arm = false;
  bool is_for_avx512 = false;
};

/// Broadcasts all operands to the same lanes. A C++ number takes the element type of the last Val.
SmallVector<Value> unify(ArrayRef<Operand> operands, Builder*& builder);

Val operator+(Operand a, Operand b);
Val operator-(Operand a, Operand b);
Val operator*(Operand a, Operand b);
Val operator/(Operand a, Operand b);
Val operator%(Operand a, Operand b);
Val operator-(const Val& x);
Val operator&(Operand a, Operand b);
Val operator|(Operand a, Operand b);
Val operator^(Operand a, Operand b);
Val operator~(const Val& x);
Val operator<<(Operand a, Operand b);
/// Shifts the sign in.
Val operator>>(Operand a, Operand b);
Val shift_right_unsigned(Operand a, Operand b);
Val divide_unsigned(Operand a, Operand b);

// Comparisons with NaN are false, except for `ne`.
Val operator<(Operand a, Operand b);
Val operator<=(Operand a, Operand b);
inline Val operator>(Operand a, Operand b) { return b < a; }
inline Val operator>=(Operand a, Operand b) { return b <= a; }
Val eq(Operand a, Operand b);
Val ne(Operand a, Operand b);

Val select(Val condition, Operand then, Operand otherwise);
/// These give NaN if either operand is NaN.
Val max(Operand a, Operand b);
Val min(Operand a, Operand b);
Val abs(Val x);
/// a * b + c, rounded once where the target can. Nothing else is ever contracted.
Val mul_add(Operand a, Operand b, Operand c);

/// Applies a cast of the arith dialect to each lane.
template <typename Op>
Val cast_to(mlir::Type element, Val x) {
  return x.element() == element ? x : x.builder().emit<Op>(x.with_element(element), x.value());
}
inline Val bitcast(mlir::Type element, Val x) { return cast_to<mlir::arith::BitcastOp>(element, x); }
/// The same bits, in as many lanes of `element` as they fill.
Val reinterpret(mlir::Type element, Val x);

/// An optimization barrier for a CPU's vector or index: LLVM neither sees through it nor reorders two of
/// them.
Val opaque(Val x);
/// Repeats a scalar that is only multiplied with. NEON does that for free from a lane of a register, whereas
/// its loads that repeat take an arithmetic unit.
Val as_factor(Val x, int64_t lanes);

/// Extracts one lane. A scalar is returned as it is, since it stands for equal lanes.
Val lane_of(Val x, int64_t lane);
Val each_lane(int64_t lanes, function_ref<Val(int64_t)> part);
/// Shuffles two vectors, whose lanes are numbered through `a` and on through `b`.
Val pick_lanes(Val a, Val b, ArrayRef<int64_t> lanes);
/// Combines the lanes, of which there are a power of two, as a fixed tree.
Val fold_lanes(Val x, function_ref<Val(Val, Val)> combine);
Val any_lane(Val mask);

} // namespace fhc
