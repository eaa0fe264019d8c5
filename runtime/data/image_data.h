#pragma once

#include "runtime/data/split.h"
#include "runtime/pictures/image_preparer.h"

namespace fh::training {

/// The pictures under a folder. Each is read and prepared whenever a batch needs it, so none is kept in
/// memory. For a query they need not lie in the subfolders of classes.
class ImageData final : public Dataset {
public:
  /// Decodes every picture once, so that a damaged one is refused before any training.
  explicit ImageData(const DataRequest& request);

  int64_t count(Part part) const override { return std::ssize(split_.rows(part)); }
  std::string unit() const override { return "pictures"; }
  void compute_with(host::Session& session) override { session_ = &session; }
  io::Shape row_shape(const fh_tensor& input) const override;
  void write(Part part, int64_t example, const fh_tensor& input, std::span<std::byte> row) const override;
  std::optional<io::Shape> prediction_shape() const override { return io::Shape{std::ssize(classes_)}; }

  const std::vector<std::string>& classes() const { return classes_; }
  /// The path is relative to the folder.
  const std::filesystem::path& file_of(Part part, int64_t example) const {
    return files_[split_.rows(part)[example]];
  }
  int32_t class_of(Part part, int64_t example) const { return labels_[split_.rows(part)[example]]; }

private:
  int32_t class_of(const std::filesystem::path& file) const;

  std::filesystem::path folder_;
  host::ImagePreparer preparer_;
  std::vector<std::string> classes_;
  std::vector<std::filesystem::path> files_;
  std::vector<int32_t> labels_; ///< A query has none.
  RowSplit split_;
  host::Session* session_ = nullptr;
};

} // namespace fh::training
