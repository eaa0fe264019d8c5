// The element-wise functions, as one table that the DSL, the dialect and the passes all read.
#pragma once

#include "fh/core/type.h"

namespace fh {

// clang-format off
enum class Function : uint8_t {
  neg, abs, floor, round, sqrt, exp, expm1, log, log1p, tanh, sigmoid, erf, sin, cos,
  add, sub, mul, div, rem, pow, max, min,
  eq, ne, lt, le,
  bit_and, bit_or, bit_xor, shl, shr,
  select,
};
// clang-format on

/// A domain is the set of element types that a function takes.
enum class Domain : uint8_t { any, numbers, floats, integers, bits };

struct FunctionInfo {
  std::string_view name;
  int64_t arity;
  Domain domain;
  bool is_costly = false; ///< takes many instructions, so it is worth storing rather than recomputing
};

inline constexpr std::array<FunctionInfo, 32> functions = {{
    {"neg", 1, Domain::numbers},
    {"abs", 1, Domain::numbers},
    {"floor", 1, Domain::floats},
    {"round", 1, Domain::floats}, // ties go to the even number
    {"sqrt", 1, Domain::floats, true},
    {"exp", 1, Domain::floats, true},
    {"expm1", 1, Domain::floats, true},
    {"log", 1, Domain::floats, true},
    {"log1p", 1, Domain::floats, true},
    {"tanh", 1, Domain::floats, true},
    {"sigmoid", 1, Domain::floats, true},
    {"erf", 1, Domain::floats, true},
    {"sin", 1, Domain::floats, true},
    {"cos", 1, Domain::floats, true},
    {"add", 2, Domain::numbers}, // integers wrap
    {"sub", 2, Domain::numbers},
    {"mul", 2, Domain::numbers},
    {"div", 2, Domain::numbers, true},  // integers round toward zero, and x / 0 is 0
    {"rem", 2, Domain::integers, true}, // has the dividend's sign, and x % 0 is 0
    {"pow", 2, Domain::floats, true},
    {"max", 2, Domain::numbers}, // NaN if either is
    {"min", 2, Domain::numbers},
    {"eq", 2, Domain::any},
    {"ne", 2, Domain::any},
    {"lt", 2, Domain::numbers},
    {"le", 2, Domain::numbers},
    {"and", 2, Domain::bits},
    {"or", 2, Domain::bits},
    {"xor", 2, Domain::bits},
    {"shl", 2, Domain::integers}, // a count outside [0, width) gives 0
    {"shr", 2, Domain::integers}, // shifts zeros in
    {"select", 3, Domain::any},   // condition, then, else
}};

constexpr const FunctionInfo& info(Function function) { return functions[static_cast<size_t>(function)]; }

constexpr std::optional<Function> function_named(std::string_view name) {
  for (size_t i = 0; i < functions.size(); ++i)
    if (functions[i].name == name) return static_cast<Function>(i);
  return std::nullopt;
}

constexpr bool is_comparison(Function function) {
  return function >= Function::eq && function <= Function::le;
}

constexpr bool contains(Domain domain, DType dtype) {
  switch (domain) {
  case Domain::any: return true;
  case Domain::numbers: return dtype != boolean;
  case Domain::floats: return is_float(dtype);
  case Domain::integers: return is_integer(dtype);
  case Domain::bits: return !is_float(dtype);
  }
  return false;
}

static_assert(info(Function::select).name == "select", "the table must follow the enumeration");

} // namespace fh
