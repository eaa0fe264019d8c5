#include "tests/support/harness/qemu.h"

#include "runtime/core/internal.h"
#include "tests/support/harness/numbered_entries.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

namespace fh::test {
namespace {

using Words = std::vector<std::string>;

/// Debian's names and places.
struct Platform {
  explicit Platform(const fhc::cpu::Target& target)
      : processor(llvm::Triple(target.triple).getArchName()), qemu("/usr/bin/qemu-" + processor),
        compiler("/usr/bin/" + processor + "-linux-gnu-gcc") {}

  std::string processor;
  std::string qemu;
  std::string compiler;
};

/// Starts a program, with the socket as its input and output if there is one.
pid_t start(Words command, int socket = -1) {
  std::vector<char*> words;
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO})
    if (socket >= 0) posix_spawn_file_actions_adddup2(&actions, socket, stream);
  pid_t process = -1;
  const int error = posix_spawn(&process, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  require(error == 0, "cannot start ", command[0]);
  return process;
}

void run_to_end(const Words& command) {
  int status = -1;
  waitpid(start(command), &status, 0);
  require(status == 0, command[0], " failed");
}

/// qemu_server.c with the runtime's core, built once for each platform.
std::string server_for(const Platform& platform) {
  static const TemporaryDirectory folder;
  const std::filesystem::path server = folder.path() / platform.processor;
  if (exists(server)) return server;
  Words command = {platform.compiler,
                   "-O1",
                   "-D_GNU_SOURCE",
                   "-I",
                   source_file(""),
                   "-pthread",
                   "-o",
                   server,
                   source_file("tests/support/harness/qemu_server.c")};
  for (const auto& file : std::filesystem::directory_iterator(source_file("runtime/core"))) {
    const std::string name = file.path().filename();
    if (name.ends_with(".c") && !name.starts_with("device") && name != "driver.c" && name != "gpu_calls.c")
      command.push_back(file.path());
  }
  run_to_end(command);
  return server;
}

/// Aborts the test if the emulated program has died, as a fault in code that runs in this process would.
void end_unless(bool is_alive) {
  if (!is_alive) llvm::reportFatalInternalError("the program under qemu has ended");
}

} // namespace

bool can_emulate(const fhc::cpu::Target& target) {
  const Platform platform(target);
  return present_or_skip(platform.qemu) && present_or_skip(platform.compiler);
}

Qemu::Qemu(std::string_view object_file, const fhc::cpu::Target& target, const std::string& processor) {
  const Platform platform(target);
  const std::string library = folder_.path() / "model.so";
  run_to_end({platform.compiler, "-shared", folder_.write("model.o", object_file), "-lm", "-o", library});
  const Words command = {
      platform.qemu,        "-cpu", processor, "-L", "/usr/" + platform.processor + "-linux-gnu",
      server_for(platform), library};
  std::array<int, 2> ends{};
  require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0, "cannot open a socket");
  socket_ = ends[0];
  process_ = start(command, ends[1]);
  close(ends[1]);
}

Qemu::~Qemu() {
  close(socket_);
  waitpid(process_, nullptr, 0);
}

void Qemu::replace_code(llvm::Module& module) {
  llvm::IRBuilder<> emit(module.getContext());
  const auto address = [&](auto* pointer) {
    return emit.CreateIntToPtr(emit.getInt64(reinterpret_cast<uintptr_t>(pointer)), emit.getPtrTy());
  };
  auto* type = llvm::FunctionType::get(emit.getVoidTy(), std::vector<llvm::Type*>(4, emit.getPtrTy()), false);
  for (llvm::Function& function : module) {
    if (function.isDeclaration()) continue;
    function.deleteBody();
    function.setAttributes({});
    emit.SetInsertPoint(llvm::BasicBlock::Create(module.getContext(), "", &function));
    if (function.getName().starts_with("entry."))
      emit.CreateCall(type, address(&forward),
                      {address(this), &function, function.getArg(0), function.getArg(1)});
    emit.CreateRetVoid();
  }
  // Every field of the tables has 8 bytes on either machine.
  module.setTargetTriple(llvm::Triple(fhc::cpu::host_baseline().triple));
  module.setDataLayout(module.getTargetTriple().computeDataLayout());
}

const fh_model* Qemu::adopt(std::shared_ptr<const fh_model> loaded) {
  loaded_ = std::move(loaded);
  model_ = *loaded_;
  model_.cpu_features = "";
  model_.instruction_set_count = 0;
  return &model_;
}

// Every worker comes here. They count themselves, and one asks for a team as large.
void Qemu::forward(Qemu* self, void* code, const fh_frame* frame, fh_worker* worker) {
  const fh_model& model = self->model_;
  const bool is_first = self->workers_++ == 0;
  worker->barrier(worker);
  for (int64_t i = 0; is_first && i < numbered_entry_count(&model); ++i) {
    const fh_entry* entry = numbered_entry(&model, i);
    if (entry == nullptr || reinterpret_cast<void*>(entry->code) != code) continue;
    self->call(i, *entry, *frame, self->workers_.exchange(0));
    break;
  }
  worker->barrier(worker);
}

void Qemu::send(const void* data, int64_t bytes) const {
  end_unless(bytes == 0 || ::send(socket_, data, bytes, MSG_NOSIGNAL) == bytes);
}

void Qemu::call(int64_t number, const fh_entry& entry, const fh_frame& frame, int64_t threads) const {
  const auto send_buffer = [&](const void* data, int64_t bytes) {
    if (data == nullptr) bytes = 0;
    send(&bytes, sizeof bytes);
    send(data, bytes);
  };
  const auto receive = [&](void* data, int64_t bytes) {
    end_unless(bytes == 0 || recv(socket_, data, bytes, MSG_WAITALL) == bytes);
  };
  const auto bytes_of = [&](const fh_tensor& tensor) { return fh_tensor_bytes(&tensor, frame.sizes); };
  send(&number, sizeof number);
  send(&threads, sizeof threads);
  send_buffer(frame.sizes, 8 * model_.size_count);
  send_buffer(frame.weights, model_.weight_bytes);
  send_buffer(frame.state, model_.state_bytes);
  for (int64_t i = 0; i < entry.input_count; ++i) send_buffer(frame.inputs[i], bytes_of(entry.inputs[i]));
  for (int64_t i = 0; i < entry.output_count; ++i) send_buffer(frame.outputs[i], bytes_of(entry.outputs[i]));
  receive(frame.state, model_.state_bytes);
  for (int64_t i = 0; i < entry.output_count; ++i) receive(frame.outputs[i], bytes_of(entry.outputs[i]));
}

} // namespace fh::test
