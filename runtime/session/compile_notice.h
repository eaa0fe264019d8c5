#pragma once

#include <functional>
#include <string>
#include <thread>

namespace fh::host {

/// While one lives, the user is told, once, if the GPU's driver is compiling a model's PTX. The driver does
/// not say whether it has the kernels in its cache, so the notice comes when loading them has taken a second.
class CompileNotice {
public:
  /// `say` is called in another thread, while the one that opens the device waits for the driver.
  explicit CompileNotice(std::function<void(const std::string&)> say);
  CompileNotice(const CompileNotice&) = delete;
  CompileNotice& operator=(const CompileNotice&) = delete;
  ~CompileNotice();

private:
  void watch(bool is_loading) noexcept;

  std::function<void(const std::string&)> say_; ///< empty once it has been called
  std::jthread timer_;
};

} // namespace fh::host
