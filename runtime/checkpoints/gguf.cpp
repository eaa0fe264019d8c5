#include "runtime/checkpoints/gguf.h"

#include "fh/formats/formats.h"
#include "runtime/settings/settings_builder.h"
#include "runtime/support/excerpt.h"

#include <array>
#include <bit>
#include <cmath>
#include <set>

namespace fh::io {
namespace fs = std::filesystem;
namespace {

using std::to_string;

constexpr uint32_t max_rank = 4;
constexpr uint64_t max_name_bytes = 4096;
constexpr uint64_t max_listed_elements = 1024;

/// These are indexed by ggml's numbers for the types.
constexpr auto type_names = std::to_array<std::string_view>(
    {"f32",      "f16",      "q4_0",    "q4_1",   "q4_2",       "q4_3",       "q5_0",       "q5_1",
     "q8_0",     "q8_1",     "q2_k",    "q3_k",   "q4_k",       "q5_k",       "q6_k",       "q8_k",
     "iq2_xxs",  "iq2_xs",   "iq3_xxs", "iq1_s",  "iq4_nl",     "iq3_s",      "iq2_s",      "iq4_xs",
     "i8",       "i16",      "i32",     "i64",    "f64",        "iq1_m",      "bf16",       "q4_0_4_4",
     "q4_0_4_8", "q4_0_8_8", "tq1_0",   "tq2_0",  "iq4_nl_4_4", "iq4_nl_4_8", "iq4_nl_8_8", "mxfp4",
     "nvfp4",    "q1_0",     "q2_0",    "f8_e4m3"});

void read_version(GgufCursor& cursor, const std::string& file) {
  if (cursor.rest().starts_with("version https://git-lfs"))
    throw std::runtime_error(file + " is a Git LFS pointer; run `git lfs pull` to fetch the file");
  if (cursor.take(gguf_magic.size()) != gguf_magic)
    throw std::runtime_error(file + " is not a GGUF file: it does not begin with 'GGUF'");
  const auto version = cursor.number<uint32_t>();
  if (version != 0 && version % 0x1000000 == 0)
    throw std::runtime_error(file + " is big-endian, and only little-endian GGUF files can be read");
  if (version != 2 && version != 3)
    throw std::runtime_error(file + " has the GGUF version " + to_string(version) +
                             ", and only versions 2 and 3 can be read");
}

/// Reads a count from the metadata. Writers store counts in various types, so any type of number is accepted.
uint64_t whole_number(const GgufMetadata& metadata, const char* key, uint64_t otherwise,
                      const fs::path& file) {
  const auto found = metadata.find(key);
  if (found == metadata.end()) return otherwise;
  const double value = found->second.number().value_or(-1);
  if (std::isnan(value) || value < 0 || value > INT32_MAX)
    throw std::runtime_error(file.string() + " is damaged: " + key + " is not a count");
  return static_cast<uint64_t>(value);
}

struct Record {
  TensorView tensor;
  uint64_t offset = 0;
  uint64_t bytes = 0;
};

uint64_t stored_bytes(const TensorView& tensor, const GgufCursor& cursor, const std::string& file) {
  if (!is_possible(tensor.shape))
    cursor.fail("has the impossible shape " + shape_text(tensor.shape) +
                "; its extents must multiply to less than 2^56");
  const int64_t count = element_count(tensor.shape);
  if (const std::optional<fh_dtype> dtype = find_dtype(tensor.type)) return count * element_bytes(*dtype);
  if (tensor.type == "i16") return count * 2;

  const Format* format = formats::named(tensor.type);
  if (format == nullptr) {
    std::string supported = "f32, f16, bf16";
    for (const Format& each : formats::all())
      if (gguf_type_id(each.name.view())) supported.append(", ").append(each.name.view());
    throw std::runtime_error(file + ": tensor '" + tensor.name + "' has the type " + tensor.type +
                             ", which is not supported; these are: " + supported);
  }
  const int64_t row_length = tensor.shape.empty() ? 1 : tensor.shape.back();
  if (row_length % format->values != 0)
    cursor.fail("has rows of " + to_string(row_length) + " values, which are not whole " + tensor.type +
                " blocks of " + to_string(format->values));
  return count / format->values * format->bytes;
}

Record read_record(GgufCursor& cursor, const std::string& file) {
  const std::string_view name = cursor.string();
  if (name.empty() || name.size() > max_name_bytes)
    cursor.fail("has a name of " + to_string(name.size()) + " bytes, outside 1.." +
                to_string(max_name_bytes));
  cursor.enter("tensor " + excerpt(name));
  const auto rank = cursor.number<uint32_t>();
  if (rank > max_rank)
    cursor.fail("has " + to_string(rank) + " axes, and the limit is " + to_string(max_rank));

  TensorView tensor{.name = std::string(name), .shape = Shape(rank)};
  for (uint32_t axis = rank; axis-- > 0;) tensor.shape[axis] = cursor.number<int64_t>();
  const auto type = cursor.number<uint32_t>();
  tensor.type = type < type_names.size() ? std::string(type_names[type]) : "number " + to_string(type);
  const uint64_t bytes = stored_bytes(tensor, cursor, file);
  return {std::move(tensor), cursor.number<uint64_t>(), bytes};
}

void check_layout(std::span<const Record> records, uint64_t alignment, uint64_t data_start,
                  const MappedFile& file) {
  std::multimap<std::pair<uint64_t, uint64_t>, const Record*> in_order;
  for (const Record& record : records) in_order.emplace(std::pair(record.offset, record.bytes), &record);
  std::set<std::string_view> names;
  const uint64_t file_bytes = file.bytes().size();
  uint64_t covered = 0;
  for (const auto& [place, record] : in_order) {
    const auto reject_if = [&](bool condition, const char* state, const std::string& problem) {
      if (condition)
        throw std::runtime_error(file.path().string() + " is " + state + ": tensor '" + record->tensor.name +
                                 "' " + problem);
    };
    reject_if(!names.insert(record->tensor.name).second, "damaged", "is given twice");
    reject_if(record->offset > INT64_MAX / 4, "damaged", "has the offset " + to_string(record->offset));
    reject_if(record->offset % alignment != 0, "damaged",
              "is not aligned to " + to_string(alignment) + " bytes");
    reject_if(record->offset < covered, "damaged", "overlaps the one before it");
    covered = record->offset + record->bytes;
    reject_if(data_start + covered > file_bytes, "truncated",
              "ends at byte " + to_string(data_start + covered) + ", but the file has " +
                  to_string(file_bytes));
  }
}

std::string part_suffix(uint64_t index, uint64_t count) {
  std::array<char, 64> text;
  std::snprintf(text.data(), text.size(), "-%05lu-of-%05lu.gguf", index + 1, count);
  return text.data();
}

} // namespace

std::optional<uint32_t> gguf_type_id(std::string_view type) {
  const auto* found = std::ranges::find(type_names, type);
  return found != type_names.end() ? std::optional<uint32_t>(found - type_names.begin()) : std::nullopt;
}

GgufFile::GgufFile(const fs::path& path) : file_(path) {
  GgufCursor cursor(as_text(file_.bytes()), path);
  read_version(cursor, path);
  const auto tensor_count = cursor.number<uint64_t>();
  metadata_ = read_gguf_metadata(cursor, cursor.number<uint64_t>());
  const uint64_t alignment = whole_number(metadata_, "general.alignment", gguf_default_alignment, path);
  cursor.enter("general.alignment");
  if (!std::has_single_bit(alignment)) cursor.fail("is " + to_string(alignment) + ", not a power of two");

  constexpr uint64_t least_record_bytes = 25;
  cursor.enter("its list of tensors");
  cursor.require_room(tensor_count, least_record_bytes);
  std::vector<Record> records;
  while (records.size() < tensor_count) {
    cursor.enter("tensor number " + to_string(records.size() + 1));
    records.push_back(read_record(cursor, path));
  }

  const uint64_t header_bytes = file_.bytes().size() - cursor.rest().size();
  const uint64_t data_start = (header_bytes + alignment - 1) / alignment * alignment;
  check_layout(records, alignment, data_start, file_);
  for (Record& record : records) {
    record.tensor.bytes = file_.bytes().subspan(data_start + record.offset, record.bytes);
    tensors_.push_back(std::move(record.tensor));
  }
}

bool GgufFile::recognises(const fs::path& path) {
  const MappedFile file(path);
  const std::string_view contents = as_text(file.bytes());
  return contents.starts_with(gguf_magic) || (path.extension() == ".gguf" && contents.find('{', 8) != 8);
}

std::string_view gguf_split_stem(std::string_view file) {
  constexpr std::string_view pattern = "-00000-of-00000.gguf";
  const size_t stem = file.size() - std::min(file.size(), pattern.size());
  const auto matches = [](char given, char wanted) {
    return wanted == '0' ? given >= '0' && given <= '9' : given == wanted;
  };
  return std::ranges::equal(file.substr(stem), pattern, matches) ? file.substr(0, stem) : file;
}

std::vector<GgufFile> open_gguf_parts(const fs::path& path) {
  std::vector<GgufFile> parts;
  parts.emplace_back(path);
  const uint64_t count = whole_number(parts[0].metadata(), "split.count", 1, path);
  if (count <= 1) return parts;

  const std::string stem(gguf_split_stem(path.native()));
  if (stem == path.native())
    throw std::runtime_error(stem + " is one of " + to_string(count) +
                             " parts, which must have names like NAME" + part_suffix(0, count));
  parts.clear();
  uint64_t tensors = 0;
  for (uint64_t index = 0; index < count; ++index) {
    const fs::path file = stem + part_suffix(index, count);
    if (!fs::exists(file))
      throw std::runtime_error("the part " + file.string() + " is missing; " + path.filename().string() +
                               " is one of " + to_string(count));
    const GgufFile& part = parts.emplace_back(file);
    if (whole_number(part.metadata(), "split.no", count, file) != index ||
        whole_number(part.metadata(), "split.count", 1, file) != count)
      throw std::runtime_error(file.string() + " is not part " + to_string(index + 1) + " of " +
                               to_string(count) + ", as its name says");
    tensors += part.tensors().size();
  }
  if (const uint64_t listed = whole_number(parts[0].metadata(), "split.tensors.count", tensors, path);
      listed != tensors)
    throw std::runtime_error("the parts of " + path.string() + " do not belong together: they have " +
                             to_string(tensors) + " tensors, but the first speaks of " + to_string(listed));
  return parts;
}

Settings gguf_settings(const GgufMetadata& metadata) {
  SettingsBuilder settings("the GGUF metadata", {});
  for (const auto& [key, value] : metadata) {
    if (value.is_array()) settings.set(settings.join(key, "length"), to_string(value.size()));
    if (key.starts_with("tokenizer.") || value.size() > max_listed_elements) continue;
    size_t index = 0;
    for (const std::string& text : value.texts())
      settings.set(value.is_array() ? settings.join(key, to_string(index++)) : key,
                   text.substr(0, text.find('\0')));
  }
  return std::move(settings).finish();
}

std::string gguf_vocabulary(const GgufMetadata& metadata) {
  const auto first = metadata.lower_bound("tokenizer."), last = metadata.lower_bound("tokenizer/");
  std::string file(gguf_magic);
  append_gguf_number<uint32_t>(file, 3); // the version
  append_gguf_number<uint64_t>(file, 0); // tensors
  append_gguf_number<uint64_t>(file, std::distance(first, last));
  for (auto item = first; item != last; ++item) {
    append_gguf_string(file, item->first);
    file += item->second.encoded();
  }
  return file;
}

GgufMetadata parse_gguf_metadata(std::string_view contents, const std::string& name) {
  GgufCursor cursor(contents, name);
  read_version(cursor, name);
  cursor.number<uint64_t>(); // tensors
  return read_gguf_metadata(cursor, cursor.number<uint64_t>());
}

} // namespace fh::io
