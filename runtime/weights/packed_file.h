// The .fhw file: a model's packed weights, ready to be mapped, and the text that goes with them.
#pragma once

#include "runtime/core/packed.h"
#include "runtime/weights/packing.h"

namespace fh::host {

class PackedFile {
public:
  /// Throws unless the file is whole, has this version of the format, and was packed for `model` and its
  /// settings.
  PackedFile(const std::filesystem::path& path, const fh_model& model);

  /// Recognises a packed file by its extension or its first bytes, whether or not it is usable.
  static bool recognises(const std::filesystem::path& path);

  const std::filesystem::path& path() const { return path_; }
  /// Copies nothing, and keeps the mapping alive.
  Weights weights() const { return {packed_, reinterpret_cast<const std::byte*>(packed_->weights)}; }
  /// A text file of the checkpoint, or another record.
  std::optional<std::string_view> record(std::string_view name) const;

  /// The checkpoint that it was packed from; empty if it began as seeded values.
  std::filesystem::path source() const { return record(FH_SOURCE_RECORD).value_or(""); }
  /// Whether the source has changed since it was packed. A source that is gone does not count as changed.
  bool source_changed() const;

  /// Whether its parameters still have their seeded values.
  bool is_untrained() const;
  /// Whether it is known to hold nothing but what its source gave, as opposed to what a library trained.
  bool equals_its_source() const;

  /// Whether the file lacked the model's folds, so that its weights had to be made in memory.
  bool was_migrated() const { return packed_->folded.size > 0; }
  void save_as(const std::filesystem::path& path) const;

private:
  bool has_values_of(const ParameterSource& source) const;

  std::filesystem::path path_;
  const fh_model* model_;
  std::shared_ptr<const fh_packed> packed_;
};

/// Writes atomically. With a null `checkpoint` the parameters get their seeded values. Returns
/// ParameterSource::summary.
std::string write_packed_file(const std::filesystem::path& path, const fh_model& model,
                              const io::Checkpoint* checkpoint, int threads);

} // namespace fh::host
