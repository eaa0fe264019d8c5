#include "runtime/data/tensor_data.h"

#include "runtime/support/nearest.h"
#include "runtime/support/reals.h"

#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

namespace fh::training {
namespace {

using std::to_string;

/// NumPy and PyTorch save f64 and i64 where a model takes f32 and i32.
bool converts(fh_dtype from, fh_dtype to) {
  return from == to || (io::is_real(from) && to <= FH_F32) || (from == FH_I64 && to == FH_I32);
}

double element_of(io::Bytes bytes, fh_dtype dtype, size_t index) {
  if (io::is_real(dtype)) return io::load_real(bytes, dtype, index);
  const auto load = [&](auto value) {
    std::memcpy(&value, &bytes[index * sizeof value], sizeof value);
    return static_cast<double>(value);
  };
  if (dtype == FH_I64) return load(int64_t{});
  return dtype == FH_I32 ? load(int32_t{}) : load(int8_t{});
}

std::pair<double, double> range_of(const fh_entry& entry, int64_t input) {
  switch (entry.inputs[input].dtype) {
  case FH_BOOL: return {0, 1};
  case FH_I32: return {INT32_MIN, INT32_MAX};
  case FH_F32: return {std::numeric_limits<float>::lowest(), std::numeric_limits<float>::max()};
  default: return {std::numeric_limits<double>::lowest(), std::numeric_limits<double>::max()};
  }
}

} // namespace

TensorData::TensorData(const DataRequest& request) : file_(request.path) {
  const fh_entry& entry = request.entry;
  for (int64_t input = 0; input < entry.input_count; ++input) {
    if (!fills(entry.inputs[input])) continue;
    const io::TensorView& tensor = tensor_for(entry.inputs[input]);
    if (rows_ > 0 && tensor.shape[0] != rows_)
      throw std::runtime_error(request.path.string() + ": tensor '" + tensor.name + "' has " +
                               to_string(tensor.shape[0]) + " rows, but '" + entry.inputs[0].name + "' has " +
                               to_string(rows_));
    rows_ = tensor.shape[0];
    check_values(entry, input);
  }
  if (request.purpose != Part::query) {
    Hash hash;
    for (const io::TensorView& tensor : file_.tensors())
      hash.add(tensor.name + tensor.type + io::shape_text(tensor.shape)).add(tensor.bytes);
    fitted_.fingerprint = hash.text();
  }
  split_ = RowSplit(request, Kind::tensors, rows_to_split(request.model), fitted_);
}

/// An example is known by what `predict` takes of it. Its class is in the first other tensor that has one
/// integer for each row, if there is any.
RowSplit::Rows TensorData::rows_to_split(const fh_model& model) const {
  const fh_entry* predict = host::find_named(host::entries_of(model), "predict");
  std::vector<const io::TensorView*> shown;
  const io::TensorView* labels = nullptr;
  for (const io::TensorView& tensor : file_.tensors()) {
    if (tensor.shape.empty() || tensor.shape[0] != rows_) continue;
    if (predict != nullptr && host::find_named(host::inputs_of(*predict), tensor.name) != nullptr)
      shown.push_back(&tensor);
    else if (const std::optional<fh_dtype> dtype = io::find_dtype(tensor.type);
             labels == nullptr && dtype && !io::is_real(*dtype) && io::element_count(tensor.shape) == rows_)
      labels = &tensor;
  }

  RowSplit::Rows rows{rows_, [labels](int64_t row) {
                        return labels == nullptr ? 0
                                                 : std::llround(element_of(
                                                       labels->bytes, *io::find_dtype(labels->type), row));
                      }};
  if (predict != nullptr)
    rows.hash_of = [this, shown](int64_t row) {
      Hash hash;
      for (const io::TensorView* tensor : shown) {
        const size_t row_bytes = tensor->bytes.size() / rows_;
        hash.add(tensor->bytes.subspan(row * row_bytes, row_bytes));
      }
      return hash.value();
    };
  return rows;
}

const io::TensorView& TensorData::tensor_for(const fh_tensor& input) const {
  const io::TensorView* tensor = file_.find(input.name);
  if (tensor == nullptr)
    throw std::runtime_error(file_.file().path().string() + " has no tensor for the input '" + input.name +
                             "'" + io::suggest(input.name, host::names_of(std::span(file_.tensors()))));
  const std::optional<fh_dtype> dtype = io::find_dtype(tensor->type);
  if (!dtype || !converts(*dtype, host::dtype_of(input)) || tensor->shape.empty() || tensor->bytes.empty())
    throw std::runtime_error(file_.file().path().string() + ": tensor '" + tensor->name + "' is " +
                             tensor->type + io::shape_text(tensor->shape) +
                             ", but the model takes rows for " + host::type_text(input));
  return *tensor;
}

void TensorData::check_values(const fh_entry& entry, int64_t input) const {
  const io::TensorView& tensor = tensor_for(entry.inputs[input]);
  const fh_dtype dtype = *io::find_dtype(tensor.type);
  const auto [low, high] = range_of(entry, input);
  const int64_t elements = io::element_count(tensor.shape);
  for (int64_t i = 0; i < elements; ++i)
    if (const double value = element_of(tensor.bytes, dtype, i);
        std::isnan(value) || value < low || value > high)
      throw std::runtime_error(
          file_.file().path().string() + ": tensor '" + tensor.name + "' holds " + io::real_text(value) +
          " in row " + to_string(i / (elements / rows_)) +
          (std::isfinite(value) ? ", outside " + io::real_text(low) + ".." + io::real_text(high) : ""));
}

void TensorData::check_indices(const fh_entry& entry, const host::Sizes& sizes) const {
  if (entry.index_check_count == 0) return;
  const int64_t batch = std::max<int64_t>(host::shape_of(entry.inputs[0], sizes)[0], 1);
  std::vector<std::vector<std::byte>> inputs;
  std::vector<const void*> addresses;
  for (const fh_tensor& input : host::inputs_of(entry))
    addresses.push_back(
        inputs.emplace_back(io::is_real(host::dtype_of(input)) ? 0 : host::bytes_of(input, sizes)).data());
  const fh_frame frame{.sizes = sizes.data(), .inputs = addresses.data()};

  for (int64_t first = 0; first < rows_; first += batch) {
    for (size_t i = 0; i < inputs.size(); ++i)
      for (size_t row = 0, bytes = inputs[i].size() / batch;
           bytes > 0 && fills(entry.inputs[i]) && std::cmp_less(row, batch); ++row)
        write(Part::query, (first + row) % rows_, entry.inputs[i], {&inputs[i][row * bytes], bytes});
    for (const fh_index_check& check : host::table(entry.index_checks, entry.index_check_count)) {
      fh_bad_index bad{};
      if (!fh_find_bad_index(&entry, &check, &frame, 0, &bad)) continue;
      const fh_tensor& input = entry.inputs[bad.input];
      const int64_t row = (first + bad.position / io::element_count(row_shape(input))) % rows_;
      throw std::runtime_error(
          file_.file().path().string() + ": tensor '" + input.name + "' holds " + to_string(bad.element) +
          " in row " + to_string(row) +
          (bad.index != bad.element ? ", which gives the index " + to_string(bad.index) : "") +
          ", outside 0.." + to_string(bad.limit - 1));
    }
  }
}

io::Shape TensorData::row_shape(const fh_tensor& input) const {
  const io::Shape& shape = tensor_for(input).shape;
  return {shape.begin() + 1, shape.end()};
}

void TensorData::write(Part part, int64_t example, const fh_tensor& input, std::span<std::byte> row) const {
  const io::TensorView& tensor = tensor_for(input);
  const size_t row_bytes = tensor.bytes.size() / rows_;
  const io::Bytes source = tensor.bytes.subspan(rows(part)[example] * row_bytes, row_bytes);
  const fh_dtype from = *io::find_dtype(tensor.type), to = host::dtype_of(input);
  if (from == to) {
    std::memcpy(row.data(), source.data(), row_bytes);
    return;
  }
  const size_t elements = row.size() / io::element_bytes(to);
  for (size_t i = 0; i < elements; ++i) io::store_real(row, to, i, element_of(source, from, i));
}

} // namespace fh::training
