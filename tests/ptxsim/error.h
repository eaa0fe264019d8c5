// Everything that goes wrong is an Error: a status of the CUDA driver, and a message.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <stdexcept>
#include <string>
#include <string_view>

namespace ptxsim {

/// This mirrors CUresult.
enum class Status {
  success = 0,
  invalid_value = 1,
  out_of_memory = 2,
  not_initialized = 3,
  no_device = 100,
  invalid_device = 101,
  invalid_context = 201,
  invalid_ptx = 218,
  unsupported_ptx_version = 222,
  invalid_handle = 400,
  illegal_state = 401,
  not_found = 500,
  illegal_address = 700,
  launch_timeout = 702,
  misaligned_address = 716,
  launch_failed = 719,
  not_supported = 801,
  capture_unsupported = 900,
  capture_invalidated = 901,
  capture_unmatched = 903,
  capture_unjoined = 904,
  capture_isolation = 905,
  capture_implicit = 906,
  captured_event = 907,
};

struct Error : std::runtime_error {
  Error(Status status, const std::string& message) : std::runtime_error(message), status(status) {}
  Status status;
};

struct Hex {
  uint64_t value;
};

/// A part of a message. It costs nothing until the message is put together.
struct Piece {
  Piece(const char* text) : text(text) {}
  Piece(std::string_view text) : text(text) {}
  Piece(const std::string& text) : text(text) {}
  Piece(std::integral auto number) : number(number), base(10) {}
  Piece(Hex hex) : number(hex.value), base(16) {}

  std::string_view text;
  int64_t number = 0;
  int base = 0;
};
using Message = std::initializer_list<Piece>;

std::string join(Message message);

[[noreturn]] void fail(Status status, Message message = {});

/// Refuses a module.
[[noreturn]] void reject(int line, Message message);

} // namespace ptxsim
