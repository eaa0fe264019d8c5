#include "runtime/checkpoints/derived_tensors.h"

#include "runtime/checkpoints/scaled_tensors.h"
#include "runtime/support/reals.h"

#include <algorithm>
#include <cstring>

namespace fh::io {
namespace {

/// A tensor as a row-major matrix of f32 whose rows are its first axis, or the transpose of that matrix.
std::vector<float> factor_of(const TensorView& tensor, bool transposes) {
  std::vector<float> values(element_count(tensor.shape));
  convert_reals(tensor.bytes, *find_dtype(tensor.type), std::as_writable_bytes(std::span(values)), FH_F32);
  if (!transposes) return values;
  const size_t rows = tensor.shape[0], columns = values.size() / rows;
  std::vector<float> transposed(values.size());
  for (size_t i = 0; i < values.size(); ++i) transposed[(i % columns * rows) + (i / columns)] = values[i];
  return transposed;
}

} // namespace

TensorView TensorSource::listing(const std::string& name) const {
  TensorView listed = scales ? scaled_listing(stored, *scales) : stored;
  if (!experts.empty()) {
    listed = experts[0].listing(name);
    listed.shape.insert(listed.shape.begin(), std::ssize(experts));
  }
  if (update) listed.type = "f32";
  if (is_transposed) std::swap(listed.shape[1], listed.shape[2]);
  if (rows) listed.shape[1] = rows->count;
  if (update || is_transposed || rows || !experts.empty()) listed.bytes = {};
  listed.name = name;
  return listed;
}

bool LowRankUpdate::fits(const Shape& weight) const {
  if (a.shape.size() < 2 || b.shape.size() < 2 || element_count(weight) == 0 || a.shape[0] == 0) return false;
  // The B of a convolution has further axes of extent 1.
  if (b.shape[1] != a.shape[0] || element_count(b.shape) != b.shape[0] * b.shape[1]) return false;
  Shape product = a.shape;
  product[0] = b.shape[0];
  if (is_transposed) return product.size() == 2 && weight == Shape{product[1], product[0]};
  return weight == product;
}

std::vector<std::byte> LowRankUpdate::added_to(const TensorView& weight) const {
  const std::vector<float> left = factor_of(is_transposed ? a : b, is_transposed);
  const std::vector<float> right = factor_of(is_transposed ? b : a, is_transposed);
  const size_t rank = a.shape[0], rows = weight.shape[0], columns = right.size() / rank;
  const size_t stored_row_bytes = weight.bytes.size() / rows;

  std::vector<std::byte> merged(rows * columns * sizeof(float));
  std::vector<float> row(columns), change(columns);
  for (size_t i = 0; i < rows; ++i) {
    std::ranges::fill(change, 0.0F);
    for (size_t k = 0; k < rank; ++k) {
      const auto factor = static_cast<float>(scale * left[(i * rank) + k]);
      for (size_t j = 0; j < columns; ++j) change[j] += factor * right[(k * columns) + j];
    }
    convert_reals(weight.bytes.subspan(i * stored_row_bytes, stored_row_bytes), *find_dtype(weight.type),
                  std::as_writable_bytes(std::span(row)), FH_F32);
    for (size_t j = 0; j < columns; ++j) row[j] += change[j];
    std::memcpy(&merged[i * columns * sizeof(float)], row.data(), columns * sizeof(float));
  }
  return merged;
}

const TensorSource* DerivedTensors::find(std::string_view name) const {
  const auto found = sources_.find(name);
  return found != sources_.end() ? &found->second : nullptr;
}

TensorSource DerivedTensors::source_of(const TensorView& listed) const {
  const TensorSource* source = find(listed.name);
  return source != nullptr ? *source : TensorSource{listed};
}

void DerivedTensors::put(std::vector<TensorView>& tensors, const std::string& name, TensorSource source) {
  TensorView listed = source.listing(name);
  remove(tensors, name);
  sources_.emplace(name, std::move(source));
  tensors.insert(std::ranges::lower_bound(tensors, name, {}, &TensorView::name), std::move(listed));
}

void DerivedTensors::rename(const std::string& old_name, const std::string& name) {
  auto source = sources_.extract(old_name);
  if (!source) return;
  source.key() = name;
  sources_.insert(std::move(source));
}

void DerivedTensors::remove(std::vector<TensorView>& tensors, const std::string& name) {
  sources_.erase(name);
  const auto listed = std::ranges::equal_range(tensors, name, {}, &TensorView::name);
  tensors.erase(listed.begin(), listed.end());
}

} // namespace fh::io
