#include "tests/ptxsim/syntax/tree.h"

#include <utility>

namespace ptxsim {

std::optional<Type> type_named(std::string_view word) {
  using enum Type::Kind;
  static constexpr std::pair<std::string_view, Type> types[] = {{"b8", {untyped, 8}},
                                                                {"b16", b16},
                                                                {"b32", b32},
                                                                {"b64", b64},
                                                                {"u8", {unsigned_int, 8}},
                                                                {"u16", {unsigned_int, 16}},
                                                                {"u32", {unsigned_int, 32}},
                                                                {"u64", {unsigned_int, 64}},
                                                                {"s8", {signed_int, 8}},
                                                                {"s16", {signed_int, 16}},
                                                                {"s32", {signed_int, 32}},
                                                                {"s64", {signed_int, 64}},
                                                                {"f16", {half, 16}},
                                                                {"f16x2", {half, 32}},
                                                                {"bf16", {bfloat, 16}},
                                                                {"bf16x2", {bfloat, 32}},
                                                                {"f32", f32},
                                                                {"f64", f64},
                                                                {"tf32", {tf32, 32}},
                                                                {"pred", pred}};
  for (const auto& [name, type] : types)
    if (name == word) return type;
  return std::nullopt;
}

std::optional<Space> space_named(std::string_view word) {
  static constexpr std::pair<std::string_view, Space> spaces[] = {
      {"global", Space::global}, {"const", Space::constant},
      {"shared", Space::shared}, {"shared::cta", Space::shared},
      {"local", Space::local},   {"param", Space::param},
      {"reg", Space::reg},       {"shared::cluster", Space::shared}};
  for (const auto& [name, space] : spaces)
    if (name == word) return space;
  return std::nullopt;
}

} // namespace ptxsim
