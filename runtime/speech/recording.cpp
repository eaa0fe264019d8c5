#include "runtime/speech/recording.h"

#include <algorithm>

namespace fh::speech {
namespace {

/// Finds the size that tells `resample` the rate of its input, once that entry is seen to keep the protocol.
const fh_size& rate_size_of(const fh_model& model, const fh_entry& resample) {
  const fh_size* size = host::find_named(host::table(model.sizes, model.size_count), "rate");
  const auto is_vector = [](std::span<const fh_tensor> tensors) {
    return tensors.size() == 1 && tensors[0].dtype == FH_F32 && tensors[0].rank == 1;
  };
  if (size == nullptr || !is_vector(host::inputs_of(resample)) || !is_vector(host::outputs_of(resample)))
    throw std::runtime_error(
        "the entry 'resample' must map one vector of f32 to another, and read the size 'rate'");
  return *size;
}

} // namespace

Recording::Recording(const std::filesystem::path& file, const fh_model& model)
    : entry_(host::require_entry(model, "resample")), rate_size_(rate_size_of(model, entry_)),
      file_(file, {rate_size_.min, rate_size_.max}), sizes_(host::smallest_sizes(model)) {
  sizes_[&rate_size_ - model.sizes] = file_.rate();
  rate_ = host::shape_of(entry_.outputs[0], sizes_)[0];
  length_ = ((file_.length() * rate_) + file_.rate() - 1) / file_.rate();
  source_.resize(host::shape_of(entry_.inputs[0], sizes_)[0]);
  if (std::ssize(source_) < file_.rate())
    throw std::runtime_error("the entry 'resample' must take at least a second of samples");
  const size_t margin = (source_.size() - file_.rate()) / 2;
  file_.read(std::span(source_).subspan(margin));
}

void Recording::append_second(host::Session& session) {
  const int64_t left = length_ - first_kept_ - std::ssize(kept_);
  kept_.resize(kept_.size() + rate_);
  if (left <= 0) return;
  const std::span<float> second = std::span(kept_).last(rate_);
  const void* input = source_.data();
  void* output = second.data();
  session.call(entry_, sizes_, {&input, 1}, {&output, 1});
  // The filter rings on past the last sample.
  std::ranges::fill(second.subspan(std::min(left, rate_)), 0.0F);
  std::shift_left(source_.begin(), source_.end(), file_.rate());
  file_.read(std::span(source_).last(file_.rate()));
}

std::span<const float> Recording::samples(host::Session& session, int64_t start, int64_t count) {
  kept_.erase(kept_.begin(), kept_.begin() + (start - first_kept_));
  first_kept_ = start;
  while (std::ssize(kept_) < count) append_second(session);
  return std::span(kept_).first(count);
}

} // namespace fh::speech
