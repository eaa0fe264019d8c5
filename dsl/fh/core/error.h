// How the DSL and the shape rules refuse a model.
#pragma once

#include "fh/core/text.h"

#include <optional>
#include <source_location>
#include <stdexcept>
#include <string>

namespace fh {

using Site = std::source_location;

class ModelError : public std::runtime_error {
public:
  explicit ModelError(const std::string& reason, std::optional<Site> site = {})
      : std::runtime_error(reason), site_(site) {}

  /// The caller of a function that has no graph in which to note its line, such as a division of sizes.
  const std::optional<Site>& site() const { return site_; }

private:
  std::optional<Site> site_;
};

/// This is not constexpr on purpose: reaching it fails a static_assert, and the C++ compiler quotes its name.
[[noreturn]] inline void the_model_is_ill_formed(const Text& reason, std::optional<Site> site = {}) {
  throw ModelError(std::string(reason.view()), site);
}

/// Refuses the model unless `condition` holds. The pieces of the message are joined only if it is refused.
template <typename... Pieces>
constexpr void require(bool condition, const Pieces&... message) {
  // Calling `text` here would instantiate a second template for every message, which slows each build.
  if (!condition) {
    Text reason;
    the_model_is_ill_formed((reason << ... << message));
  }
}

/// Works like `require`, and blames the line `site` unless an op is under way.
template <typename... Pieces>
constexpr void require_at(Site site, bool condition, const Pieces&... message) {
  if (!condition) {
    Text reason;
    the_model_is_ill_formed((reason << ... << message), site);
  }
}

} // namespace fh
