#include "runtime/weights/file_guard.h"

#include "runtime/checkpoints/checkpoint_folder.h"
#include "runtime/core/packed.h"
#include "runtime/support/pairs.h"

#include <sys/stat.h>

namespace fh::host {
namespace fs = std::filesystem;
namespace {

/// A checkpoint that cannot be opened is reported by the command that needs it, if any does.
std::optional<io::Checkpoint> open_quietly(const fs::path& path) {
  try {
    return io::Checkpoint::unverified(path);
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
}

} // namespace

std::string stamp_of(const fs::path& file) {
  struct stat status{};
  if (stat(file.c_str(), &status) != 0) return "";
  return std::to_string(status.st_size) + " " + std::to_string(status.st_mtim.tv_sec) + " " +
         std::to_string(status.st_mtim.tv_nsec);
}

Stamps stamps_of(const io::Checkpoint& checkpoint) {
  Stamps stamps;
  const auto add = [&](const fs::path& file) { stamps[fs::absolute(file)] = stamp_of(file); };
  for (const fs::path& file : checkpoint.files()) add(file);
  for (const fs::path& file : checkpoint.side_places()) add(file);
  return stamps;
}

std::optional<std::map<std::string, std::string>> read_packed_records(const fs::path& path) {
  if (std::error_code absent; !fs::is_regular_file(path, absent)) return std::nullopt;
  const io::MappedFile file(path);
  fh_bytes records{};
  if (!fh_find_records(io::as_core_bytes(io::as_text(file.bytes())), &records)) return std::nullopt;
  return io::decode_pairs(records);
}

void FileGuard::reads(const fs::path& file) {
  if (!file.empty()) inputs_[file];
}

void FileGuard::reads_weights(const fs::path& path) {
  if (!path.empty()) weights_.push_back(path);
}

void FileGuard::writes(const fs::path& file, unsigned replaceable) {
  if (!file.empty()) outputs_.push_back({file, replaceable, false});
}

void FileGuard::updates(const fs::path& file, unsigned replaceable) {
  outputs_.push_back({file, replaceable, true});
}

void FileGuard::check_against(const Output& output, const Stamps& inputs) {
  const std::string reads = io::encode_pairs(inputs);
  if (fh_message message;
      !fh_may_write(output.path.c_str(), io::as_core_bytes(reads), FH_HOLDS_ANYTHING, &message))
    throw std::runtime_error(std::string(message.text) + "; choose another name");
}

void FileGuard::check_against_weights(const fs::path& path) const {
  Stamps files{{path, ""}};
  fs::path source = path;
  if (auto records = read_packed_records(path)) {
    files.merge(io::decode_pairs(io::as_core_bytes((*records)[FH_STAMPS_RECORD])));
    source = (*records)[FH_SOURCE_RECORD];
  }
  const std::optional<io::Checkpoint> checkpoint = source.empty() ? std::nullopt : open_quietly(source);
  if (checkpoint) files.merge(stamps_of(*checkpoint));

  for (const Output& output : outputs_) {
    if (output.is_update) continue;
    check_against(output, files);
    for (const io::Checkpoint* part = checkpoint ? &*checkpoint : nullptr; part != nullptr;
         part = part->base())
      if (fs::is_directory(part->path()) &&
          io::would_shadow(output.path, part->path(), part->files().front()))
        throw std::runtime_error("will not write " + output.path.string() +
                                 ", which would hide the checkpoint in " + part->path().string() +
                                 ", an input; choose another name or folder");
  }
}

void FileGuard::check() const {
  if (outputs_.empty()) return;
  for (auto output = outputs_.begin(); output != outputs_.end(); ++output) {
    check_against(*output, inputs_);
    for (const Output& earlier : std::span(outputs_.begin(), output))
      if (fh_is_same_file(output->path.c_str(), earlier.path.c_str()))
        throw std::runtime_error("will not write " + output->path.string() +
                                 ", which is the name of two outputs; choose another name");
  }
  for (const fs::path& path : weights_) check_against_weights(path);
  if (overwrites_) return;
  for (const Output& output : outputs_)
    if (fh_message message; !fh_may_write(output.path.c_str(), {}, output.replaceable, &message))
      throw std::runtime_error(std::string(message.text) + "; choose another name, or give --overwrite");
}

} // namespace fh::host
