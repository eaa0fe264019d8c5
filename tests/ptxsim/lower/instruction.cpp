#include "tests/ptxsim/lower/instruction.h"

#include "tests/ptxsim/lower/lanewise.h"

#include <algorithm>

namespace ptxsim {
namespace {

uint64_t displace(uint64_t address, uint64_t offset) { return address + offset; }

} // namespace

std::optional<uint64_t> literal_bits(const Operand& literal, Type type) {
  if (literal.kind == Operand::integer) {
    if (type == pred) return literal.value ? ~0U : 0;
    return type.kind == Type::real || type.is_half() ? std::nullopt : std::optional<uint64_t>(literal.value);
  }
  if (type.is_integer() || type.is_half() || type.bits < 32) return std::nullopt;
  if (literal.kind == Operand::f32_bits) {
    const double value = std::bit_cast<float>(static_cast<uint32_t>(literal.value));
    return type.bits == 32 ? literal.value : std::bit_cast<int64_t>(value);
  }
  if (literal.kind != Operand::f64_bits) return std::nullopt;
  const auto value = static_cast<float>(std::bit_cast<double>(literal.value));
  return type.bits == 64 ? literal.value : std::bit_cast<uint32_t>(value);
}

void lower_plain(Instruction& in) {
  const Operation& operation = in.operation();
  in.expect_operands(1 + operation.arity);
  Values sources;
  for (unsigned i = 0; i < operation.arity; ++i) sources.push_back(in.source(1 + i, operation.sources[i]));
  in.result(in.build.apply(operation, sources));
}

bool Instruction::has(std::string_view word) const {
  return std::find(opcode_.words.begin(), opcode_.words.end(), word) != opcode_.words.end();
}

int Instruction::which(std::initializer_list<std::string_view> words) const {
  for (const std::string_view& word : words)
    if (has(word)) return &word - words.begin();
  return -1;
}

Space Instruction::space() const {
  for (const std::string_view word : opcode_.words)
    if (const std::optional<Space> space = space_named(word)) return *space;
  return Space::generic;
}

void Instruction::need(Level level) const {
  if (level_.sm < level.sm || (level.specific && !level_.specific))
    reject({"needs .target sm_", level.sm, level.specific ? "a" : ""});
  if (level_.version < level.version)
    reject({"needs .version ", level.version / 10, ".", level.version % 10});
}

void Instruction::expect_operands(size_t count) const {
  if (operand_count() != count) reject({"takes ", count, " operands, not ", operand_count()});
}

const Operand& Instruction::operand(size_t index) const {
  if (index >= operand_count()) reject({"lacks an operand"});
  return statement_.operands[index];
}

std::span<const Operand> Instruction::items(size_t index) const {
  const Operand& whole = operand(index);
  return whole.items.empty() ? std::span(&whole, 1) : std::span(whole.items);
}

std::span<const Operand> Instruction::items(size_t index, size_t count) const {
  if (items(index).size() != count) reject({"operand ", index + 1, " must have ", count, " elements"});
  return items(index);
}

int64_t Instruction::immediate(size_t index) const {
  if (operand(index).kind != Operand::integer) reject({"operand ", index + 1, " must be an integer"});
  return operand(index).value;
}

const Symbol& Instruction::symbol(const Operand& operand, Symbol::Kind kind) {
  if (operand.name.empty()) reject({"expected a name"});
  const Symbol& found = scope.find(operand.name, statement_.line);
  if (found.kind != kind) reject({operand.name, " cannot stand here"});
  return found;
}

Value Instruction::fitted(const Operand& operand, Value value, Type type, Fit fit) const {
  if (value.bits != type.bits && (fit == Fit::exact || value.bits < type.bits))
    reject({operand.name, " has ", value.bits, " bits, not ", type.bits});
  return value;
}

Value Instruction::source(const Operand& operand, Type type, Fit fit) {
  if (operand.kind != Operand::symbol) {
    const std::optional<uint64_t> bits = literal_bits(operand, type);
    if (!bits) reject({"an operand does not suit the type"});
    return build.constant(*bits, type.bits);
  }
  const Symbol& found = scope.find(operand.name, statement_.line);
  if (found.kind == Symbol::variable && type.bits >= 32) {
    if (operand.value == 0) return {found.value.row, type.bits};
    return {build.apply(lanewise<displace>, {found.value, build.constant(operand.value, 64)}).row, type.bits};
  }
  if (found.kind == Symbol::label || operand.value != 0 || (operand.negated && type != pred))
    reject({operand.name, " cannot stand here"});
  const Value value = fitted(operand, found.value, type, fit);
  return operand.negated ? build.invert(value) : value;
}

Value Instruction::destination(const Operand& operand, Type type, Fit fit) {
  if (operand.kind != Operand::symbol) reject({"a result needs a register"});
  if (operand.name == "_") return build.temporary(type.bits);
  return fitted(operand, symbol(operand, Symbol::reg).value, type, fit);
}

Address Instruction::address(size_t index, Space space) {
  const Operand& place = operand(index);
  if (place.kind != Operand::address) reject({"operand ", index + 1, " must be an address"});
  const Value zero = build.constant(0);
  if (place.name.empty()) return {space, zero, zero, place.value};

  const Symbol& base = scope.find(place.name, statement_.line);
  if (base.kind == Symbol::variable) {
    const bool of_call = space == Space::param && base.space == Space::local;
    if (space != Space::generic && space != base.space && !of_call)
      reject({place.name, " is in another space"});
    return {base.space, base.value.low(), base.value.high(), place.value};
  }
  const bool may_be_short = space == Space::shared || space == Space::local;
  const Value value =
      fitted(place, symbol(place, Symbol::reg).value, may_be_short ? b32 : b64, Fit::or_wider);
  if (space == Space::param && scope.return_label) space = Space::local;
  return {space, value.low(), value.bits > 32 ? value.high() : zero, place.value};
}

void Instruction::reject(Message message) const {
  ptxsim::reject(statement_.line, {statement_.name, ": ", join(message)});
}

} // namespace ptxsim
