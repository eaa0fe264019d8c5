#include "compiler/ir/parse.h"

#include <mlir/Parser/Parser.h>

namespace fhc {

std::unique_ptr<mlir::MLIRContext> make_context() {
  auto context = std::make_unique<mlir::MLIRContext>(mlir::MLIRContext::Threading::DISABLED);
  context->loadDialect<FhDialect>();
  return context;
}

mlir::OwningOpRef<ModuleOp> parse_model(StringRef text, mlir::MLIRContext& context) {
  std::string error;
  const mlir::ScopedDiagnosticHandler keep_first(&context, [&](mlir::Diagnostic& diagnostic) {
    if (error.empty()) llvm::raw_string_ostream(error) << diagnostic.getLocation() << ": " << diagnostic;
  });
  mlir::OwningOpRef<ModuleOp> model = mlir::parseSourceString<ModuleOp>(text, &context);
  if (!model) throw std::runtime_error(error);
  return model;
}

} // namespace fhc
