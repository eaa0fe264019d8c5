// Moves, logic, shifts and bit fields.
#include "tests/ptxsim/isa/isa.h"

#include <algorithm>

namespace ptxsim {
namespace {

template <class T>
constexpr uint32_t width = 8 * sizeof(T);

template <class T>
T bit_and(T a, T b) {
  return a & b;
}
template <class T>
T bit_or(T a, T b) {
  return a | b;
}
template <class T>
T bit_xor(T a, T b) {
  return a ^ b;
}
template <class T>
T bit_not(T a) {
  return ~a;
}
template <class T>
T choose(T a, T b, bool first) {
  return first ? a : b;
}
template <class T>
T shift_left(T a, uint32_t n) {
  return n < width<T> ? a << n : 0;
}
template <class T>
uint32_t ones(T a) {
  return std::popcount(a);
}
template <class T>
uint32_t leading_zeros(T a) {
  return std::countl_zero(a);
}

template <class T>
T shift_right(T a, uint32_t n) {
  if constexpr (std::is_signed_v<T>) return a >> std::min(n, width<T> - 1);
  return n < width<T> ? a >> n : 0;
}

template <class T>
T reversed(T a) {
  T result = 0;
  for (uint32_t i = 0; i < width<T>; ++i) result |= (a >> i & 1) << (width<T> - 1 - i);
  return result;
}

/// Finds the highest bit that is not a sign bit.
template <class T>
uint32_t find_bit(T a) {
  return std::bit_width(static_cast<std::make_unsigned_t<T>>(a < T{0} ? ~a : a)) - 1;
}

template <class T>
T extract(T a, uint32_t position, uint32_t length) {
  position &= 0xff;
  length &= 0xff;
  if (length == 0) return 0;
  const uint32_t above = width<T> - std::min(length, width<T>);
  return static_cast<T>(static_cast<std::make_unsigned_t<T>>(shift_right(a, position)) << above) >> above;
}

template <class T>
T insert(T field, T base, uint32_t position, uint32_t length) {
  position &= 0xff;
  const T mask = shift_left<T>(~shift_left(~T{0}, length & 0xff), position);
  return (base & ~mask) | (shift_left(field, position) & mask);
}

template <bool Left, bool Clamp>
uint32_t funnel(uint32_t low, uint32_t high, uint32_t n) {
  n = Clamp ? std::min(n, 32U) : n & 31;
  return (uint64_t{high} << 32 | low) >> (Left ? 32 - n : n);
}

uint32_t permute(uint32_t a, uint32_t b, uint32_t selectors) {
  uint32_t result = 0;
  for (int i = 0; i < 4; ++i, selectors >>= 4) {
    const uint32_t byte = (selectors & 4 ? b : a) >> 8 * (selectors & 3) & 0xff;
    result |= (selectors & 8 ? (byte >> 7) * 0xff : byte) << 8 * i;
  }
  return result;
}

uint32_t look_up(uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
  uint32_t result = 0;
  for (int i = 0; i < 8; ++i)
    result |= (i & 4 ? a : ~a) & (i & 2 ? b : ~b) & (i & 1 ? c : ~c) & -(table >> i & 1);
  return result;
}

template <class Part, class Whole>
Whole concatenate(Part low, Part high) {
  return low | Whole{high} << width<Part>;
}

Value pack(Builder& build, std::span<const Value> parts) {
  if (parts.size() == 1) return parts[0];
  const Value low = pack(build, parts.first(parts.size() / 2)),
              high = pack(build, parts.last(parts.size() / 2));
  static constexpr Operation joins[] = {lanewise<concatenate<uint8_t, uint16_t>>,
                                        lanewise<concatenate<uint16_t, uint32_t>>,
                                        lanewise<concatenate<uint32_t, uint64_t>>};
  return build.apply(joins[low.bits / 16].defined(Flow::if_any), {low, high});
}

void lower_move(Instruction& in) {
  in.expect_operands(2);
  const std::span<const Operand> to = in.items(0), from = in.items(1);
  const size_t count = to.size() * from.size();
  if (count == 1) return in.result(in.source(1, in.type()));
  if (in.type().kind != Type::untyped || (count != 2 && count != 4) || in.type().bytes() < count ||
      to.size() == from.size())
    in.reject({"the type does not divide into these elements"});
  const Type part{Type::untyped, static_cast<uint8_t>(in.type().bits / count)};
  if (to.size() == 1) {
    Values parts;
    for (const Operand& item : from) parts.push_back(in.source(item, part));
    return in.result(pack(in.build, parts));
  }
  const Value whole = in.source(1, in.type());
  for (unsigned i = 0; i < count; ++i) {
    Value value = i * part.bits < 32 ? whole.low() : whole.high();
    if (const unsigned shift = i * part.bits % 32)
      value = in.build.apply(lanewise<shift_right<uint32_t>>, {value, in.build.constant(shift)});
    in.build.move(in.destination(to[i], part), value);
  }
}

/// The operation of 32 bits serves anything narrower, predicates too.
constexpr Operation narrowed(Operation operation, Type type) {
  operation.result = type;
  for (Type& source : operation.sources)
    if (source == b32) source = type;
  return operation;
}

template <class T>
void add_logic(Forms& forms, std::string_view name) {
  const Type type = *type_named(name);
  forms.add({{"and", narrowed(lanewise<bit_and<T>>, type).defined(Flow::if_any)},
             {"or", narrowed(lanewise<bit_or<T>>, type).defined(Flow::if_any)},
             {"xor", narrowed(lanewise<bit_xor<T>>, type)},
             {"not", narrowed(lanewise<bit_not<T>>, type)}},
            name);
}

template <class T>
void add_bit_fields(Forms& forms) {
  using Signed = std::make_signed_t<T>;
  const std::string b = join({"b", width<T>}), u = join({"u", width<T>}), s = join({"s", width<T>});
  forms.add({{"shl " + b, lanewise<shift_left<T>>},
             {join({"shr ", b, "|", u}), lanewise<shift_right<T>>},
             {"shr " + s, lanewise<shift_right<Signed>>}});
  if constexpr (sizeof(T) > 2) {
    forms.add({{"popc", lanewise<ones<T>>},
               {"clz", lanewise<leading_zeros<T>>},
               {"brev", lanewise<reversed<T>>},
               {"bfi", lanewise<insert<T>>.defined(Flow::if_any)}},
              b);
    forms.add({{"bfind", lanewise<find_bit<T>>}, {"bfe", lanewise<extract<T>>}}, u);
    forms.add({{"bfind", lanewise<find_bit<Signed>>}, {"bfe", lanewise<extract<Signed>>}}, s);
  }
}

} // namespace

void add_bit_forms(Forms& forms) {
  for (const char* type : {"pred", "b16", "b32"}) add_logic<uint32_t>(forms, type);
  add_logic<uint64_t>(forms, "b64");
  add_bit_fields<uint16_t>(forms);
  add_bit_fields<uint32_t>(forms);
  add_bit_fields<uint64_t>(forms);
  forms.add({{"mov pred|b16|b32|b64|u16|u32|u64|s16|s32|s64|f32|f64", lower_move},
             {"selp b16|u16|s16", lanewise<choose<uint16_t>>.defined(Flow::if_selected)},
             {"selp b32|u32|s32|f32", lanewise<choose<uint32_t>>.defined(Flow::if_selected)},
             {"selp b64|u64|s64|f64", lanewise<choose<uint64_t>>.defined(Flow::if_selected)},
             {"shf l clamp b32", lanewise<funnel<true, true>>},
             {"shf l wrap b32", lanewise<funnel<true, false>>},
             {"shf r clamp b32", lanewise<funnel<false, true>>},
             {"shf r wrap b32", lanewise<funnel<false, false>>},
             {"prmt b32", lanewise<permute>.defined(Flow::if_any)},
             {"lop3 b32", lanewise<look_up>.defined(Flow::if_any)}});
}

} // namespace ptxsim
