#pragma once

#include "runtime/checkpoints/safetensors.h"
#include "runtime/data/split.h"

namespace fh::training {

/// A safetensors file with a tensor for each of an entry's inputs. Examples lie along the first axis.
class TensorData final : public Dataset {
public:
  /// Checks that every value fits its type.
  explicit TensorData(const DataRequest& request);

  int64_t count(Part part) const override { return std::ssize(rows(part)); }
  bool fills(const fh_tensor& input) const override {
    return input.is_optional == 0 || file_.find(input.name) != nullptr;
  }
  io::Shape row_shape(const fh_tensor& input) const override;
  void write(Part part, int64_t example, const fh_tensor& input, std::span<std::byte> row) const override;
  void check_indices(const fh_entry& entry, const host::Sizes& sizes) const override;

  /// The places in the file of a part's examples.
  const std::vector<int64_t>& rows(Part part) const { return split_.rows(part); }

private:
  const io::TensorView& tensor_for(const fh_tensor& input) const;
  void check_values(const fh_entry& entry, int64_t input) const;
  RowSplit::Rows rows_to_split(const fh_model& model) const;

  io::SafetensorsFile file_;
  int64_t rows_ = 0;
  RowSplit split_;
};

} // namespace fh::training
