#pragma once

#include "runtime/core/model.h"
#include "runtime/settings/settings.h"

#include <optional>
#include <vector>

namespace fh::training {

/// The settings under `data.` and `train.` that a model was built with. A bad value throws, naming its key.
class Options {
public:
  /// Refuses a key that neither the commands nor the model read.
  explicit Options(const fh_model& model);

  const io::Settings& all() const { return values_; }
  std::optional<std::string> text(const std::string& key) const;
  std::optional<int64_t> integer(const std::string& key, int64_t min, int64_t max = INT64_MAX) const;
  /// A lone value is a list of one.
  std::vector<std::string> list(const std::string& key) const;
  std::vector<double> numbers(const std::string& key) const;

  /// The value's place among `names`, of which the first is the default.
  template <class Enum>
  Enum choice(const std::string& key, const std::vector<std::string>& names) const {
    return static_cast<Enum>(place_among(key, names));
  }

private:
  size_t place_among(const std::string& key, const std::vector<std::string>& names) const;

  io::Settings values_;
};

[[noreturn]] void refuse_setting(const std::string& key, const std::string& problem);

} // namespace fh::training
