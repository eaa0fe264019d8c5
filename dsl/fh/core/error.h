// How the DSL and the shape rules refuse a model.
#pragma once

#include "fh/core/text.h"

#include <stdexcept>
#include <string>

namespace fh {

class ModelError : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

/// Not constexpr on purpose: reaching it fails a static_assert, and the C++ compiler quotes its name.
[[noreturn]] inline void the_model_is_ill_formed(std::string_view reason) {
  throw ModelError(std::string(reason));
}

/// Refuses the model unless `condition` holds. The pieces of the message are joined only then.
template <typename... Pieces>
constexpr void require(bool condition, const Pieces&... message) {
  if (!condition) the_model_is_ill_formed(text(message...).view());
}

} // namespace fh
