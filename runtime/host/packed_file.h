// The .fhw file: a model's packed weights, ready to be mapped, and the text that goes with them.
#pragma once

#include "runtime/host/packing.h"

namespace fh::host {

/// Throws if a checkpoint's settings differ from those that are compiled in.
void require_same_settings(const fh_model& model, const io::Settings& settings,
                           const std::filesystem::path& origin);

class PackedFile {
public:
  /// Throws unless the file is whole, has this version of the format, and was packed for `model` and its
  /// settings.
  PackedFile(const std::filesystem::path& path, const fh_model& model);

  /// By its extension or its first bytes, whether or not it is usable.
  static bool recognises(const std::filesystem::path& path);

  const std::filesystem::path& path() const { return file_->path(); }
  /// Copies nothing, and keeps the mapping alive.
  Weights weights() const { return {file_, weights_}; }
  std::optional<std::string_view> text_file(std::string_view name) const;

  /// The checkpoint that it was packed from; empty for seeded values.
  std::filesystem::path source() const;
  /// False if the source is as it was, and also if it is gone.
  bool source_changed() const;

private:
  std::shared_ptr<const io::MappedFile> file_;
  const std::byte* weights_ = nullptr;
  std::map<std::string_view, std::string_view> records_;
};

/// Writes atomically. With a null `checkpoint` the parameters get their seeded values. Returns
/// ParameterSource::summary.
std::string write_packed_file(const std::filesystem::path& path, const fh_model& model,
                              const io::Checkpoint* checkpoint, int threads);

} // namespace fh::host
