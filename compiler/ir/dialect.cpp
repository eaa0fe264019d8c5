// Registers the dialect, and reads and writes its tensor types and extents.
#include "compiler/ir/dialect.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/DialectImplementation.h>

#include "compiler/ir/dialect-defs.inc"
#include "compiler/ir/enum-defs.inc"
#include "compiler/ir/op-interface-defs.inc"
#define GET_TYPEDEF_CLASSES
#include "compiler/ir/typedef-defs.inc"
#define GET_ATTRDEF_CLASSES
#include "compiler/ir/attrdef-defs.inc"

llvm::hash_code fh::hash_value(const Dim& dim) {
  llvm::hash_code hash = llvm::hash_value(dim.constant());
  for (const Dim::Term& term : dim.terms())
    hash = llvm::hash_combine(hash, term.coefficient, llvm::StringRef(term.factors[0].symbol.name.view()));
  return hash;
}

llvm::hash_code fh::hash_value(const Type& type) {
  return llvm::hash_combine(type.dtype, llvm::hash_combine_range(type.shape));
}

namespace fhc {
namespace {

using mlir::AsmParser;
using mlir::ParseResult;

/// Runs arithmetic on extents, whose refusals must not unwind through MLIR.
ParseResult guarded(AsmParser& parser, function_ref<void()> compute) {
  try {
    compute();
    return mlir::success();
  } catch (const fh::ModelError& error) {
    return parser.emitError(parser.getNameLoc(), error.what());
  }
}

// symbol := name `(` min `,` max `)`
ParseResult parse_symbol(AsmParser& parser, Dim& result) {
  StringRef name;
  fh::Symbol symbol;
  if (parser.parseKeyword(&name) || parser.parseLParen() || parser.parseInteger(symbol.min) ||
      parser.parseComma() || parser.parseInteger(symbol.max) || parser.parseRParen())
    return mlir::failure();
  symbol.name = std::string_view(name);
  result = Dim(symbol);
  return mlir::success();
}

// factor := integer | symbol | `(` symbol `+` integer `)` `floordiv` integer
ParseResult parse_factor(AsmParser& parser, Dim& result) {
  int64_t number = 0;
  if (const mlir::OptionalParseResult parsed = parser.parseOptionalInteger(number); parsed.has_value()) {
    result = number;
    return *parsed;
  }
  if (parser.parseOptionalLParen()) return parse_symbol(parser, result);
  int64_t divisor = 1;
  if (parse_symbol(parser, result) || parser.parsePlus() || parser.parseInteger(number) ||
      parser.parseRParen() || parser.parseKeyword("floordiv") || parser.parseInteger(divisor))
    return mlir::failure();
  return guarded(parser, [&] { result = (result + number) / divisor; });
}

// dim := `-`? term ((`+` | `-`) term)*      term := factor (`*` factor)*
ParseResult parse_dim(AsmParser& parser, Dim& sum) {
  bool negative = succeeded(parser.parseOptionalMinus());
  do {
    Dim term = negative ? -1 : 1;
    do {
      Dim factor;
      if (parse_factor(parser, factor) || guarded(parser, [&] { term = term * factor; }))
        return mlir::failure();
    } while (succeeded(parser.parseOptionalStar()));
    if (guarded(parser, [&] { sum = sum + term; })) return mlir::failure();
    negative = succeeded(parser.parseOptionalMinus());
  } while (negative || succeeded(parser.parseOptionalPlus()));
  return mlir::success();
}

} // namespace

void FhDialect::initialize() {
  addTypes<TensorType>();
  addAttributes<DimAttr, PlaceAttr, ComputeAttr, RoleAttr>();
  addOperations<
#define GET_OP_LIST
#include "compiler/ir/op-defs.inc"
      >();
}

mlir::Type TensorType::parse(AsmParser& parser) {
  StringRef name;
  if (parser.parseLess() || parser.parseKeyword(&name)) return {};
  const std::optional<DType> dtype = fh::dtype_named(name);
  if (!dtype) {
    parser.emitError(parser.getCurrentLocation(), "unknown element type ") << name;
    return {};
  }
  fh::Type type{*dtype, {}};
  const auto parse_extent = [&] {
    type.shape.push_back({});
    return parse_dim(parser, type.shape.back());
  };
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, parse_extent) || parser.parseGreater() ||
      guarded(parser, [&] { fh::rules::require_within_limits(type); }))
    return {};
  return get(parser.getContext(), type);
}

void TensorType::print(mlir::AsmPrinter& printer) const {
  printer << '<' << getValue().spelling(true).view() << '>';
}

mlir::Attribute DimAttr::parse(AsmParser& parser, mlir::Type /*unused*/) {
  Dim dim;
  if (parser.parseLess() || parse_dim(parser, dim) || parser.parseGreater()) return {};
  return get(parser.getContext(), dim);
}

void DimAttr::print(mlir::AsmPrinter& printer) const {
  printer << '<' << getValue().spelling(true).view() << '>';
}

} // namespace fhc
