#pragma once

#include <stdexcept>
#include <string>

namespace fh::serving {

/// A request that fails, with what OpenAI's form of errors needs.
class ApiError : public std::runtime_error {
public:
  ApiError(int status, const std::string& message, std::string code = {}, std::string parameter = {})
      : std::runtime_error(message), status(status), code(std::move(code)), parameter(std::move(parameter)) {}

  std::string json() const;

  int status;
  std::string code;      ///< It may be empty.
  std::string parameter; ///< It names the field at fault, and may be empty.
};

} // namespace fh::serving
