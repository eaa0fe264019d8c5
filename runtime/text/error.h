#pragma once

#include <stdexcept>

namespace fh::language {

/// Bad input: a file, a text or an option. The message names the cause and is fit for a user.
class Error : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

} // namespace fh::language
