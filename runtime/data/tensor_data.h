#pragma once

#include "runtime/checkpoints/safetensors.h"
#include "runtime/data/dataset.h"

namespace fh::training {

/// A safetensors file with a tensor for each of an entry's inputs. Examples lie along the first axis.
class TensorData final : public Dataset {
public:
  /// Checks that every value fits its type. Without `split` there is only the part `query`.
  TensorData(const std::filesystem::path& path, const fh_entry& entry, const Options& options, bool split);

  int64_t count(Part part) const override;
  io::Shape row_shape(const fh_tensor& input) const override;
  void write(Part part, int64_t example, const fh_tensor& input, std::span<std::byte> row) const override;
  void check_indices(const fh_entry& entry, const host::Sizes& sizes) const override;
  std::string fingerprint() const override;

private:
  const io::TensorView& tensor_for(const fh_tensor& input) const;
  void check_values(const fh_entry& entry, int64_t input) const;

  io::SafetensorsFile file_;
  int64_t rows_ = 0;
  Split::Bounds bounds_{};
};

} // namespace fh::training
