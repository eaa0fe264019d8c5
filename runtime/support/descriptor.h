// An open file, and the error for a failed system call.
#pragma once

#include <cerrno>
#include <filesystem>
#include <string>
#include <system_error>
#include <unistd.h>
#include <utility>

namespace fh::io {

/// Throws "cannot ACTION PATH: REASON".
[[noreturn]] inline void throw_file_error(const char* action, const std::filesystem::path& path,
                                          int code = errno) {
  throw std::system_error(code, std::generic_category(),
                          std::string("cannot ") + action + " " + path.string());
}

class Descriptor {
public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }

  explicit operator bool() const { return number_ >= 0; }
  int get() const { return number_; }

private:
  int number_;
};

} // namespace fh::io
