// From the samples of a recording to a spectrogram.
#pragma once

#include "fh/model/model.h"
#include "fh/nn/windows.h"
#include "fh/ops/contractions.h"

#include <numbers>

namespace fh {

/// Adds the entry `resample`, which turns one second at any `rate` into one at the model's. Its input
/// `samples` has an equal margin before and after that second. The filter is a sinc under a Blackman window.
constexpr void add_resampling(Model& m, int64_t model_rate, Site site = Site::current()) {
  const Attribution here(m.declarations().graph.helper, site);
  constexpr int64_t zero_crossings = 24;
  constexpr int64_t max_rate = 768'000;
  // The filter cuts off a little below half of the lower rate, since its slope would let aliases in.
  constexpr double passed_share = 0.95;
  const Entry entry = m.entry("resample");
  const Dim rate = m.dim("rate", {.max = max_rate});
  const Dim margin = zero_crossings * ceil_div(rate, model_rate);
  const Tensor samples = entry.input("samples", f32, {rate + (2 * margin)});

  // A new sample lies `fraction` past the old one at `whole`.
  const Tensor scaled = unsqueeze(convert(m.range(0, model_rate), i64) * m.scalar(rate, i64), 1);
  const Tensor whole = convert(scaled / model_rate, i32);
  const Tensor fraction = convert(scaled % model_rate, f32) / model_rate;
  const Tensor taps = m.range(1, (2 * margin) + 1);
  const Tensor distance = convert(taps - m.scalar(margin), f32) - fraction;

  const Tensor ratio = minimum(model_rate / m.scalar(rate, f32), 1);
  const Tensor edge = cos(clamp(distance * ratio / zero_crossings, -1, 1) * std::numbers::pi);
  const Tensor window = 0.34 + (0.5 * edge) + (0.16 * edge * edge);
  const Tensor cutoff = ratio * passed_share;
  const Tensor angle = distance * std::numbers::pi;
  const Tensor sinc = where(distance == 0, cutoff, sin(angle * cutoff) / angle);
  const Tensor filtered = sum(gather(samples, whole + taps) * sinc * window, 1);
  const Tensor unchanged = gather(samples, squeeze(whole, 1) + m.scalar(margin));
  entry.output("resampled", where(m.scalar(rate) == model_rate, unchanged, filtered));
}

/// Gives the squared magnitudes [..., frames, size / 2 + 1] of the short-time Fourier transform of `samples`
/// [..., length], with a Hann window. As in PyTorch's `stft`, frame i is centred on sample i * hop.
constexpr Tensor power_spectrogram(const Operand& samples, int64_t size, int64_t hop) {
  const Attribution here(samples);
  const int64_t bins = (size / 2) + 1;
  const Tensor times = detail::iota(samples.graph(), size);
  const double turn = 2 * std::numbers::pi / static_cast<double>(size);
  // Whole turns are taken off in integers, so that no angle is large enough to lose digits.
  const Tensor steps = unsqueeze(convert(detail::iota(samples.graph(), bins), i64), 1) * convert(times, i64);
  const Tensor angles = convert(steps % size, samples.dtype()) * turn;
  const Tensor hann = 0.5 - (0.5 * cos(convert(times, samples.dtype()) * turn));
  const Tensor frames = windows(pad(samples, -1, size / 2, size / 2, Border::reflect), -1, size, hop) * hann;
  return square(contract(frames, cos(angles))) + square(contract(frames, sin(angles)));
}

/// Gives triangular filters [count, bins] over the frequencies up to half of `rate`. They are evenly spaced
/// on Slaney's mel scale, which is linear below 1 kHz and logarithmic above, and have equal areas.
constexpr Tensor mel_filters(Model& m, int64_t count, int64_t bins, int64_t rate,
                             Site site = Site::current()) {
  const Attribution here(m.root().graph(), site);
  constexpr double knee_hertz = 1000;
  constexpr double knee_mels = 15;
  const Tensor log_step = log(m.full({}, 6.4, f64)) / 27;
  const Tensor top_hertz = m.full({}, rate, f64) / 2;
  const Tensor top = where(top_hertz < knee_hertz, top_hertz * (knee_mels / knee_hertz),
                           knee_mels + (log(top_hertz / knee_hertz) / log_step));
  const Tensor mels = unsqueeze(convert(m.range(0, count + 2), f64), 1) * top / (count + 1);
  const Tensor corners = where(mels < knee_mels, mels * (knee_hertz / knee_mels),
                               knee_hertz * exp((mels - knee_mels) * log_step));
  const Tensor low = slice(corners, 0, 0, count);
  const Tensor peak = slice(corners, 0, 1, count + 1);
  const Tensor high = slice(corners, 0, 2, count + 2);
  const Tensor hertz = convert(m.range(0, bins), f64) * top_hertz / (bins - 1);
  const Tensor triangles = maximum(minimum((hertz - low) / (peak - low), (high - hertz) / (high - peak)), 0);
  return convert(triangles * 2 / (high - low), f32);
}

} // namespace fh
