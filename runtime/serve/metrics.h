// The server's figures, in Prometheus's text format.
#pragma once

#include "runtime/serve/engine.h"

#include <map>

namespace fh::serving {

/// `responses` counts the responses of each HTTP status.
std::string metrics_text(const Engine::Statistics& engine, const std::map<int, int64_t>& responses,
                         int64_t connections);

} // namespace fh::serving
