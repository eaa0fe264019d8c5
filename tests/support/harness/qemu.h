// Runs a model's machine code on an emulated processor, in another process. This process gets the model's
// tables with entries that forward each call, so a test cannot tell the difference.
#pragma once

#include "codegen/cpu/target.h"
#include "runtime/core/model.h"
#include "tests/support/files.h"

#include <atomic>
#include <memory>

namespace llvm {
class Module;
} // namespace llvm

namespace fh::test {

/// Whether this machine has qemu and a C compiler for the target. If not, records a skip.
bool can_emulate(const fhc::cpu::Target& target);

class Qemu {
public:
  /// `processor` is for qemu's -cpu.
  Qemu(std::string_view object_file, const fhc::cpu::Target& target, const std::string& processor);
  Qemu(const Qemu&) = delete;
  Qemu& operator=(const Qemu&) = delete;
  ~Qemu();

  /// Takes the module of that object file, keeps its tables, and replaces its entries by this machine's code
  /// that forwards each call.
  void replace_code(llvm::Module& module);
  /// Takes the tables of that module once it is loaded, and returns those to call.
  const fh_model* adopt(std::shared_ptr<const fh_model> loaded);

private:
  static void forward(Qemu* self, void* code, const fh_frame* frame, fh_worker* worker);
  void call(int64_t number, const fh_entry& entry, const fh_frame& frame, int64_t threads) const;
  void send(const void* data, int64_t bytes) const;

  TemporaryDirectory folder_;
  std::shared_ptr<const fh_model> loaded_;
  fh_model model_{};
  int socket_ = -1;
  int process_ = -1;
  std::atomic<int64_t> workers_ = 0; ///< that have entered the call in progress
};

} // namespace fh::test
