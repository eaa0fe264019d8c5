// cvt. Halves pass through f32, so that the pairs of types need few operations.
#include "tests/ptxsim/isa/formats.h"

#include <algorithm>

namespace ptxsim {
namespace {

template <class To, class From>
To cast(From x) {
  return static_cast<To>(x); // NOLINT(bugprone-signed-char-misuse)
}

/// Saturates. What NaN becomes is the hardware's choice.
template <class To, class From>
To real_to_integer(From x) {
  using Limits = std::numeric_limits<To>;
  if (std::isnan(x))
    return sizeof(From) == 8 || sizeof(To) == 8 ? static_cast<To>(uint64_t{1} << (8 * sizeof(To) - 1)) : 0;
  if (x >= static_cast<From>(Limits::max())) return Limits::max();
  return x <= static_cast<From>(Limits::min()) ? Limits::min() : static_cast<To>(x);
}

template <class T>
T clamp_integer(T x, T low, T high) {
  return std::clamp(x, low, high);
}

struct IntegerOperations {
  /// Each has one entry for 32 bits, and one for 64.
  Operation extend[2], to_real[2], from_real[2];
};

template <class T>
constexpr IntegerOperations operations_for{
    {lanewise<cast<uint32_t, T>>, lanewise<cast<uint64_t, T>>},
    {lanewise<cast<float, T>>, lanewise<cast<double, T>>},
    {lanewise<real_to_integer<T, float>>, lanewise<real_to_integer<T, double>>}};

const IntegerOperations& operations_of(Type type) {
  static constexpr IntegerOperations table[2][4] = {
      {operations_for<uint8_t>, operations_for<uint16_t>, operations_for<uint32_t>, operations_for<uint64_t>},
      {operations_for<int8_t>, operations_for<int16_t>, operations_for<int32_t>, operations_for<int64_t>}};
  return table[type.kind == Type::signed_int][std::countr_zero(type.bytes())];
}

template <class T>
T to_nearest(T x) {
  return std::nearbyint(x);
}
template <class T>
T to_zero(T x) {
  return std::trunc(x);
}
template <class T>
T downward(T x) {
  return std::floor(x);
}
template <class T>
T upward(T x) {
  return std::ceil(x);
}

template <class T>
constexpr Operation to_integral[] = {lanewise<to_nearest<T>>, lanewise<to_zero<T>>, lanewise<downward<T>>,
                                     lanewise<upward<T>>};

Value extended(Builder& build, Value value, Type type, unsigned bits) {
  return bits <= type.bits ? value : build.apply(operations_of(type).extend[bits > 32], {value});
}

Value saturated(Builder& build, Value value, Type from, Type to) {
  const bool signed_from = from.kind == Type::signed_int, signed_to = to.kind == Type::signed_int;
  const uint64_t high = ~uint64_t{0} >> std::max<int>(64 - to.bits + signed_to, signed_from);
  return build.apply(signed_from ? lanewise<clamp_integer<int64_t>> : lanewise<clamp_integer<uint64_t>>,
                     {extended(build, value, from, 64),
                      build.constant(signed_from && signed_to ? ~high : 0, 64), build.constant(high, 64)});
}

/// Gives the source as an f32 or an f64. That is exact, except that an integer is rounded to its final type.
Value real_source(Instruction& in, Value value, Type from, Type to) {
  if (from.is_half()) return widen(in.build, value, from, 0);
  if (from == f32) return flush(in, value.low(), f32);
  if (from == f64) return value;
  if (to.is_half()) return in.build.apply(operations_of(from).to_real[1], {value});
  // Hosts convert unsigned integers with a subtraction, which gives -0 when they round down.
  const bool as_truncation = from.kind == Type::unsigned_int && rounding_of(in) == Rounding::down;
  return apply_rounded(in.build, operations_of(from).to_real[to == f64], {value},
                       as_truncation ? Rounding::to_zero : rounding_of(in));
}

Value real_result(Instruction& in, Value value, Type to) {
  const bool wide = value.bits == 64;
  if (to.is_integer()) return in.build.apply(operations_of(to).from_real[wide], {value});
  if (to.is_half()) {
    if (wide) value = in.build.apply(lanewise<round_to_odd>, {value});
    return narrow(in.build, {clamp_result(in, value)}, to, rounding_of(in));
  }
  if (to == f64)
    return clamp_result(in, wide ? value : in.build.apply(lanewise<cast<double, float>>, {value}));
  if (wide) value = apply_rounded(in.build, lanewise<cast<float, double>>, {value}, rounding_of(in));
  return clamp_result(in, flush(in, value, f32));
}

bool holds_all_of(Type to, Type from) {
  return to.kind == from.kind ? to.bits >= from.bits : to.kind == Type::signed_int && to.bits > from.bits;
}

void check_rounding(const Instruction& in, Type to, Type from) {
  const bool integral = in.which({"rni", "rzi", "rmi", "rpi"}) >= 0,
             real = in.which({"rn", "rz", "rm", "rp"}) >= 0;
  const bool needs_integral = to.is_integer() && !from.is_integer();
  const bool needs_real = !to.is_integer() && (from.is_integer() || to.bits < from.bits);
  const bool may_be_integral = to == from && !to.is_integer(),
             may_be_real = to != from && to.is_half() && from.is_half();
  if ((integral != needs_integral && !may_be_integral) || (real != needs_real && !may_be_real))
    in.reject({"wrong or missing rounding"});
}

void check_modifiers(const Instruction& in, Type to, Type from) {
  check_rounding(in, to, from);
  const bool bfloat = to.kind == Type::bfloat || from.kind == Type::bfloat;
  if (in.has("ftz") && to != f32 && from != f32) in.reject({".ftz needs an f32"});
  if (in.has("sat") && (bfloat || (to.is_integer() && from.is_integer() && holds_all_of(to, from))))
    in.reject({".sat does not suit these types"});
  if (bfloat && (to.bits == 8 || from.bits == 8)) in.reject({"bf16 does not convert to or from bytes"});
  if (to.kind == Type::bfloat) in.need(from == f32 ? ampere : hopper);
  if (from.kind == Type::bfloat) in.need(to == f32 && !in.has("ftz") ? Level{80, 71} : hopper);
}

void lower_convert(Instruction& in) {
  const Type to = in.type(0), from = in.type(1);
  in.expect_operands(2);
  check_modifiers(in, to, from);
  const Value destination = in.destination(in.operand(0), to, to.is_integer() ? Fit::or_wider : Fit::exact);
  Value value = in.source(in.operand(1), from, from.is_integer() ? Fit::or_wider : Fit::exact);
  if (to.is_integer() && from.is_integer()) {
    value = in.has("sat") ? saturated(in.build, value, from, to) : extended(in.build, value, from, to.bits);
    return extend_into(in.build, destination, value, to);
  }
  value = real_source(in, value, from, to);
  if (const int direction = in.which({"rni", "rzi", "rmi", "rpi"}); direction >= 0)
    value = in.build.apply(value.bits == 64 ? to_integral<double>[direction] : to_integral<float>[direction],
                           { value });
  extend_into(in.build, destination, real_result(in, value, to), to);
}

void lower_convert_pair(Instruction& in) {
  in.expect_operands(3);
  const Values elements{clamp_result(in, in.source(2, f32)), clamp_result(in, in.source(1, f32))};
  in.result(narrow(in.build, elements, in.type(), rounding_of(in)));
}

/// Rounds to nearest, with ties away from zero.
uint32_t to_tf32(float x) {
  const auto bits = std::bit_cast<uint32_t>(x);
  return (std::isfinite(x) ? bits + 0x1000 : bits) & ~0x1fffU;
}

template <class T>
uint32_t pack_saturated(int32_t high, int32_t low, uint32_t rest) {
  const auto fit = [](int32_t x) -> uint32_t {
    return static_cast<uint8_t>(
        std::clamp<int32_t>(x, std::numeric_limits<T>::min(), std::numeric_limits<T>::max()));
  };
  return rest << 16 | fit(high) << 8 | fit(low);
}

} // namespace

void extend_into(Builder& build, Value destination, Value value, Type type) {
  build.move(destination, extended(build, value, type, destination.bits));
}

void add_conversion_forms(Forms& forms) {
  const std::string types = " u8|u16|u32|u64|s8|s16|s32|s64|f16|bf16|f32|f64";
  forms.add({{"cvt rn|rz|rm|rp|rni|rzi|rmi|rpi? ftz? sat?" + types + types, lower_convert},
             {"cvt rn|rz relu f16|bf16 f32", lower_convert},
             {"cvt rn|rz relu? f16x2|bf16x2 f32", lower_convert_pair},
             {"cvt rna tf32 f32", lanewise<to_tf32>},
             {"cvt pack sat s8 s32 b32", lanewise<pack_saturated<int8_t>>},
             {"cvt pack sat u8 s32 b32", lanewise<pack_saturated<uint8_t>>}});
}

} // namespace ptxsim
