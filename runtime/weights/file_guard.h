// A command declares here what it reads and what it writes, and is held to the rule of runtime/core/guard.h.
#pragma once

#include "runtime/checkpoints/checkpoint.h"
#include "runtime/core/guard.h"

namespace fh::host {

/// Files by their absolute paths, each with its size and time of change, or with nothing if it is absent.
using Stamps = std::map<std::string, std::string>;

std::string stamp_of(const std::filesystem::path& file);
/// All the files that a checkpoint is read from, and those that it would read if they appeared.
Stamps stamps_of(const io::Checkpoint& checkpoint);

/// Reads the records of a packed file, whichever model it is for. It gives nothing if the file is absent or
/// is not a packed file.
std::optional<std::map<std::string, std::string>> read_packed_records(const std::filesystem::path& path);

/// An empty path may be declared, and is ignored.
class FileGuard {
public:
  /// With --overwrite an output may replace any weights that the command does not read.
  void allow_overwriting() { overwrites_ = true; }
  bool overwrites() const { return overwrites_; }

  void reads(const std::filesystem::path& file);
  /// Declares a checkpoint, with its base and its side files, or a packed file, with its source.
  void reads_weights(const std::filesystem::path& path);

  /// `replaceable` is a set of FH_HOLDS_*: the kinds of weights that this output is meant to replace.
  void writes(const std::filesystem::path& file, unsigned replaceable = 0);
  /// Declares weights that the command reads, and then replaces atomically with their successor.
  void updates(const std::filesystem::path& file, unsigned replaceable);

  /// Throws, naming the file, if an output would replace or hide an input or another output, or would replace
  /// weights that it was not declared to replace. It may be called again once more has been declared.
  void check() const;

private:
  struct Output {
    std::filesystem::path path;
    unsigned replaceable;
    bool is_update;
  };

  static void check_against(const Output& output, const Stamps& inputs);
  void check_against_weights(const std::filesystem::path& path) const;

  bool overwrites_ = false;
  Stamps inputs_;
  std::vector<std::filesystem::path> weights_;
  std::vector<Output> outputs_;
};

} // namespace fh::host
