#pragma once

#include "runtime/text/error.h"

#include <string>

namespace fh::language::jinja {

/// An Error that already gives its line of the template.
class Fault : public Error {
public:
  Fault(int line, const std::string& problem) : Error("line " + std::to_string(line) + ": " + problem) {}
};

[[noreturn]] inline void unsupported(const std::string& feature) {
  throw Error(feature + " is not supported");
}

} // namespace fh::language::jinja
