#pragma once

#include "runtime/serve/connection.h"
#include "runtime/text/field.h"

#include <functional>

namespace fh::serving {

/// The endpoints that run a kind of model. Any thread may call it.
class Service {
public:
  Service() = default;
  Service(const Service&) = delete;
  Service& operator=(const Service&) = delete;
  virtual ~Service() = default;

  /// Runs the model for a request that has been checked, and responds.
  using Work = std::function<void(Connection&)>;

  virtual bool takes_posts_at(const std::string& path) const = 0;
  /// Throws an ApiError, or a language::Error, for a request that cannot be served.
  virtual Work accept(const std::string& path, const language::Field& body) = 0;

  virtual int64_t context() const = 0;
  virtual std::string metrics() const = 0;
};

inline constexpr std::string_view json_type = "application/json";

} // namespace fh::serving
