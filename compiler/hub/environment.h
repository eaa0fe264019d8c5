// The variables that steer downloads. They mean what they do to huggingface_hub, so one setup serves both.
#pragma once

#include <filesystem>
#include <string>

namespace fhc::hub {

struct Environment {
  std::string endpoint; ///< a URL without a slash at its end
  std::filesystem::path cache;
  std::string token;        ///< may be empty
  std::string token_source; ///< the variable or the file that gave the token, for messages
  std::string certificates; ///< a file of trusted authorities, or empty for the system's
  long stall_seconds = 30;  ///< a connection that is silent for so long is given up
  bool is_offline = false;
};

Environment read_environment();

} // namespace fhc::hub
