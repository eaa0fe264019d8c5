#include "runtime/host/packed_file.h"

#include "runtime/core/packed.h"
#include "runtime/io/atomic_file.h"
#include "runtime/text/codec.h"

#include <sys/stat.h>

namespace fh::host {
namespace fs = std::filesystem;
namespace {

using std::to_string;

// Every record but these and the settings is a text file, under its own name.
constexpr std::string_view source_record = "source";
constexpr std::string_view stamps_record = "stamps";

/// Pairs of strings, each after its length. Both the file's records and the stamps are such a list.
using Pairs = std::map<std::string_view, std::string_view>;

void append_pair(std::string& list, std::string_view name, std::string_view value) {
  for (const std::string_view text : {name, value}) {
    const uint64_t length = text.size();
    list.append(io::as_text(std::as_bytes(std::span(&length, 1)))).append(text);
  }
}

Pairs read_pairs(std::string_view text) {
  Pairs pairs;
  fh_bytes list{text.data(), text.size()};
  for (fh_bytes name{}, value{}; fh_take_string(&list, &name) && fh_take_string(&list, &value);)
    pairs[{name.data, name.size}] = {value.data, value.size};
  return pairs;
}

std::string pairs_of(const io::Settings& settings) {
  std::string list;
  for (const auto& [key, value] : settings) append_pair(list, key, value);
  return list;
}

/// The size and the time of the last change; empty if the file is absent.
std::string stamp_of(const fs::path& file) {
  struct stat status{};
  if (stat(file.c_str(), &status) != 0) return "";
  return to_string(status.st_size) + " " + to_string(status.st_mtim.tv_sec) + " " +
         to_string(status.st_mtim.tv_nsec);
}

std::string records_of(const io::Checkpoint& checkpoint) {
  std::string records;
  std::string stamps;
  const auto stamp = [&](const fs::path& file) {
    append_pair(stamps, fs::absolute(file).string(), stamp_of(file));
  };
  for (const fs::path& file : checkpoint.files()) stamp(file);
  for (const std::string_view name : text::checkpoint_text_files) {
    stamp(checkpoint.files().front().parent_path() / name); // an absent one too, so that its arrival shows
    if (const auto contents = checkpoint.text_file(name)) append_pair(records, name, *contents);
  }
  append_pair(records, FH_SETTINGS_RECORD, pairs_of(checkpoint.settings()));
  append_pair(records, source_record, fs::absolute(checkpoint.path()).string());
  append_pair(records, stamps_record, stamps);
  return records;
}

} // namespace

void require_same_settings(const fh_model& model, const io::Settings& settings, const fs::path& origin) {
  const std::string pairs = pairs_of(settings);
  if (fh_message fault;
      !fh_settings_agree(&model, *model.checkpoint != '\0', {pairs.data(), pairs.size()}, "program", &fault))
    throw std::runtime_error(origin.string() + " " + fault.text + "; build it again with these weights");
}

PackedFile::PackedFile(const fs::path& path, const fh_model& model)
    : file_(std::make_shared<io::MappedFile>(path)) {
  const std::string_view contents = io::as_text(file_->bytes());
  fh_packed_head head{};
  if (fh_message fault;
      !fh_read_packed_head(&model, {contents.data(), contents.size()}, "program", &head, &fault))
    throw std::runtime_error(path.string() + " " + fault.text);
  records_ = read_pairs(contents.substr(sizeof head, head.record_bytes));
  weights_ = file_->bytes().data() + head.weights_offset;
  // An older file has no record of its settings but this.
  if (const std::optional<std::string_view> config = text_file("config.json"))
    require_same_settings(model, io::parse_json_settings(*config, path.string()), path);
}

bool PackedFile::recognises(const fs::path& path) {
  std::error_code ignored;
  return path.extension() == ".fhw" ||
         (fs::is_regular_file(path, ignored) &&
          io::as_text(io::MappedFile(path).bytes()).starts_with(FH_PACKED_MAGIC));
}

std::optional<std::string_view> PackedFile::text_file(std::string_view name) const {
  const auto record = records_.find(name);
  return record == records_.end() ? std::nullopt : std::optional(record->second);
}

fs::path PackedFile::source() const { return text_file(source_record).value_or(""); }

bool PackedFile::source_changed() const {
  const Pairs stamps = read_pairs(text_file(stamps_record).value_or(""));
  bool differs = false;
  bool lost_a_file = false;
  for (const auto& [file, stamp] : stamps) {
    const std::string now = stamp_of(file);
    if (now != stamp) (now.empty() ? lost_a_file : differs) = true;
  }
  if (!lost_a_file) return differs;
  // Either files were deleted to save room, or the checkpoint was saved again under other names.
  try {
    return !stamps.contains(io::Checkpoint(source()).files().front().native()) || differs;
  } catch (const std::runtime_error&) {
    return false;
  }
}

std::string write_packed_file(const fs::path& path, const fh_model& model, const io::Checkpoint* checkpoint,
                              int threads) {
  const ParameterSource source = checkpoint != nullptr
                                     ? checkpoint_parameters(model, *checkpoint, {}, threads)
                                     : seeded_parameters(threads);
  const std::string records = checkpoint != nullptr ? records_of(*checkpoint) : "";
  const fh_packed_head head = fh_packed_head_for(&model, records.size());

  io::AtomicFile file(path);
  // Sets the length, should the file end in padding.
  const uint64_t last_byte = head.weights_offset + head.weight_bytes - 1;
  file.write_at(last_byte, io::as_bytes({"\0", 1}));
  file.append(std::as_bytes(std::span(&head, 1)));
  file.append(records);
  pack_each(model, source, threads, [&](const fh_parameter& parameter, io::Bytes packed) {
    file.write_at(head.weights_offset + parameter.offset, packed);
  });
  file.commit();
  return source.summary();
}

} // namespace fh::host
