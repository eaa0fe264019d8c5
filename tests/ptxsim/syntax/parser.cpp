// Recursive descent over PTX. It knows directives and the shapes of operands, and no instruction.
#include "tests/ptxsim/error.h"
#include "tests/ptxsim/syntax/lexer.h"

#include <bit>
#include <charconv>
#include <utility>

namespace ptxsim {
namespace {

constexpr int max_depth = 64;
constexpr uint64_t max_variable_bytes = uint64_t{1} << 31;

class Parser : Lexer {
public:
  using Lexer::Lexer;

  Tree module() {
    Tree tree;
    header(tree);
    while (!peek().empty()) {
      if (skip_annotation()) continue;
      const bool external = accept(".extern");
      if (accept(".visible") || accept(".weak") || accept(".common")) continue;
      if (peek() == ".entry" || peek() == ".func")
        function(tree);
      else
        declaration(tree.variables, external);
    }
    return tree;
  }

private:
  void header(Tree& tree) {
    expect(".version");
    const std::string_view version = peek();
    if (version.size() != 3 || version[1] != '.') expected("a version such as 7.0");
    tree.level.version = (version[0] - '0') * 10 + (version[2] - '0');
    take();
    expect(".target");
    if (!peek().starts_with("sm_")) expected("a target such as sm_80");
    const std::string_view sm = take().substr(3);
    tree.level.specific = std::from_chars(sm.begin(), sm.end(), tree.level.sm).ptr != sm.end();
    while (accept(",")) name();
    expect(".address_size");
    expect("64");
  }

  /// Skips a hint or debugging information, which changes no result.
  bool skip_annotation() {
    if (peek() == ".loc" || peek() == ".file") {
      skip_line();
    } else if (peek() == ".pragma" || peek() == ".section") {
      const std::string_view end = take() == ".pragma" ? ";" : "}";
      if (constexpr std::string_view mask = "\"used_bytes_mask "; peek().starts_with(mask))
        used_bytes_ = Lexer(peek().substr(mask.size())).integer();
      while (!peek().empty() && peek() != end) take();
      expect(end);
    } else {
      return false;
    }
    return true;
  }

  /// Reads all of a declaration before its first name.
  Variable attributes() {
    const std::optional<Space> space = at_directive() ? space_named(peek().substr(1)) : std::nullopt;
    if (!space) expected("a declaration");
    Variable variable{.line = line(), .space = *space};
    take();
    bool of_pointee = false;
    while (at_directive()) {
      const std::string_view word = take().substr(1);
      if (word == "align") {
        const uint64_t alignment = integer();
        if (!std::has_single_bit(alignment) || alignment > 65536) reject(line(), {"bad alignment"});
        if (!of_pointee) variable.alignment = alignment;
      } else if (const std::optional<Type> type = type_named(word)) {
        variable.type = *type;
      } else if (word == "ptr") {
        of_pointee = true;
      } else if (!of_pointee || !space_named(word)) {
        reject(line(), {"unknown attribute .", word});
      }
    }
    if (variable.type.bits == 0) expected("a type");
    variable.alignment = std::max<uint64_t>(variable.alignment, variable.type.bytes());
    return variable;
  }

  Variable declarator(Variable variable) {
    variable.name = name();
    variable.bytes = variable.type.bytes();
    if (accept("<")) {
      variable.numbered = integer();
      expect(">");
    }
    while (accept("[")) {
      const uint64_t extent = peek() == "]" ? 0 : integer();
      variable.bytes *= std::min(extent, max_variable_bytes);
      if (variable.bytes >= max_variable_bytes) reject(line(), {variable.name, " is too large"});
      expect("]");
    }
    if (accept("=")) flatten(operand(0), variable.initial);
    if (variable.bytes == 0) variable.bytes = variable.initial.size() * variable.type.bytes();
    return variable;
  }

  static void flatten(Operand value, std::vector<Operand>& into) {
    if (value.kind != Operand::list) return into.push_back(std::move(value));
    for (Operand& item : value.items) flatten(std::move(item), into);
  }

  void declaration(std::vector<Variable>& into, bool external) {
    Variable common = attributes();
    common.external = external;
    do into.push_back(declarator(common));
    while (accept(","));
    expect(";");
  }

  std::vector<Variable> parameters() {
    std::vector<Variable> result;
    if (!accept("(") || accept(")")) return result;
    do result.push_back(declarator(attributes()));
    while (accept(","));
    expect(")");
    return result;
  }

  Dim3 extents() {
    Dim3 result{1, 1, 1};
    for (uint32_t& extent : result) {
      extent = integer();
      if (!accept(",")) break;
    }
    return result;
  }

  void function(Tree& tree) {
    Function f{.is_entry = take() == ".entry"};
    f.results = parameters();
    f.name = name();
    f.parameters = parameters();
    while (at_directive()) {
      if (accept(".maxntid"))
        f.max_threads = extents();
      else if (accept(".reqntid"))
        f.required_threads = extents();
      else if (accept(".minnctapersm"))
        f.resident_blocks = integer();
      else if (accept(".maxnreg"))
        integer();
      else if (!accept(".noreturn") && !skip_annotation())
        expected("a function's body");
    }
    if (accept(";")) return;
    f.body = body(0);
    tree.functions.push_back(std::move(f));
  }

  Body body(int depth) {
    if (depth > max_depth) reject(line(), {"braces nest too deeply"});
    Body result;
    expect("{");
    while (!accept("}")) {
      if (skip_annotation()) continue;
      if (at_directive())
        declaration(result.variables, false);
      else if (peek() == "{")
        result.statements.push_back({.kind = Statement::nested, .line = line(), .body = body(depth + 1)});
      else
        result.statements.push_back(statement());
    }
    return result;
  }

  Statement statement() {
    Statement result{.line = line(), .used_bytes = std::exchange(used_bytes_, 0xffff)};
    if (accept("@")) result.guard = Operand{.negated = accept("!"), .name = name()};
    result.name = name();
    if (accept(":")) {
      result.kind = Statement::label;
      if (!accept(".branchtargets")) return result;
    }
    result.operands = operands(";", 0);
    return result;
  }

  std::vector<Operand> operands(std::string_view end, int depth) {
    std::vector<Operand> result;
    if (accept(end)) return result;
    do result.push_back(operand(depth));
    while (accept(","));
    expect(end);
    return result;
  }

  int64_t offset() { return accept("+") || peek() == "-" ? integer() : 0; }

  Operand operand(int depth) {
    if (depth > max_depth) reject(line(), {"an operand nests too deeply"});
    if (accept("{")) return {.kind = Operand::list, .items = operands("}", depth + 1)};
    if (accept("(")) return {.kind = Operand::list, .items = operands(")", depth + 1)};
    if (accept("[")) {
      Operand address{.kind = Operand::address, .name = at_name() ? take() : ""};
      address.value = address.name.empty() ? integer() : offset();
      if (accept(",")) address.items = operand(depth + 1).items;
      expect("]");
      return address;
    }
    Operand result{.negated = accept("!")};
    if (!result.negated && !at_name()) return number();
    result.name = name();
    if (result.name == "generic" && accept("(")) {
      result = {.kind = Operand::generic, .name = name()};
      expect(")");
    }
    result.value = offset();
    if (accept("|")) return {.kind = Operand::pair, .items = {result, {.name = name()}}};
    return result;
  }

  uint16_t used_bytes_ = 0xffff;
};

} // namespace

Tree parse(std::string_view text) { return Parser(text).module(); }

} // namespace ptxsim
