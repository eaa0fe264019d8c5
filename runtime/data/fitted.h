#pragma once

#include "runtime/settings/settings.h"

#include <optional>
#include <span>
#include <vector>

namespace fh::training {

/// What a run learns of its data besides parameters. Its checkpoint keeps that, so that other data is read
/// alike, and so that a test leaves out what the model has seen.
struct Fitted {
  /// The name of the file within a checkpoint that has `seen_examples`.
  static constexpr const char* examples_file = "seen_examples";

  Fitted() = default;
  /// Reads recorded settings, and that file if the weights have it.
  Fitted(const io::Settings& recorded, const std::optional<std::string>& examples);

  /// Replaces what `recorded` has of an earlier run.
  void record(io::Settings& recorded) const;
  std::string examples_as_file() const;

  void add_seen(std::vector<uint64_t> examples);
  /// Throws if the weights do not carry the hashes.
  bool has_seen(uint64_t example) const;

  std::string fingerprint; ///< of the data; empty if the weights have no record of it
  std::map<std::string, std::vector<std::string>> labels; ///< of each column whose labels are learnt
  std::string calendar;
  /// The first and the last time of the rows for training and validation.
  std::string seen_from;
  std::string seen_until;
  /// Sorted hashes of those rows, where they have no times.
  std::vector<uint64_t> seen_examples;
  /// A table's naive prediction: the number of the commonest class, or the mean of each target.
  std::vector<double> baseline;
};

/// A list of texts as one setting. No text may hold a line break.
std::string joined_lines(std::span<const std::string> lines);
std::vector<std::string> lines_of(std::string_view text);

} // namespace fh::training
