#include "compiler/driver/library/interface.h"

#include "compiler/driver/library/identifiers.h"
#include "compiler/ir/attributes.h"
#include "runtime/session/tables.h"

#include <llvm/ADT/StringExtras.h>

namespace fhc::library {

constexpr StringRef c_pattern =
#include "runtime/library/api.h.inc"
    ;
constexpr StringRef cpp_pattern =
#include "runtime/library/api.hpp.inc"
    ;
constexpr StringRef text_pattern =
#include "runtime/library/text.h.inc"
    ;

namespace {

bool is_in_identifier(char letter) { return llvm::isAlnum(letter) || letter == '_'; }

/// Lists what follows `prefix` in the identifiers that begin with it, and that are followed by `mark`.
std::vector<std::string> scan(StringRef pattern, StringRef prefix, StringRef mark) {
  std::vector<std::string> names;
  for (const StringRef rest : llvm::drop_begin(llvm::split(pattern, prefix))) {
    const StringRef name = rest.take_while(is_in_identifier);
    if (rest.substr(name.size()).starts_with(mark) && !llvm::is_contained(names, name))
      names.push_back(name.str());
  }
  return names;
}

/// Reserves the names that the headers already use, so that no entry's function collides with them.
Scope function_scope() {
  Scope scope;
  for (const StringRef pattern : {c_pattern, text_pattern})
    for (const std::string& name : names_in(pattern, runtime_prefix.str() + "_")) scope.reserve(name);
  for (const StringRef name : {"create", "create_on", "handle"}) scope.reserve(name);
  for (const StringRef name : text_support) scope.reserve(name);
  return scope;
}

Function function_of(EntryOp entry, std::string identifier, const std::string& prefix) {
  Scope scope;
  for (const StringRef name : {"context", "message", "call", "sizes", "inputs", "outputs", "lengths"}) {
    scope.reserve(name);
    scope.reserve((prefix + "_" + name).str());
  }
  Function function{entry, std::move(identifier)};
  if (const mlir::ArrayAttr sizes = entry.getSizesAttr())
    for (const DimAttr size : sizes.getAsRange<DimAttr>()) {
      const fh::Symbol symbol = size.getValue().terms()[0].factors[0].symbol;
      function.sizes.push_back({symbol, scope.claim(symbol.name.view(), "size")});
    }
  for (InputOp input : entry.getOps<InputOp>())
    function.inputs.push_back({input.getName().str(), type_of(input), scope.claim(input.getName(), "input"),
                               attrs::element.of(input)});
  for (OutputOp output : entry.getOps<OutputOp>())
    function.outputs.push_back({output.getName().str(), type_of(output.getValue()),
                                scope.claim(output.getName(), "output"), attrs::element.of(output)});
  return function;
}

} // namespace

std::vector<std::string> names_in(StringRef pattern, StringRef prefix) { return scan(pattern, prefix, ""); }

std::vector<std::string> functions_in(StringRef pattern) {
  return scan(pattern, runtime_prefix.str() + "_", "(");
}

Interface interface_of(ModuleOp model, const std::string& prefix) {
  Interface result{prefix};
  Scope scope = function_scope();
  for (EntryOp entry : model.getOps<EntryOp>())
    if (!entry.getPacker() && !entry.isVariant() && !entry.getSequences() &&
        entry.getName() != StringRef(fh::host::top_k_head_entry))
      result.functions.push_back(function_of(entry, scope.claim(entry.getName(), "entry"), prefix));
  return result;
}

} // namespace fhc::library
