// What the command `serve` is given. docs/serving.md describes each option.
#pragma once

#include "runtime/generate/scheduler.h"

namespace fh::serving {

struct Options {
  std::string host = "127.0.0.1";
  int port = 8080;
  std::optional<std::string> api_key;
  bool is_open = false; ///< It needs no key, even on an address other than loopback.
  std::vector<std::string> allowed_hosts;
  std::vector<std::string> allowed_origins;
  int64_t queue = 256;
  int64_t connections = 256;
  int64_t timeout_seconds = 30;
  int64_t drain_seconds = 60;
  int64_t snapshots = host::Scheduler::usual_snapshots;
};

} // namespace fh::serving
