// Tells from the environment whether this process is one of several that a launcher started together.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace fh::training {

struct Launch {
  std::optional<int64_t> count; ///< The number of ranks, if the launcher tells it.
  std::string evidence;         ///< such as "PMI_SIZE=4"
};

/// The count is 1 for a process that runs alone.
Launch find_launch();

} // namespace fh::training
