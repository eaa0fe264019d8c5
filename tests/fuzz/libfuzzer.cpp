// Joins a target to libFuzzer. libFuzzer's own time limits use the wall clock, and would fire on a busy
// machine, so the limits here use processor time.
#include "tests/fuzz/json_mutation.h"
#include "tests/fuzz/target.h"

#include <csignal>
#include <cstdint>
#include <sanitizer/asan_interface.h>
#include <stdexcept>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

namespace {

constexpr int seconds_for_an_input = 10;

void set_timer(int seconds) {
  const itimerval timer{.it_value = {.tv_sec = seconds}};
  setitimer(ITIMER_PROF, &timer, nullptr);
}

size_t rest_of_page(size_t length) { return -length % sysconf(_SC_PAGESIZE); }

} // namespace

// NOLINTBEGIN(readability-identifier-naming, bugprone-reserved-identifier): libFuzzer and the linker name
// these
extern "C" {

size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t room);
void* __real_mmap(void* address, size_t length, int protection, int flags, int file, off_t offset);
int __real_munmap(void* address, size_t length);

int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  std::signal(SIGPROF, [](int) { fh::fuzz::check(false, "an input ends within its time"); });
  std::signal(SIGXCPU, [](int) { std::raise(SIGUSR1); }); // which libFuzzer takes for a request to end
  return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  set_timer(seconds_for_an_input);
  try {
    fh::fuzz::exercise({reinterpret_cast<const char*>(data), size});
  } catch (const std::runtime_error& refusal) {
    fh::fuzz::check(*refusal.what() != '\0', "a refusal has a message");
  }
  set_timer(0);
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  const auto mutate_bytes = [](std::string bytes) {
    const size_t length = bytes.size();
    bytes.resize(length + 32);
    bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), length, bytes.size()));
    return bytes;
  };
  char* const input = reinterpret_cast<char*>(data);
  const auto mutated =
      seed % 2 == 0 ? fh::fuzz::mutate_json({input, size}, seed, mutate_bytes) : std::nullopt;
  return mutated && mutated->size() <= room ? mutated->copy(input, room) : LLVMFuzzerMutate(data, size, room);
}

// A read past the end of a mapped file would go unseen as far as the end of its page.
void* __wrap_mmap(void* address, size_t length, int protection, int flags, int file, off_t offset) {
  void* const mapping = __real_mmap(address, length, protection, flags, file, offset);
  if (mapping != MAP_FAILED)
    __asan_poison_memory_region(static_cast<char*>(mapping) + length, rest_of_page(length));
  return mapping;
}

int __wrap_munmap(void* address, size_t length) {
  __asan_unpoison_memory_region(static_cast<char*>(address) + length, rest_of_page(length));
  return __real_munmap(address, length);
}
}
// NOLINTEND(readability-identifier-naming, bugprone-reserved-identifier)
