#include "runtime/session/compile_notice.h"

#include "runtime/core/device.h"

#include <condition_variable>
#include <system_error>
#include <utility>

namespace fh::host {

CompileNotice::CompileNotice(std::function<void(const std::string&)> say) : say_(std::move(say)) {
  fh_device_watch_loading(
      [](void* self, int is_loading) { static_cast<CompileNotice*>(self)->watch(is_loading != 0); }, this);
}

CompileNotice::~CompileNotice() { fh_device_watch_loading(nullptr, nullptr); }

void CompileNotice::watch(bool is_loading) noexcept {
  timer_ = {};
  if (!is_loading || !say_) return;
  try {
    timer_ = std::jthread([this](const std::stop_token& loaded) {
      std::mutex mutex;
      std::unique_lock lock(mutex);
      std::condition_variable_any().wait_for(lock, loaded, std::chrono::seconds(1), [] { return false; });
      if (!loaded.stop_requested())
        std::exchange(say_, {})(
            "the GPU's driver is compiling the kernels from PTX; it caches them for later starts");
    });
  } catch (const std::system_error&) {
    // The kernels load just as well without a thread to announce them.
    say_ = {};
  }
}

} // namespace fh::host
