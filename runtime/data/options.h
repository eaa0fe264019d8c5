#pragma once

#include "runtime/core/model.h"
#include "runtime/settings/settings.h"

#include <array>
#include <optional>
#include <set>
#include <span>
#include <vector>

namespace fh::training {

/// The settings under `data.` and `train.`: those that a model was built with, then those that `--set` gave
/// to the run which trained its weights, then those that it gives now. A bad value throws, naming its key.
class Options {
public:
  /// Refuses a key that neither the commands nor the model read. Those under `train.` count only if the model
  /// `trains`.
  Options(std::span<const fh_setting> built, bool trains);
  explicit Options(const fh_model& model);
  explicit Options(io::Settings values) : built_(values), values_(std::move(values)) {}

  /// Takes from a checkpoint's recorded settings those that its run had other than its program.
  void adopt_changes(const io::Settings& recorded);
  /// Takes its split too, which says which rows it was trained on.
  void adopt_split(const io::Settings& recorded);
  /// Applies a `KEY=VALUE`, and throws if the key is compiled into the program, or is not under `table`.
  void assign(const std::string& assignment, std::string_view table = "");
  /// Puts the changes into the settings that a checkpoint will record.
  void record_changes(io::Settings& recorded) const;

  bool is_assigned(const std::string& key) const { return assigned_.contains(key); }
  bool differs_from_build(const std::string& key) const;
  /// Whether a run may be resumed although this key's value is not the saved one.
  bool may_differ_on_resume(const std::string& key) const;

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
  void keep_rules_of_version_1();

  io::Settings built_;
  io::Settings values_;
  std::vector<std::string> known_keys_;
  std::set<std::string> assigned_;
  /// The checkpoint's version stands for these keys, which it does not record.
  std::set<std::string> implied_;
};

[[noreturn]] void refuse_setting(const std::string& key, const std::string& problem);

enum class Kind : uint8_t { series, table, text, tensors, images };

/// The kind is `data.kind` if that is set. Otherwise it is inferred from the other settings, and from the
/// names of the inputs of the entry that will get the data.
Kind kind_of(const Options& options, std::span<const std::string> inputs);

enum class ScalingMode : uint8_t { window, standard, none };
inline constexpr std::array<const char*, 3> scaling_mode_names{"window", "standard", "none"};
/// Gives `data.scaling`, if that is set.
std::optional<ScalingMode> scaling_mode_of(const Options& options);

} // namespace fh::training
