#include "runtime/weights/packed_file.h"

#include "runtime/support/atomic_file.h"
#include "runtime/support/pairs.h"
#include "runtime/weights/file_guard.h"

#include <algorithm>

namespace fh::host {
namespace fs = std::filesystem;
namespace {

using Records = std::map<std::string, std::string>;

const char* origin_of(const io::Checkpoint& checkpoint) {
  if (checkpoint.metadata().contains(io::trained::untrained_key)) return FH_ORIGIN_SEEDED;
  return checkpoint.is_trained_by_fhc() || checkpoint.base() != nullptr ? FH_ORIGIN_TRAINED
                                                                        : FH_ORIGIN_FOREIGN;
}

Records records_of(const io::Checkpoint& checkpoint, const fh_model& model) {
  // Of a config.json that may be an application's own, only what the model reads is kept.
  const bool is_doubtful = checkpoint.has_doubtful_config();
  io::Settings stated = checkpoint.settings();
  std::erase_if(stated,
                [&](const auto& row) { return is_doubtful && !find_named(settings_of(model), row.first); });
  Records records{{FH_ORIGIN_RECORD, origin_of(checkpoint)},
                  {FH_SOURCE_RECORD, fs::absolute(checkpoint.path())},
                  {FH_STAMPS_RECORD, io::encode_pairs(stamps_of(checkpoint))},
                  {FH_STATED_RECORD, io::encode_pairs(stated)},
                  {FH_RECORDED_RECORD, io::encode_pairs(io::recorded_settings(checkpoint))}};
  for (const std::string_view name : io::checkpoint_text_files)
    if (std::optional<std::string> contents = checkpoint.text_file(name))
      records.emplace(name, std::move(*contents));
  if (is_doubtful) records.erase("config.json");
  if (adapter_rank(model) > 0)
    records[FH_ADAPTED_RECORD] =
        io::metadata_of_base(checkpoint.base() != nullptr ? *checkpoint.base() : checkpoint)
            .at(io::trained::fingerprint_key);
  return records;
}

std::set<std::string_view> trained_names(const fh_model& model) {
  std::set<std::string_view> names;
  for (const fh_variable& variable : variables_of(model))
    if (is_trained(variable)) names.insert(variable.tensor.name);
  return names;
}

std::vector<std::string> packed_names(const fh_model& model) {
  std::vector<std::string> names;
  for (const fh_parameter& parameter : parameters_of(model))
    if (parameter.packer != nullptr) names.emplace_back(parameter.tensor.name);
  return names;
}

} // namespace

PackedFile::PackedFile(const fs::path& path, const fh_model& model) : path_(path), model_(&model) {
  const std::shared_ptr<fh_packed> packed(new fh_packed{}, [](fh_packed* open) {
    fh_packed_close(open);
    delete open;
  });
  fh_message message;
  throw_unless_ok(fh_packed_open(&model, path.c_str(), "program", packed.get(), &message), message);
  packed_ = packed;
}

bool PackedFile::recognises(const fs::path& path) {
  std::error_code ignored;
  return path.extension() == ".fhw" ||
         (fs::is_regular_file(path, ignored) &&
          io::as_text(io::MappedFile(path).bytes()).starts_with(FH_PACKED_MAGIC));
}

std::optional<std::string_view> PackedFile::record(std::string_view name) const {
  fh_bytes value{};
  if (!fh_find_pair(packed_->records, io::as_core_bytes(name), &value)) return std::nullopt;
  return io::as_text(value);
}

void PackedFile::save_as(const fs::path& path) const {
  io::AtomicFile file(path);
  const uint64_t start = fh_packed_begin(file.draft(), model_, {}, packed_->records);
  file.write_at(start, {weights().get(), static_cast<size_t>(model_->weight_bytes)});
  file.commit();
}

bool PackedFile::source_changed() const {
  const Stamps stamps = io::decode_pairs(fh_value_of(packed_->records, FH_STAMPS_RECORD));
  bool differs = false;
  bool lost_a_file = false;
  for (const auto& [file, stamp] : stamps) {
    const std::string now = stamp_of(file);
    if (now != stamp) (now.empty() ? lost_a_file : differs) = true;
  }
  if (!lost_a_file) return differs;
  // A file is gone. If it was only deleted to save room, that is no change. But the checkpoint may also have
  // been saved again under other names, so it is opened to see.
  try {
    return !stamps.contains(io::Checkpoint::unverified(source()).files().front()) || differs;
  } catch (const std::runtime_error&) {
    return false;
  }
}

/// Only parameters in their plain layout can have been trained, so only those are compared.
bool PackedFile::has_values_of(const ParameterSource& source) const {
  return std::ranges::all_of(parameters_of(*model_), [&](const fh_parameter& parameter) {
    if (parameter.packer != nullptr || parameter.offset < 0) return true;
    const io::Bytes values = source.read(parameter);
    return std::ranges::equal(values, std::span(weights().get() + parameter.offset, values.size()));
  });
}

bool PackedFile::is_untrained() const {
  if (const auto origin = record(FH_ORIGIN_RECORD)) return origin == FH_ORIGIN_SEEDED;
  return source().empty() && equals_its_source();
}

bool PackedFile::equals_its_source() const {
  // A file with no record of its origin was written before `train.seed` affected seeding, so it is compared
  // with the values of the default seed.
  if (source().empty()) return has_values_of(seeded_parameters(fh_model{}));
  if (source_changed() || !fs::exists(source())) return trained_names(*model_).empty();
  io::Checkpoint checkpoint(source());
  checkpoint.rename(io::tensor_names_of(*model_));
  return has_values_of(checkpoint_parameters(*model_, checkpoint));
}

std::string write_packed_file(const fs::path& path, const fh_model& model, const io::Checkpoint* checkpoint,
                              int threads) {
  ParameterSource source = checkpoint != nullptr ? checkpoint_parameters(model, *checkpoint, {}, threads)
                                                 : seeded_parameters(model, threads);
  Records records =
      checkpoint != nullptr ? records_of(*checkpoint, model) : Records{{FH_ORIGIN_RECORD, FH_ORIGIN_SEEDED}};

  // The frozen parameters are hashed, so that a library can refuse a saved state that was trained beside
  // other ones.
  const std::set<std::string_view> trained = trained_names(model);
  io::Fingerprint frozen;
  std::set<std::string_view> hashed;
  if (!trained.empty()) {
    if (checkpoint != nullptr) records[FH_BASE_RECORD] = io::fingerprint(*checkpoint, packed_names(model));
    source.read = [&, read = source.read](const fh_parameter& parameter) {
      const io::Bytes values = read(parameter);
      if (const char* name = parameter.tensor.name; !trained.contains(name) && hashed.insert(name).second)
        frozen.add(name, values);
      return values;
    };
  }

  io::AtomicFile file(path);
  // The hash has a fixed length, so the records can be written again once it is known.
  const auto write_records = [&] {
    if (!trained.empty()) records[FH_FROZEN_RECORD] = frozen.text();
    return fh_packed_begin(file.draft(), &model, io::as_core_bytes(io::encode_pairs(records)), {});
  };
  const uint64_t start = write_records();
  pack_each(model, source, threads,
            [&](int64_t offset, io::Bytes packed) { file.write_at(start + offset, packed); });
  if (!trained.empty()) write_records();
  file.commit();
  return source.summary();
}

} // namespace fh::host
