// The table of instruction forms, in which an opcode finds its meaning.
#pragma once

#include "tests/ptxsim/lower/builder.h"

#include <unordered_map>

namespace ptxsim {

class Instruction;
using Lower = void (*)(Instruction&);

/// Lowers `d = operation(a, b, ...)`, with registers of exactly the operation's widths.
void lower_plain(Instruction& in);

struct Form {
  Form(std::string pattern, Operation operation, Lower lower = lower_plain, Level needs = {})
      : pattern(std::move(pattern)), operation(operation), lower(lower), needs(needs) {}
  Form(std::string pattern, Lower lower, Level needs = {}) : Form(std::move(pattern), {}, lower, needs) {}

  /// The mnemonic, then groups such as `lo|hi`, or `ftz?` if one is optional. Each word of an opcode must be
  /// taken by a group. Types and layouts count by their order; other words may stand anywhere.
  std::string pattern;
  Operation operation;
  Lower lower;
  Level needs;
};

struct Opcode {
  const Form* form;
  std::vector<std::string_view> words;
  std::vector<Type> types;
};

class Forms {
public:
  /// Each pattern gets the suffix as one more group.
  void add(std::initializer_list<Form> forms, std::string_view suffix = "");
  /// Finds the first form that matches.
  std::optional<Opcode> find(std::string_view opcode) const;

private:
  std::unordered_map<std::string, std::vector<Form>> by_mnemonic_;
};

} // namespace ptxsim
