// One instruction, as its form sees it while emitting steps.
#pragma once

#include "tests/ptxsim/error.h"
#include "tests/ptxsim/lower/form.h"
#include "tests/ptxsim/lower/scope.h"

namespace ptxsim {

/// Only loads, stores and conversions take registers that are wider than their type.
enum class Fit : uint8_t { exact, or_wider };

struct Address {
  Space space;
  /// The two halves of the base.
  Value low, high;
  int64_t offset;
};

class Instruction {
public:
  Instruction(const Statement& statement, const Opcode& opcode, Level level, Scope& scope, Builder& build)
      : build(build), scope(scope), statement_(statement), opcode_(opcode), level_(level) {}

  const Operation& operation() const { return opcode_.form->operation; }
  bool has(std::string_view word) const;
  /// Gives the position of the first of these that the opcode has, or -1.
  int which(std::initializer_list<std::string_view> words) const;
  Type type(size_t index = 0) const { return opcode_.types.at(index); }
  Space space() const;
  uint16_t used_bytes() const { return statement_.used_bytes; }
  void need(Level level) const;

  size_t operand_count() const { return statement_.operands.size(); }
  void expect_operands(size_t count) const;
  const Operand& operand(size_t index) const;
  /// Gives the members of `{a, b}` or `a|b`, or else the operand alone.
  std::span<const Operand> items(size_t index) const;
  std::span<const Operand> items(size_t index, size_t count) const;
  int64_t immediate(size_t index) const;

  const Symbol& symbol(const Operand& operand, Symbol::Kind kind);
  Value source(const Operand& operand, Type type, Fit fit = Fit::exact);
  Value source(size_t index, Type type) { return source(operand(index), type); }
  Value destination(const Operand& operand, Type type, Fit fit = Fit::exact);
  Value destination(size_t index, Type type) { return destination(operand(index), type); }
  /// Writes the first operand.
  void result(Value value) { build.move(destination(0, {Type::untyped, value.bits}), value); }
  Address address(size_t index, Space space);

  [[noreturn]] void reject(Message message) const;

  Builder& build;
  Scope& scope;

private:
  Value fitted(const Operand& operand, Value value, Type type, Fit fit) const;

  const Statement& statement_;
  const Opcode& opcode_;
  Level level_;
};

/// Gives the bits of a literal as a value of a type, if it can be one.
std::optional<uint64_t> literal_bits(const Operand& literal, Type type);

} // namespace ptxsim
