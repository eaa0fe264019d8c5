// Convolution of any rank and its transpose, pooling, resizing, and the norms of signals.
#include "tests/random/moves.h"

namespace fh::test {
namespace {

/// Gives [batch, 1 to 3 axes, channels]. The axes are at least `shortest` long, and only the first may vary.
Tensor as_signal(Draft& draft, Tensor x, int64_t shortest) {
  const auto rank = draft.one_of<int64_t>({3, 4, 4, 5});
  x = draft.with_rank(draft.as_wide_float(x), rank, rank);
  for (int64_t axis = 1; axis < rank; ++axis) {
    if (axis > 1 || !draft.one_in(3)) x = draft.with_fixed_extent(x, axis);
    const int64_t least = axis + 1 < rank ? shortest : 1;
    if (x.extent(axis).min() < least) x = pad(x, axis, least - x.extent(axis).min(), 0, 1);
  }
  draft.require_modest(x.type());
  return x;
}

/// A window that reaches over at most `most` places.
Sliding any_window(Draft& draft, int64_t most) {
  const int64_t size = std::min(draft.one_of<int64_t>({3, 2, 1, 4}), most);
  const auto stride = draft.one_of<int64_t>({1, 1, 2, 3});
  const int64_t padding = draft.below((size / 2) + 1);
  const int64_t dilation = draft.one_in(4) && (2 * size) - 1 <= most ? 2 : 1;
  return {.size = size, .stride = stride, .padding = padding, .dilation = dilation};
}

Tensor convolved_signal(Draft& draft, Tensor x) {
  const int64_t shortest = 2 + draft.below(4);
  x = as_signal(draft, x, shortest);
  const int64_t channels = x.extent(-1).value();
  require(channels < 64, "the filters would be too large, or take Winograd's form");
  Sliding window = any_window(draft, shortest);
  const auto wanted = draft.one_of<int64_t>({1, channels, 2, 3});
  const int64_t groups = channels % wanted == 0 ? wanted : 1;
  const int64_t filters = groups * (1 + draft.below(groups > 3 ? 2 : 12));
  const nn::Convolution options{.bias = draft.one_in(2), .groups = groups};
  const Scope scope = draft.net / draft.fresh_name();
  if (draft.one_in(4)) return nn::transposed_convolution(scope, x, filters, window, options);
  if (draft.one_in(3)) window.border = draft.one_of({Border::reflect, Border::replicate, Border::circular});
  return nn::convolution(scope, x, filters, window, options);
}

Tensor pooled(Draft& draft, Tensor x) {
  const int64_t shortest = 2 + draft.below(4);
  x = as_signal(draft, x, shortest);
  const Sliding window = any_window(draft, shortest);
  const bool rounds_up = draft.one_in(3);
  if (draft.one_in(2)) return max_pool(x, window, {.rounds_up = rounds_up});
  return average_pool(x, window, {.rounds_up = rounds_up, .counts_padding = draft.one_in(2)});
}

Tensor resampled(Draft& draft, Tensor x) {
  using enum Interpolation;
  x = as_signal(draft, x, 1);
  Shape sizes;
  for (int64_t axis = 1; axis + 1 < x.rank(); ++axis) sizes.push_back(1 + draft.below(9));
  return resize(x, sizes, {draft.one_of({nearest, linear, cubic, area})});
}

Tensor normalised_in_groups(Draft& draft, Tensor x) {
  x = as_signal(draft, x, 3);
  const Scope scope = draft.net / draft.fresh_name();
  const auto groups = draft.one_of<int64_t>({1, 2, x.extent(-1).value()});
  return nn::group_norm(scope, x, groups, {.epsilon = 0.1});
}

} // namespace

KindsOfMove signal_moves() {
  return {{4, convolved_signal, KindOfMove::product}, {2, pooled}, {1, resampled}, {1, normalised_in_groups}};
}

} // namespace fh::test
