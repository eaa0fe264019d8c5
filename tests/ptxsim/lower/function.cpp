#include "tests/ptxsim/lower/function.h"

#include "tests/ptxsim/lower/instruction.h"

#include <algorithm>

namespace ptxsim {
namespace {

constexpr int max_call_depth = 16;

class Walker {
public:
  Walker(Kernel& kernel, Unit& unit) : unit_(unit), build_(kernel), module_scope_(build_) {
    for (const Variable& variable : unit.tree.variables) {
      const auto placed = unit.variables.find(variable.name);
      if (placed == unit.variables.end())
        module_scope_.declare(variable);
      else
        module_scope_.define(variable.name,
                             {Symbol::variable, build_.constant(placed->second->base, 64), variable.space},
                             variable.line);
    }
  }

  void entry(const Function& function) {
    Scope scope(&module_scope_);
    for (const Variable& parameter : function.parameters) {
      const Extent extent{build_.place_parameter(parameter), parameter.bytes};
      scope.define(parameter.name,
                   {Symbol::variable, build_.constant(extent.offset, 64), Space::param, extent},
                   parameter.line);
    }
    body(function.body, scope);
    build_.finish();
  }

private:
  void body(const Body& contents, Scope& outer) {
    Scope scope(&outer);
    for (const Variable& variable : contents.variables) scope.declare(variable);
    for (const Statement& s : contents.statements)
      if (s.kind == Statement::label)
        scope.define(s.name, {.kind = Symbol::label, .target = build_.new_label(), .statement = &s}, s.line);
    for (const Statement& s : contents.statements) {
      if (s.kind == Statement::label) build_.place(scope.find(s.name, s.line).target);
      if (s.kind == Statement::nested) body(s.body, scope);
      if (s.kind == Statement::instruction) guarded(s, scope);
    }
  }

  /// A guard becomes a branch around its instruction, so no step needs to know of guards.
  void guarded(const Statement& s, Scope& scope) {
    build_.begin_instruction(s.line);
    if (!s.guard) return instruction(s, scope);
    const Symbol& guard = scope.find(s.guard->name, s.line);
    if (guard.value.bits != 1) reject(s.line, {s.guard->name, " is not a predicate"});
    if ((s.name == "bra" || s.name == "bra.uni") && s.operands.size() == 1) {
      const Symbol& label = scope.find(s.operands[0].name, s.line);
      if (label.kind != Symbol::label) reject(s.line, {s.operands[0].name, " is not a label"});
      build_.jump_if(guard.value, !s.guard->negated, label.target);
      return build_.end_instruction();
    }
    const Label after = build_.new_label();
    build_.jump_if(guard.value, s.guard->negated, after);
    instruction(s, scope);
    build_.place(after);
  }

  void instruction(const Statement& s, Scope& scope) {
    if (s.name == "call" || s.name == "call.uni") return call(s, scope);
    const Opcode& opcode = opcode_of(s);
    Instruction in(s, opcode, unit_.tree.level, scope, build_);
    in.need(opcode.form->needs);
    opcode.form->lower(in);
    build_.end_instruction();
  }

  const Opcode& opcode_of(const Statement& s) {
    if (const auto known = unit_.opcodes.find(s.name); known != unit_.opcodes.end()) return known->second;
    const std::optional<Opcode> opcode = unit_.forms.find(s.name);
    if (!opcode) reject(s.line, {"unknown instruction ", s.name});
    return unit_.opcodes[s.name] = *opcode;
  }

  /// `call (results), name, (arguments)`: the callee's parameters become other names for the caller's.
  void call(const Statement& s, Scope& caller) {
    const size_t at = !s.operands.empty() && s.operands[0].kind == Operand::list;
    const std::string_view name = at < s.operands.size() ? s.operands[at].name : "";
    const std::vector<Function>& functions = unit_.tree.functions;
    const auto callee = std::find_if(functions.begin(), functions.end(),
                                     [&](const Function& f) { return f.name == name && !f.is_entry; });
    if (callee == functions.end()) reject(s.line, {"the module does not define the function ", name});
    if (++call_depth_ > max_call_depth) reject(s.line, {"calls recurse, or nest too deeply"});

    Scope scope(&module_scope_);
    const auto bind = [&](const std::vector<Variable>& formal, const std::vector<Operand>& actual) {
      if (formal.size() != actual.size()) reject(s.line, {"the call does not match ", name});
      for (size_t i = 0; i < formal.size(); ++i) {
        const Symbol& symbol = caller.find(actual[i].name, s.line);
        if (formal[i].space != Space::param || symbol.space != Space::local)
          reject(s.line, {"only .param variables can be passed"});
        scope.define(formal[i].name, symbol, s.line);
      }
    };
    const std::vector<Operand> none;
    bind(callee->results, at == 1 ? s.operands[0].items : none);
    bind(callee->parameters, at + 1 < s.operands.size() ? s.operands[at + 1].items : none);
    scope.return_label = build_.new_label();
    body(callee->body, scope);
    build_.place(*scope.return_label);
    --call_depth_;
  }

  Unit& unit_;
  Builder build_;
  Scope module_scope_;
  int call_depth_ = 0;
};

} // namespace

Kernel lower_kernel(const Function& entry, Unit& unit) {
  Kernel kernel{.name = std::string(entry.name),
                .max_threads = entry.max_threads,
                .required_threads = entry.required_threads,
                .resident_blocks = entry.resident_blocks};
  Walker(kernel, unit).entry(entry);
  return kernel;
}

} // namespace ptxsim
