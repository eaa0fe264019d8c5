// The flags of `serve`.
#pragma once

#include "runtime/cli/option_kinds.h"

namespace fh::host {

inline void add_serve_options(CLI::App* command, serving::Options& options) {
  const auto usually = [](auto value) { return ". Default: " + std::to_string(value); };
  add_string(command, "--host", "ADDRESS", options.host,
             "The address to listen on. Default: " + options.host);
  add_integer<int>(command, "--port", options.port, 0, 65535, "0 takes any free one" + usually(options.port));
  CLI::Option* key = add_string(command, "--api-key", "KEY", options.api_key,
                                "Requests must bear this key. Default: the variable FHC_API_KEY");
  command->add_flag("--no-api-key", options.is_open, "Let anyone use an address other than loopback")
      ->excludes(key);
  add_list(command, "--allow-host", "NAME", options.allowed_hosts,
           "A further name by which clients reach the server");
  add_list(command, "--allow-origin", "ORIGIN", options.allowed_origins,
           "A site whose pages may call the server, such as https://app.example.org");
  add_integer(command, "--queue", options.queue, 0, 1 << 20,
              "The replies that may wait for a slot" + usually(options.queue));
  add_integer(command, "--connections", options.connections, 1, 1 << 14,
              "The most that are open at once" + usually(options.connections));
  add_integer(command, "--timeout", options.timeout_seconds, 1, 86'400,
              "The seconds that a client may take to send a request, or to read on" +
                  usually(options.timeout_seconds));
  add_integer(command, "--drain", options.drain_seconds, 0, 86'400,
              "The seconds that replies get to finish after SIGTERM" + usually(options.drain_seconds));
  add_integer(command, "--snapshots", options.snapshots, 0, 1024,
              "Of a recurrent model's state, for each slot" + usually(options.snapshots));
}

} // namespace fh::host
