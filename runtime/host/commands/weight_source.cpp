#include "runtime/host/commands/weight_source.h"

#include <algorithm>
#include <deque>

namespace fh::host {
namespace fs = std::filesystem;
namespace {

/// A deeper model's checkpoint has every tensor that this one needs, and would run as nonsense.
void mention_unused_tensors(const Invocation& invocation, const io::Checkpoint& checkpoint) {
  const std::vector<std::string> names = parameter_names_of(invocation.model);
  // For a missing tensor an error is on its way, which says more.
  if (!std::ranges::all_of(names, [&](const std::string& name) { return checkpoint.find(name); })) return;
  if (const std::string warning = checkpoint.check_unused(names); !warning.empty()) invocation.note(warning);
}

io::Checkpoint open_matching(const fh_model& model, const fs::path& path) {
  io::Checkpoint checkpoint(path);
  require_same_settings(model, checkpoint.settings(), path);
  checkpoint.rename(tensor_names_of(model));
  return checkpoint;
}

} // namespace

std::optional<io::Checkpoint> open_checkpoint(const Invocation& invocation) {
  if (invocation.weights) {
    io::Checkpoint checkpoint = open_matching(invocation.model, *invocation.weights);
    mention_unused_tensors(invocation, checkpoint);
    return checkpoint;
  }
  const fs::path built_with = invocation.model.checkpoint;
  if (built_with.empty()) return std::nullopt;
  if (!fs::exists(built_with))
    throw std::runtime_error("the checkpoint that this program was built with, " + built_with.string() +
                             ", is gone; name its new place with --weights");
  return open_matching(invocation.model, built_with);
}

WeightSource::WeightSource(const Invocation& invocation) : invocation_(invocation) {
  if (!invocation.weights)
    open_default();
  else if (PackedFile::recognises(*invocation.weights))
    packed_.emplace(*invocation.weights, invocation.model);
  else
    checkpoint_ = open_checkpoint(invocation);
}

void WeightSource::open_default() {
  const auto pass_over = [&](const std::string& reason) {
    invocation_.note(reason + "; going on without it (`" + invocation_.name + " pack` renews it)");
  };
  const fs::path& own = invocation_.packed_file;
  try {
    if (fs::exists(own)) {
      const PackedFile packed(own, invocation_.model);
      if (packed.source().empty() && *invocation_.model.checkpoint != '\0')
        throw std::runtime_error(own.string() + " holds seeded values, not the checkpoint");
      packed_ = packed;
    }
  } catch (const std::runtime_error& error) {
    pass_over(error.what());
  }

  if (!packed_) {
    checkpoint_ = open_checkpoint(invocation_);
  } else if (packed_->source_changed()) {
    pass_over(own.string() + " is out of date, as " + packed_->source().string() + " has changed");
    checkpoint_ = open_matching(invocation_.model, packed_->source());
    packed_.reset();
  }
}

Session WeightSource::open_session() const {
  const fh_model& model = invocation_.model;
  const int threads = invocation_.threads;
  if (packed_) return {model, packed_->weights(), threads, invocation_.tracer};
  // Packing can take minutes, so a missing GPU is reported first.
  if (fh_message message; model.device != nullptr)
    throw_unless_ok(fh_check_device(&model, &message), message);
  const ParameterSource source =
      checkpoint_ ? checkpoint_parameters(model, *checkpoint_, {}, threads) : seeded_parameters(threads);
  return {model, pack_weights(model, source, threads), threads, invocation_.tracer};
}

bool WeightSource::is_seeded() const { return packed_ ? packed_->source().empty() : !checkpoint_; }

std::optional<std::string> WeightSource::text_file(std::string_view name) const {
  if (checkpoint_) return checkpoint_->text_file(name);
  return packed_ ? std::optional<std::string>(packed_->text_file(name)) : std::nullopt;
}

text::Codec WeightSource::read_codec() const {
  if (is_seeded())
    throw std::runtime_error(
        "there is no tokenizer, as the weights are seeded values; name a checkpoint with --weights");
  if (packed_)
    return text::Codec::from_files([&](std::string_view name) { return packed_->text_file(name); },
                                   packed_->path().string());

  std::deque<std::string> contents;
  const auto read = [&](std::string_view name) -> std::optional<std::string_view> {
    std::optional<std::string> file = checkpoint_->text_file(name);
    if (!file) return std::nullopt;
    return contents.emplace_back(std::move(*file));
  };
  const fs::path first = fs::absolute(checkpoint_->files().front());
  return text::Codec::from_files(
      read, (checkpoint_->gguf_metadata() != nullptr ? first : first.parent_path()).string());
}

} // namespace fh::host
