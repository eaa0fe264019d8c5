#include "runtime/cli/weight_source.h"

#include "runtime/cli/own_base.h"
#include "runtime/support/pairs.h"
#include "runtime/weights/built_settings.h"

#include <algorithm>
#include <deque>

namespace fh::host {
namespace fs = std::filesystem;
namespace {

void mention_unused_tensors(const Invocation& invocation, const io::Checkpoint& checkpoint) {
  const std::vector<std::string> names = parameter_names_of(invocation.model);
  // If a tensor is missing, packing will report that error, which says more than this warning.
  if (!std::ranges::all_of(names, [&](const std::string& name) { return checkpoint.find(name); })) return;
  if (const std::string warning = checkpoint.check_unused(names); !warning.empty()) invocation.note(warning);
}

io::Checkpoint matched(const fh_model& model, io::Checkpoint checkpoint) {
  if (const std::string difference = find_difference(settings_of(model), checkpoint, "program");
      !difference.empty())
    throw std::runtime_error(checkpoint.path().string() + " " + difference +
                             "; build it again with these weights");
  checkpoint.rename(io::tensor_names_of(model));
  return checkpoint;
}

io::Checkpoint open_built_with(const fh_model& model) {
  if (!fs::exists(model.checkpoint))
    throw std::runtime_error("the checkpoint that this program was built with, " +
                             std::string(model.checkpoint) + ", is gone; name its new place with --weights");
  return io::Checkpoint(model.checkpoint);
}

std::optional<io::Checkpoint> open_with(const Invocation& invocation, std::optional<io::Adapter> adapter) {
  const fh_model& model = invocation.model;
  if (!invocation.weights) {
    if (*model.checkpoint == '\0') return std::nullopt;
    return matched(model, open_built_with(model));
  }
  // An adapter that fhc trained is opened as a checkpoint, since it names its base and holds a run's state.
  const bool lacks_base = adapter && adapter->kind != io::Adapter::Kind::fhc;
  io::Checkpoint checkpoint =
      matched(model, lacks_base ? io::Checkpoint(std::move(*adapter), open_built_with(model))
                                : io::Checkpoint(*invocation.weights));
  mention_unused_tensors(invocation, checkpoint);
  return checkpoint;
}

} // namespace

std::optional<io::Checkpoint> open_checkpoint(const Invocation& invocation) {
  return open_with(invocation, adapter_for_own_base(invocation));
}

WeightSource::WeightSource(const Invocation& invocation) : invocation_(invocation) {
  if (invocation.weights && PackedFile::recognises(*invocation.weights)) {
    packed_.emplace(*invocation.weights, invocation.model);
    return;
  }
  adapter_ = adapter_for_own_base(invocation);
  if ((invocation.weights && !adapter_) || !fs::exists(invocation.packed_file)) {
    checkpoint_ = open_with(invocation, std::exchange(adapter_, std::nullopt));
    return;
  }
  open_own_packed_file();
  if (adapter_) adapter_->rename(io::tensor_names_of(invocation.model));
}

/// An unusable packed file is an error. Falling back to the build's checkpoint could silently run other
/// weights than the file held.
void WeightSource::open_own_packed_file() {
  const fs::path& own = invocation_.packed_file;
  const std::string renewal = "`" + invocation_.name + " pack`";
  try {
    packed_.emplace(own, invocation_.model);
    if (*invocation_.model.checkpoint != '\0' && packed_->source().empty() && packed_->is_untrained())
      throw std::runtime_error(own.string() + " holds seeded values, not the checkpoint");
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(error.what() + ("; " + renewal) + " writes it again");
  }
  if (packed_->record(FH_ORIGIN_RECORD) != FH_ORIGIN_SAVED && packed_->source_changed())
    invocation_.note("running " + own.string() + ", whose source " + packed_->source().string() +
                     " has changed since; " + renewal + " renews it");
}

Session WeightSource::open_session() const {
  const fh_model& model = invocation_.model;
  const int threads = invocation_.threads;
  if (packed_ && adapter_) swap_adapter(model, *adapter_, packed_->weights());
  if (packed_) return {model, packed_->weights(), threads, invocation_.tracer};
  // Packing can take minutes, so a missing GPU is reported first.
  if (fh_message message; model.device != nullptr)
    throw_unless_ok(fh_check_device(&model, &message), message);
  const ParameterSource source = checkpoint_ ? checkpoint_parameters(model, *checkpoint_, {}, threads)
                                             : seeded_parameters(model, threads);
  return {model, pack_weights(model, source, threads), threads, invocation_.tracer};
}

bool WeightSource::is_untrained() const {
  if (packed_) return packed_->is_untrained();
  return !checkpoint_ || checkpoint_->metadata().contains(io::trained::untrained_key);
}

std::optional<std::string> WeightSource::text_file(std::string_view name) const {
  if (checkpoint_) return checkpoint_->text_file(name);
  if (!packed_) return std::nullopt;
  std::optional<std::string> own(packed_->record(name));
  return adapter_ ? adapter_->text_file(name, std::move(own)) : own;
}

io::Settings WeightSource::recorded_settings() const {
  if (adapter_ && adapter_->kind == io::Adapter::Kind::fhc) return io::settings_in(adapter_->metadata);
  if (!packed_) return checkpoint_ ? io::recorded_settings(*checkpoint_) : io::Settings();
  // Only version 1 wrote packed files that do not say where they came from.
  if (!packed_->record(FH_ORIGIN_RECORD)) return {{io::trained::version_key, "1"}};
  return io::decode_pairs(io::as_core_bytes(packed_->record(FH_RECORDED_RECORD).value_or("")));
}

auto WeightSource::with_text_files(const auto& read) const {
  if (!has_checkpoint())
    throw std::runtime_error(
        "there is no tokenizer, as the weights are seeded values; name a checkpoint with --weights");
  if (packed_ && !adapter_)
    return read([&](std::string_view name) { return packed_->record(name); }, packed_->path().string());

  std::deque<std::string> contents;
  const auto files = [&](std::string_view name) -> std::optional<std::string_view> {
    std::optional<std::string> file = text_file(name);
    if (!file) return std::nullopt;
    return contents.emplace_back(std::move(*file));
  };
  if (adapter_) return read(files, adapter_->path.string());
  const fs::path first = fs::absolute(checkpoint_->files().front());
  return read(files, (checkpoint_->gguf_metadata() != nullptr ? first : first.parent_path()).string());
}

void WeightSource::read_text_files(
    const std::function<void(const language::FileLookup&, const std::string&)>& read) const {
  with_text_files(read);
}

language::Codec WeightSource::read_codec() const { return with_text_files(language::Codec::from_files); }

TextEncoder WeightSource::read_encoder(std::string_view entry) const {
  if (packed_ && !packed_->record(FH_ORIGIN_RECORD))
    throw std::runtime_error(
        packed_->path().string() +
        " is of version 1, which does not say how texts are pooled and cut; give --weights its checkpoint");
  return with_text_files([&](const language::FileLookup& files, const std::string& origin) {
    return TextEncoder(invocation_.model, entry, files, origin);
  });
}

} // namespace fh::host
