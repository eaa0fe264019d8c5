// What names mean within a pair of braces.
#pragma once

#include "tests/ptxsim/lower/builder.h"

#include <unordered_map>

namespace ptxsim {

struct Symbol {
  enum Kind : uint8_t { reg, special, variable, label };
  Kind kind = reg;
  /// The register, or the variable's address in its space.
  Value value;
  Space space = Space::reg;
  /// This is where a kernel's parameter lies among the arguments.
  Extent parameter;
  Label target{};
  const Statement* statement = nullptr;
};

class Scope {
public:
  /// The module's scope, or one within another.
  explicit Scope(Builder& build) : build_(build) {}
  explicit Scope(Scope* outer) : return_label(outer->return_label), build_(outer->build_), outer_(outer) {}

  void define(std::string_view name, const Symbol& symbol, int line);
  /// A variable gets its storage when it is first named, so that what a kernel does not use costs nothing.
  void declare(const Variable& variable);
  const Symbol& find(std::string_view name, int line);

  /// This is where `ret` goes, within a function that is not the kernel.
  std::optional<Label> return_label;

private:
  const Variable* declaration_of(std::string_view name) const;
  Symbol realise(const Variable& variable);

  Builder& build_;
  Scope* outer_ = nullptr;
  std::unordered_map<std::string_view, Symbol> symbols_;
  std::unordered_map<std::string_view, const Variable*> declared_, numbered_;
};

} // namespace ptxsim
