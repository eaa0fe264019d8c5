// A PTX module as it is written. Names point into its text.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace ptxsim {

enum class Space : uint8_t { generic, global, constant, shared, local, param, reg };

struct Type {
  enum Kind : uint8_t { untyped, unsigned_int, signed_int, real, half, bfloat, tf32, predicate };
  Kind kind = untyped;
  uint8_t bits = 0;

  unsigned bytes() const { return bits / 8; }
  bool is_integer() const { return kind == unsigned_int || kind == signed_int; }
  bool is_half() const { return kind == half || kind == bfloat; }
  bool operator==(const Type&) const = default;
};
inline constexpr Type b16{Type::untyped, 16}, b32{Type::untyped, 32}, b64{Type::untyped, 64};
inline constexpr Type f32{Type::real, 32}, f64{Type::real, 64}, pred{Type::predicate, 1};

/// Both take the word without its dot.
std::optional<Type> type_named(std::string_view word);
std::optional<Space> space_named(std::string_view word);

struct Operand {
  enum Kind : uint8_t {
    symbol,   // name + value
    generic,  // generic(name) + value
    integer,  // value
    f32_bits, // value
    f64_bits, // value
    address,  // [name + value], where the name may be empty, or [name, {items}]
    list,     // {items} or (items)
    pair,     // items[0] | items[1]
  };
  Kind kind = symbol;
  bool negated = false;
  std::string_view name;
  int64_t value = 0;
  std::vector<Operand> items;
};

struct Variable {
  int line = 0;
  Space space = Space::reg;
  Type type;
  std::string_view name;
  bool external = false;
  uint64_t alignment = 1;
  uint64_t bytes = 0;
  /// This is the n of `%r<n>`, which declares n registers, and otherwise 0.
  uint64_t numbered = 0;
  std::vector<Operand> initial;
};

struct Statement;

/// What stands between braces.
struct Body {
  std::vector<Variable> variables;
  std::vector<Statement> statements;
};

struct Statement {
  enum Kind : uint8_t { instruction, label, nested };
  Kind kind = instruction;
  int line = 0;
  /// The opcode with its modifiers, or the label.
  std::string_view name;
  std::optional<Operand> guard;
  /// A load gets this from a `.pragma "used_bytes_mask N"` before it.
  uint16_t used_bytes = 0xffff;
  /// A label has its `.branchtargets` here.
  std::vector<Operand> operands;
  Body body;
};

using Dim3 = std::array<uint32_t, 3>;
inline uint64_t volume(const Dim3& size) { return uint64_t{size[0]} * size[1] * size[2]; }

struct Function {
  std::string_view name;
  bool is_entry = false;
  std::vector<Variable> results, parameters;
  std::optional<Dim3> max_threads, required_threads;
  /// This comes from `.minnctapersm`, and is otherwise 0.
  uint32_t resident_blocks = 0;
  Body body;
};

/// A target, or what an instruction needs of one: sm_80 with PTX 7.0 is {80, 70}.
struct Level {
  int sm = 0;
  int version = 0;
  /// If set, the target is one like sm_90a, which runs on that architecture alone.
  bool specific = false;
};

struct Tree {
  Level level;
  std::vector<Variable> variables;
  /// Only functions with a body are listed.
  std::vector<Function> functions;
};

Tree parse(std::string_view text);

} // namespace ptxsim
