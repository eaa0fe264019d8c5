// The driver's calls that load modules and describe their kernels.
#include "tests/ptxsim/driver/driver.h"
#include "tests/ptxsim/isa/isa.h"

#include <chrono>
#include <cstdio>
#include <cstring>

namespace ptxsim {
namespace {

/// The buffer that CU_JIT_INFO_LOG_BUFFER or CU_JIT_ERROR_LOG_BUFFER names. The next option is its size.
class JitLog {
public:
  static constexpr int information = 3, errors = 5;

  JitLog(int option, std::span<const int> options, void** values) {
    for (size_t i = 0; i < options.size(); ++i) {
      if (options[i] == option) buffer_ = static_cast<char*>(values[i]);
      if (options[i] == option + 1) size_ = &values[i];
    }
  }

  /// Writes the log, and sets the size option to its length, as the driver does.
  void write(const char* text) const {
    const size_t room = size_ ? static_cast<uint32_t>(reinterpret_cast<uintptr_t>(*size_)) : 0;
    if (buffer_ == nullptr || room == 0) return;
    std::snprintf(buffer_, room, "%s", text);
    const uintptr_t length = std::strlen(buffer_);
    std::memcpy(static_cast<void*>(size_), &length, sizeof length);
  }

private:
  char* buffer_ = nullptr;
  void** size_ = nullptr;
};

Module* load_module(Driver& driver, const char* text) {
  static const Forms* const forms = new Forms(instruction_set());
  std::this_thread::sleep_for(std::chrono::milliseconds(driver.device->compile_milliseconds));
  Module* module =
      driver.modules.add(std::make_unique<Module>(text, driver.device->level(), *forms, driver.memory));
  for (const std::shared_ptr<const Kernel>& kernel : module->kernels)
    driver.functions.add(
        {kernel, module, Device::default_shared_bytes - static_cast<int64_t>(kernel->static_shared_bytes)});
  return module;
}

/// This mirrors CUfunction_attribute.
enum FunctionAttribute : uint8_t {
  threads = 0,
  static_shared = 1,
  local = 3,
  dynamic_shared = 8,
  carveout = 9
};

} // namespace

extern "C" int cuModuleLoadDataEx(void** module, const char* text, unsigned count, const int* options,
                                  void** values) {
  return call([&](Driver& d) {
    const JitLog errors(JitLog::errors, {options, count}, values);
    JitLog(JitLog::information, {options, count}, values).write("");
    try {
      out(module) = load_module(d, &out(text));
    } catch (const Error& error) {
      errors.write(error.what());
      throw;
    }
    errors.write("");
  });
}

extern "C" int cuModuleLoadData(void** module, const char* text) {
  return call([&](Driver& d) { out(module) = load_module(d, &out(text)); });
}

extern "C" int cuModuleUnload(void* module) {
  return call([&](Driver& d) {
    d.synchronise();
    std::erase_if(d.functions.objects, [&](const auto& entry) { return entry.second->module == module; });
    d.modules.remove(module);
  });
}

extern "C" int cuModuleGetFunction(void** function, void* module, const char* name) {
  return call([&](Driver& d) {
    const Module* owner = &d.modules.at(module);
    for (const auto& [handle, candidate] : d.functions.objects)
      if (candidate->module == owner && candidate->kernel->name == &out(name))
        return void(out(function) = candidate.get());
    fail(Status::not_found);
  });
}

extern "C" int cuModuleGetGlobal_v2(uint64_t* address, size_t* bytes, void* module, const char* name) {
  return call([&](Driver& d) {
    const Module::Variables& variables = d.modules.at(module).variables;
    const auto found = variables.find(&out(name));
    if (found == variables.end()) fail(Status::not_found);
    if (address != nullptr) *address = found->second->base;
    if (bytes != nullptr) *bytes = found->second->region.size();
  });
}

extern "C" int cuFuncSetAttribute(void* handle, int attribute, int value) {
  return call([&](Driver& d) {
    LoadedFunction& function = d.functions.at(handle);
    if (attribute == carveout) return;
    if (attribute != dynamic_shared) fail(Status::invalid_value, {"attribute ", attribute, " cannot be set"});
    if (value < 0 ||
        value + function.kernel->static_shared_bytes > static_cast<uint64_t>(d.device->shared_bytes))
      fail(Status::invalid_value,
           {"a block has at most ", d.device->shared_bytes, " bytes of shared memory"});
    function.max_dynamic_shared_bytes = value;
  });
}

extern "C" int cuFuncGetAttribute(int* value, int attribute, void* handle) {
  return call([&](Driver& d) {
    const LoadedFunction& function = d.functions.at(handle);
    switch (attribute) {
    case threads: out(value) = function.thread_limit(); break;
    case static_shared: out(value) = function.kernel->static_shared_bytes; break;
    case local: out(value) = function.kernel->local_bytes; break;
    case dynamic_shared: out(value) = function.max_dynamic_shared_bytes; break;
    default: fail(Status::invalid_value, {"function attribute ", attribute, " is not simulated"});
    }
  });
}

} // namespace ptxsim
