// Integer arithmetic.
#include "tests/ptxsim/isa/isa.h"

#include <algorithm>

namespace ptxsim {
namespace {

template <class T>
using Unsigned = std::make_unsigned_t<T>;
template <class Short, class Int, class Long, class T>
using BySize = std::conditional_t<sizeof(T) == 2, Short, std::conditional_t<sizeof(T) == 4, Int, Long>>;
template <class T>
using Wide = std::conditional_t<std::is_signed_v<T>, BySize<int32_t, int64_t, __int128_t, T>,
                                BySize<uint32_t, uint64_t, __uint128_t, T>>;

// Operations that wrap around take only unsigned types, in which C++ defines that.
template <class T>
T plus(T a, T b) {
  return a + b;
}
template <class T>
T minus(T a, T b) {
  return a - b;
}
template <class T>
T negate(T a) {
  return 0U - a;
}
template <class T>
T mul_lo(T a, T b) {
  return Wide<T>{a} * b;
}
template <class T>
T mad_lo(T a, T b, T c) {
  return mul_lo(a, b) + c;
}

template <class T>
Wide<T> mul_wide(T a, T b) {
  return Wide<T>{a} * b;
}
template <class T>
Wide<T> mad_wide(T a, T b, Wide<T> c) {
  return plus<Unsigned<Wide<T>>>(mul_wide(a, b), c);
}
template <class T>
T mul_hi(T a, T b) {
  return mul_wide(a, b) >> 8 * sizeof(T);
}
template <class T>
T mad_hi(T a, T b, T c) {
  return plus<Unsigned<T>>(mul_hi(a, b), c);
}
template <class T>
T lesser(T a, T b) {
  return std::min(a, b);
}
template <class T>
T greater(T a, T b) {
  return std::max(a, b);
}
template <class T, T (*pick)(T, T)>
T rectified(T a, T b) {
  return std::max<T>(pick(a, b), 0);
}
template <class T>
T magnitude(T a) {
  return a < 0 ? negate<Unsigned<T>>(a) : a;
}

template <class T>
T quotient(T a, T b) {
  if (b == 0) return ~T{0};
  return std::is_signed_v<T> && b == static_cast<T>(-1) ? negate<Unsigned<T>>(a) : a / b;
}

template <class T>
T modulo(T a, T b) {
  if (b == 0) return ~T{0};
  return std::is_signed_v<T> && b == static_cast<T>(-1) ? 0 : a % b;
}

template <int Sign>
int32_t add_saturated(int32_t a, int32_t b) {
  return std::clamp<int64_t>(a + int64_t{b} * Sign, INT32_MIN, INT32_MAX);
}

template <class T, T (*Function)(T, T)>
uint32_t on_halves(uint32_t a, uint32_t b) {
  return static_cast<uint16_t>(Function(a, b)) | static_cast<uint32_t>(Function(a >> 16, b >> 16)) << 16;
}

/// Computes dp4a and dp2a, which multiply the elements of `a` by as many bytes of `b`, from byte `First` on.
template <class A, class B, int First>
uint32_t dot(uint32_t a, uint32_t b, uint32_t sum) {
  for (unsigned i = 0; i < 4 / sizeof(A); ++i)
    sum += static_cast<A>(a >> 8 * sizeof(A) * i) * static_cast<B>(b >> 8 * (First + i));
  return sum;
}

template <class T>
T add_carry(T a, T b, bool carry) {
  return a + b + carry;
}
template <class T>
T sub_borrow(T a, T b, bool borrow) {
  return a - b - borrow;
}
template <class T>
bool carries(T a, T b, bool carry) {
  return carry ? a + b + 1 <= a : a + b < a;
}
template <class T>
bool borrows(T a, T b, bool borrow) {
  return borrow ? a <= b : a < b;
}

template <auto CarryOut>
void lower_with_carry(Instruction& in) {
  in.expect_operands(3);
  const bool takes_carry = in.has("addc") || in.has("subc");
  const Values sources{in.source(1, in.type()), in.source(2, in.type()),
                       takes_carry ? in.build.carry() : in.build.constant(0)};
  const Value sum = in.build.apply(in.operation(), sources);
  if (in.has("cc")) in.build.move(in.build.carry(), in.build.apply(lanewise<CarryOut>, sources));
  in.result(sum);
}

template <class T>
void add_by_sign(Forms& forms, std::string_view type) {
  forms.add({{"mul hi", lanewise<mul_hi<T>>},
             {"mad hi", lanewise<mad_hi<T>>},
             {"div", lanewise<quotient<T>>},
             {"rem", lanewise<modulo<T>>},
             {"min", lanewise<lesser<T>>},
             {"max", lanewise<greater<T>>}},
            type);
  if constexpr (sizeof(T) < 8)
    forms.add({{"mul wide", lanewise<mul_wide<T>>}, {"mad wide", lanewise<mad_wide<T>>}}, type);
}

template <class T>
void add_by_width(Forms& forms) {
  using Signed = std::make_signed_t<T>;
  const std::string u = join({"u", 8 * sizeof(T)}), s = join({"s", 8 * sizeof(T)}), both = join({u, "|", s});
  forms.add({{"add", lanewise<plus<T>>},
             {"sub", lanewise<minus<T>>},
             {"mul lo", lanewise<mul_lo<T>>},
             {"mad lo", lanewise<mad_lo<T>>}},
            both);
  forms.add({{"neg", lanewise<negate<T>>}, {"abs", lanewise<magnitude<Signed>>}}, s);
  add_by_sign<T>(forms, u);
  add_by_sign<Signed>(forms, s);
  if constexpr (sizeof(T) > 2)
    forms.add({{"add|addc cc?", lanewise<add_carry<T>>, lower_with_carry<carries<T>>},
               {"sub|subc cc?", lanewise<sub_borrow<T>>, lower_with_carry<borrows<T>>}},
              both);
}

template <class A8, class A16, class B8>
void add_dots(Forms& forms, std::string_view types) {
  forms.add({{"dp4a", lanewise<dot<A8, B8, 0>>},
             {"dp2a lo", lanewise<dot<A16, B8, 0>>},
             {"dp2a hi", lanewise<dot<A16, B8, 2>>}},
            types);
}

} // namespace

void add_integer_forms(Forms& forms) {
  add_by_width<uint16_t>(forms);
  add_by_width<uint32_t>(forms);
  add_by_width<uint64_t>(forms);
  add_dots<uint8_t, uint16_t, uint8_t>(forms, "u32 u32");
  add_dots<uint8_t, uint16_t, int8_t>(forms, "u32 s32");
  add_dots<int8_t, int16_t, uint8_t>(forms, "s32 u32");
  add_dots<int8_t, int16_t, int8_t>(forms, "s32 s32");
  constexpr Level pairs{90, 80};
  forms.add(
      {{"add sat s32", lanewise<add_saturated<1>>},
       {"sub sat s32", lanewise<add_saturated<-1>>},
       {"add s16x2|u16x2", lanewise<on_halves<uint16_t, plus>>, lower_plain, pairs},
       {"min relu s32", lanewise<rectified<int32_t, lesser>>, lower_plain, pairs},
       {"max relu s32", lanewise<rectified<int32_t, greater>>, lower_plain, pairs},
       {"min relu s16x2", lanewise<on_halves<int16_t, rectified<int16_t, lesser>>>, lower_plain, pairs},
       {"max relu s16x2", lanewise<on_halves<int16_t, rectified<int16_t, greater>>>, lower_plain, pairs},
       {"min s16x2", lanewise<on_halves<int16_t, lesser>>, lower_plain, pairs},
       {"min u16x2", lanewise<on_halves<uint16_t, lesser>>, lower_plain, pairs},
       {"max s16x2", lanewise<on_halves<int16_t, greater>>, lower_plain, pairs},
       {"max u16x2", lanewise<on_halves<uint16_t, greater>>, lower_plain, pairs}});
}

} // namespace ptxsim
