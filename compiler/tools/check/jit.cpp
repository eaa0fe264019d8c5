#include "compiler/tools/check/jit.h"

#include "codegen/cpu/program.h"

#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/Support/SmallVectorMemoryBuffer.h>

namespace fhc {
namespace {

void succeed(llvm::Error error) {
  if (error) throw std::runtime_error(llvm::toString(std::move(error)));
}

template <typename T>
T succeed(llvm::Expected<T> result) {
  succeed(result.takeError());
  return std::move(*result);
}

} // namespace

std::shared_ptr<const fh_model> load_code(llvm::Module& code, const cpu::Target& target) {
  llvm::SmallVector<char> bytes;
  llvm::raw_svector_ostream out(bytes);
  cpu::write_machine_code(code, target, MachineCode::object, out);
  const std::shared_ptr<llvm::orc::LLJIT> jit = succeed(llvm::orc::LLJITBuilder().create());
  succeed(jit->addObjectFile(std::make_unique<llvm::SmallVectorMemoryBuffer>(std::move(bytes), false)));
  return {jit, succeed(jit->lookup("fh_compiled_model")).toPtr<const fh_model*>()};
}

} // namespace fhc
