#include "tests/support/harness/guarded_session.h"

#include "runtime/session/session.h"
#include "tests/support/harness/arena_zones.h"

namespace fh::test {

GuardedSession::GuardedSession(const fh_model& model, const fhc::reference::Arrays& parameters, int threads,
                               Placement placement)
    : placement_(placement), weights_(model.weight_bytes, placement, FH_ALIGNMENT),
      state_(model.state_bytes, placement, FH_ALIGNMENT), arena_(model.arena_bytes, placement, FH_ALIGNMENT),
      scratch_(fh_scratch_bytes(&model, threads), placement, FH_ALIGNMENT) {
  fh_message message{};
  fh_team* team = nullptr;
  require(fh_team_create(threads, &team, &message) == FH_OK, message.text);
  team_.reset(team);
  const fh_memory memory{weights_.data(), state_.data(), arena_.data(), scratch_.data()};
  require(fh_context_init(&context_, &model, &memory, team, &message) == FH_OK, message.text);

  std::ranges::fill(state_.bytes(), std::byte{0});
  const auto place = [&](const std::vector<std::byte>& bytes, const auto& row) {
    require(std::ssize(bytes) == row.bytes &&
                (row.offset < 0 || row.offset + row.bytes <= model.weight_bytes),
            "a parameter does not fit its place");
    if (row.offset >= 0) std::ranges::copy(bytes, weights_.data() + row.offset);
  };
  std::vector<std::vector<std::byte>> packed;
  for (const fh_parameter& parameter : host::parameters_of(model)) {
    std::vector<std::byte>& bytes = packed.emplace_back(parameters.at(parameter.tensor.name).bytes());
    if (parameter.packer != nullptr) bytes = run(*parameter.packer, {}, {bytes}).at(0);
    place(bytes, parameter);
  }
  for (const fh_fold& fold : host::folds_of(model)) {
    std::vector<std::vector<std::byte>> sources;
    for (const fh_fold_source& source : host::sources_of(fold)) sources.push_back(packed[source.parameter]);
    place(run(*fold.packer, {}, sources).at(0), fold);
  }
  weights_.forbid_writes();
  fh_start_state(&context_);
  if (model.device == nullptr) return;
  fh_device* device = nullptr;
  host::throw_unless_ok(fh_device_open(&model, weights_.data(), &device, &message), message);
  device_.reset(device);
  host::throw_unless_ok(fh_device_attach(&context_, device, threads, &message), message);
  attached_.reset(&context_);
}

RawOutputs GuardedSession::call(std::string_view name, const fhc::reference::Sizes& sizes,
                                const fhc::reference::Arrays& inputs) {
  const fh_model& model = *context_.model;
  const fh_entry& entry = host::require_entry(model, name);
  std::vector<int64_t> ordered_sizes(model.size_count, -1);
  for (const int64_t size : host::sizes_of(entry)) ordered_sizes[size] = sizes.at(model.sizes[size].name);
  std::vector<std::vector<std::byte>> ordered_inputs;
  for (const fh_tensor& input : host::inputs_of(entry))
    ordered_inputs.push_back(inputs.at(input.name).bytes());

  std::vector<std::vector<std::byte>> outputs = run(entry, ordered_sizes, ordered_inputs);
  RawOutputs named;
  for (size_t i = 0; i < outputs.size(); ++i) named[entry.outputs[i].name] = std::move(outputs[i]);
  return named;
}

std::vector<std::vector<std::byte>> GuardedSession::run(const fh_entry& entry,
                                                        const std::vector<int64_t>& sizes,
                                                        const std::vector<std::vector<std::byte>>& inputs) {
  std::vector<Guarded> in;
  std::vector<const void*> in_pointers;
  for (const std::vector<std::byte>& input : inputs) {
    in.emplace_back(input, placement_).forbid_writes();
    in_pointers.push_back(in.back().data());
  }
  std::vector<Guarded> out;
  std::vector<void*> out_pointers;
  for (const fh_tensor& output : host::outputs_of(entry))
    out_pointers.push_back(
        out.emplace_back(std::max<int64_t>(host::bytes_of(output, sizes), 0), placement_).data());
  arena_.poison();
  scratch_.poison();

  fh_message message{};
  const fh_status status =
      fh_call(&context_, &entry, sizes.data(), in_pointers.data(), out_pointers.data(), &message);
  require(status == FH_OK, status == FH_REFUSED ? "refused: " : "failed: ", message.text);

  require(state_.slack_is_intact() && arena_.slack_is_intact() && scratch_.slack_is_intact(),
          "the code wrote outside the state, the arena or the scratch");
  require(zones_are_intact(*context_.model, arena_.bytes(), Guarded::pattern),
          "the code wrote between the buffers of the arena");
  std::vector<std::vector<std::byte>> outputs;
  for (const Guarded& output : out) {
    require(output.slack_is_intact(), "the code wrote outside output ", outputs.size());
    outputs.emplace_back(output.bytes().begin(), output.bytes().end());
  }
  return outputs;
}

} // namespace fh::test
