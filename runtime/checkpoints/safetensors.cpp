#include "runtime/checkpoints/safetensors.h"

#include "fh/formats/formats.h"
#include "runtime/support/atomic_file.h"
#include "runtime/support/json.h"

#include <bit>
#include <cstring>
#include <nlohmann/json.hpp>
#include <numeric>
#include <utility>

namespace fh::io {
namespace {

using nlohmann::json;
using std::to_string;

static_assert(std::endian::native == std::endian::little);

constexpr uint64_t header_length_bytes = 8;
constexpr uint64_t max_header_bytes = 100'000'000; // the format's own limit
constexpr size_t max_rank = 64;
constexpr const char* metadata_key = "__metadata__";

/// Gives 0 for a type that is newer than this table. Such a tensor is listed, but its size is not checked.
uint64_t element_bits(std::string_view type) {
  static const std::map<std::string_view, uint64_t> bits{
      {"f4", 4},      {"f6_e2m3", 6}, {"f6_e3m2", 6}, {"bool", 8}, {"u8", 8},   {"i8", 8},    {"f8_e5m2", 8},
      {"f8_e4m3", 8}, {"f8_e8m0", 8}, {"i16", 16},    {"u16", 16}, {"f16", 16}, {"bf16", 16}, {"i32", 32},
      {"u32", 32},    {"f32", 32},    {"i64", 64},    {"u64", 64}, {"f64", 64}, {"c64", 64}};
  const auto found = bits.find(type);
  return found == bits.end() ? 0 : found->second;
}

std::string with_case(std::string text, int (*convert)(int)) {
  for (char& c : text) c = static_cast<char>(convert(static_cast<unsigned char>(c)));
  return text;
}

[[noreturn]] void reject_tensor(const std::string& file, const TensorView& tensor,
                                const std::string& problem) {
  throw std::runtime_error(file + ": tensor '" + tensor.name + "' " + problem);
}

void check_size(const std::string& file, const TensorView& tensor, uint64_t bytes) {
  if (!is_possible(tensor.shape))
    reject_tensor(file, tensor,
                  "has the impossibly large shape " + shape_text(tensor.shape) +
                      "; its extents must multiply to less than 2^56");
  const uint64_t bits = element_bits(tensor.type), total_bits = bits * element_count(tensor.shape);
  if (bits != 0 && (total_bits % 8 != 0 || total_bits / 8 != bytes))
    reject_tensor(file, tensor,
                  "has " + to_string(bytes) + " bytes, but " + tensor.type + shape_text(tensor.shape) +
                      " takes " + to_string((total_bits + 7) / 8));
}

/// Names the formats that are often mistaken for safetensors, so that the error can say what the file is.
void reject_other_formats(const std::string& file, std::string_view contents) {
  const auto reject_if = [&](std::string_view magic, const char* what) {
    if (contents.starts_with(magic)) throw std::runtime_error(file + " is not a safetensors file: " + what);
  };
  reject_if("version https://git-lfs", "it is a Git LFS pointer; run `git lfs pull` to fetch the file");
  reject_if("GGUF", "it is a GGUF file");
  reject_if("PK\x03\x04", "it is a zip archive, as torch.save and numpy.savez write");
  reject_if("<!", "it is a web page");
}

std::string_view header_of(const std::string& file, std::string_view contents) {
  const size_t first = contents.find_first_not_of(" \t\r\n", header_length_bytes);
  const bool opens_header = first != std::string_view::npos && contents[first] == '{';
  if (!opens_header) reject_other_formats(file, contents);
  if (contents.size() <= header_length_bytes)
    throw std::runtime_error(file + " is truncated: it has only " + to_string(contents.size()) + " bytes");
  uint64_t length = 0;
  std::memcpy(&length, contents.data(), header_length_bytes);
  if (!opens_header) throw std::runtime_error(file + " is not a safetensors file: it has no header");
  if (length > max_header_bytes)
    throw std::runtime_error(file +
                             " is not a safetensors file: its header would be over the limit of 100 MB");
  if (length > contents.size() - header_length_bytes)
    throw std::runtime_error(file + " is truncated: it has " + to_string(contents.size()) +
                             " bytes, and its header alone needs " + to_string(header_length_bytes + length));
  return contents.substr(header_length_bytes, length);
}

std::optional<Shape> counts_at(const json& object, const char* key) {
  const auto list = object.find(key);
  if (list == object.end() || !list->is_array()) return std::nullopt;
  Shape counts;
  for (const json& count : *list) {
    if (!count.is_number_unsigned() || count.get<uint64_t>() > INT64_MAX) return std::nullopt;
    counts.push_back(count.get<int64_t>());
  }
  return counts;
}

struct Record {
  TensorView tensor;
  uint64_t begin = 0;
  uint64_t end = 0;
};

Record read_record(const std::string& file, const std::string& name, const json& description) {
  TensorView tensor{.name = name};
  const auto type = description.find("dtype");
  if (type == description.end() || !type->is_string()) reject_tensor(file, tensor, "has no dtype");
  tensor.type = with_case(type->get<std::string>(), ::tolower);
  // The name of a quantized format is refused as a dtype, because later code would read the tensor as blocks
  // although its size has not been checked.
  if (formats::named(tensor.type) != nullptr)
    reject_tensor(file, tensor, "has the dtype " + tensor.type + ", which safetensors does not define");

  const std::optional<Shape> shape = counts_at(description, "shape");
  if (!shape) reject_tensor(file, tensor, "has no valid shape");
  if (shape->size() > max_rank)
    reject_tensor(file, tensor, "has a rank over the limit of " + to_string(max_rank));
  tensor.shape = *shape;

  const std::optional<Shape> range = counts_at(description, "data_offsets");
  if (!range || range->size() != 2 || range->front() > range->back())
    reject_tensor(file, tensor, "has no valid data_offsets");
  check_size(file, tensor, range->back() - range->front());
  return {std::move(tensor), static_cast<uint64_t>(range->front()), static_cast<uint64_t>(range->back())};
}

/// The records must tile the data exactly.
void check_layout(const std::string& file, std::span<const Record> records, uint64_t data_start,
                  uint64_t file_bytes) {
  std::multimap<std::pair<uint64_t, uint64_t>, const TensorView*> in_order;
  for (const Record& record : records) in_order.emplace(std::pair(record.begin, record.end), &record.tensor);

  uint64_t covered = 0;
  const TensorView* first_cut = nullptr;
  for (const auto& [range, tensor] : in_order) {
    if (range.first < covered) reject_tensor(file, *tensor, "overlaps the one before it");
    if (range.first > covered) reject_tensor(file, *tensor, "follows bytes that belong to no tensor");
    covered = range.second;
    if (first_cut == nullptr && data_start + covered > file_bytes) first_cut = tensor;
  }
  if (first_cut != nullptr)
    throw std::runtime_error(file + " is truncated: it has " + to_string(file_bytes) + " of " +
                             to_string(data_start + covered) + " bytes, and ends in tensor '" +
                             first_cut->name + "'");
  if (data_start + covered < file_bytes)
    throw std::runtime_error(file + " has " + to_string(file_bytes - data_start - covered) +
                             " bytes after its last tensor");
}

Metadata read_metadata(const std::string& file, const json& object) {
  if (object.is_null()) return {};
  if (!object.is_object()) throw std::runtime_error(file + ": " + metadata_key + " is not an object");
  Metadata metadata;
  for (auto item = object.begin(); item != object.end(); ++item)
    metadata[item.key()] = item->is_string() ? item->get<std::string>() : item->dump();
  return metadata;
}

} // namespace

SafetensorsFile::SafetensorsFile(const std::filesystem::path& path) : file_(path) {
  const std::string file = path.string();
  const std::string_view header_text = header_of(file, as_text(file_.bytes()));
  const json header = parse_json(header_text, "the header of " + file);

  std::vector<Record> records; // a JSON object's keys come sorted
  for (auto item = header.begin(); item != header.end(); ++item) {
    if (item.key() == metadata_key)
      metadata_ = read_metadata(file, *item);
    else
      records.push_back(read_record(file, item.key(), *item));
  }

  const uint64_t data_start = header_length_bytes + header_text.size();
  check_layout(file, records, data_start, file_.bytes().size());
  for (Record& record : records) {
    record.tensor.bytes = file_.bytes().subspan(data_start + record.begin, record.end - record.begin);
    tensors_.push_back(std::move(record.tensor));
  }
}

const TensorView* SafetensorsFile::find(std::string_view name) const { return find_tensor(tensors_, name); }

const TensorView* find_tensor(std::span<const TensorView> sorted, std::string_view name) {
  const auto found = std::ranges::lower_bound(sorted, name, std::less(), &TensorView::name);
  return found != sorted.end() && found->name == name ? &*found : nullptr;
}

std::string safetensors_head(const std::filesystem::path& path, std::span<const TensorView> tensors,
                             const Metadata& metadata, std::vector<size_t>& order) {
  // The format allows no padding between tensors, so the widest elements go first to keep every tensor
  // aligned.
  order.resize(tensors.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(),
                    [&](size_t index) { return std::pair(element_bits(tensors[index].type), ~index); });

  json header = json::object();
  if (!metadata.empty()) header[metadata_key] = metadata;
  uint64_t offset = 0;
  for (const size_t index : order) {
    const TensorView& tensor = tensors[index];
    const uint64_t bits = element_bits(tensor.type);
    if (bits == 0) reject_tensor(path, tensor, "has the unknown type " + tensor.type);
    if (header.contains(tensor.name)) reject_tensor(path, tensor, "is given twice");
    const uint64_t begin = std::exchange(offset, offset + element_count(tensor.shape) * bits / 8);
    header[tensor.name] = {{"dtype", with_case(tensor.type, ::toupper)},
                           {"shape", tensor.shape},
                           {"data_offsets", {begin, offset}}};
  }
  std::string text = header.dump();
  text.append(-text.size() % header_length_bytes, ' ');
  const uint64_t length = text.size();
  return text.insert(0, as_text(std::as_bytes(std::span(&length, 1))));
}

void write_safetensors(const std::filesystem::path& path, std::span<const TensorView> tensors,
                       const Metadata& metadata) {
  std::vector<size_t> order;
  const std::string head = safetensors_head(path, tensors, metadata, order);
  for (const TensorView& tensor : tensors) check_size(path, tensor, tensor.bytes.size());
  AtomicFile file(path);
  file.append(head);
  for (const size_t index : order) file.append(tensors[index].bytes);
  file.commit();
}

} // namespace fh::io
