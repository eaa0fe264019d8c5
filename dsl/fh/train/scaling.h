// Scaling of a model's inputs, inside the model, so that a caller passes raw values.
//
// Statistics are either fitted to the training rows, or taken from each window itself, as in reversible
// instance normalisation (RevIN). The windows 1, 2, 3 and 1000, 2000, 3000 then look alike. The weights say
// which applies: a fitted deviation of 0 stands for the window's own. So one program serves weights of both
// kinds, and none is run with another scaling than it was trained with.
#pragma once

#include "fh/nn/streams.h"
#include "fh/ops/reductions.h"
#include "fh/ops/scan.h"

namespace fh {

/// Holds the mean and deviation of each column of an input: [columns] if they can only be fitted ones, and
/// otherwise [batch, 1, columns] for whole windows or [batch, steps, columns] up to each step.
struct Scaling {
  Tensor mean;
  Tensor deviation;      ///< 0 for a history of zeros
  Tensor lowest = {};    ///< the least value that a forecast may take
  Tensor is_fitted = {}; ///< one boolean, which is not set if the statistics can only be fitted ones

  constexpr Tensor scaled(const Tensor& raw) const {
    if (!is_fitted.is_set()) return (raw - mean) / deviation;
    return (raw - mean) / where(deviation > 0, deviation, infinity);
  }

  constexpr Tensor unscaled(const Tensor& value) const {
    const Tensor raw = (value * deviation) + mean;
    return lowest.is_set() ? maximum(raw, lowest) : raw;
  }

  /// Applies a view, such as a slice, to each statistic.
  template <typename View>
  constexpr Scaling viewed(View view) const {
    return {view(mean), view(deviation), lowest.is_set() ? view(lowest) : Tensor(), is_fitted};
  }
};

namespace detail {

constexpr Scaling scaling_parameters(const Scope& root, const Text& input, int64_t columns, DType dtype) {
  const Scope scope = root / "scaling" / input;
  const Scaling result{scope.parameter("mean", {columns}, Fill::constant(0), dtype),
                       scope.parameter("deviation", {columns}, Fill::constant(0), dtype)};
  scope.freeze();
  return result;
}

/// Describes the values of each column in a window, or up to a step.
struct Statistics {
  Tensor mean;
  Tensor deviation;
  Tensor minimum;
};

/// Takes x [batch, steps, columns], and keeps the axis of the steps.
constexpr Statistics window_statistics(const Tensor& x) {
  // Offsets from one of the values keep the digits of a small spread, and are exactly 0 in a constant column.
  const Tensor first = slice(x, 1, 0, 1);
  const Tensor offset = mean(x - first, 1, keep_axes);
  return {first + offset, sqrt(mean(square(x - first - offset), 1, keep_axes)), min(x, 1, keep_axes)};
}

/// Gives each step of x [batch, steps, columns] the statistics of itself and the steps before, by Welford's
/// method with weights that shrink by 1 / `span` a step.
constexpr Statistics running_statistics(const Scope& scope, const Tensor& x, Streams& streams, int64_t span) {
  const double decay = 1 - (1 / static_cast<double>(std::max<int64_t>(span, 2)));
  const auto advance = [&](const Tensors& old, const Tensors& now) {
    const Tensor weight = (decay * old[0]) + 1;
    const Tensor offset = now[0] - old[1];
    const Tensor center = old[1] + (offset / weight);
    const Tensor squares = (decay * old[2]) + (offset * (now[0] - center));
    const Tensor least = where(old[0] > 0, minimum(old[3], now[0]), now[0]);
    return Step{{weight, center, squares, least}, {center, sqrt(squares / weight), least}};
  };

  const Tensor kept = streams.recall(scope, "statistics", x.dtype(), {4, x.extent(2)});
  Tensors carry;
  for (int64_t i = 0; i < 4; ++i) carry.push_back(kept.is_set() ? at(kept, 1, i) : full_like(at(x, 1, 0), 0));
  // A stream's single step needs no loop, and so fuses into one kernel.
  const bool is_one_step = x.extent(1) == Dim(1);
  const Step last = is_one_step ? advance(carry, {at(x, 1, 0)}) : scan(carry, {swap_axes(x, 0, 1)}, advance);
  streams.keep(scope, "statistics", stack(last.carry, 1));
  const auto output = [&](int64_t i) {
    return is_one_step ? unsqueeze(last.outputs[i], 1) : swap_axes(last.outputs[i], 0, 1);
  };
  return {output(0), output(1), output(2)};
}

/// Scales an input by its own statistics, unless the weights have fitted ones.
constexpr Scaling own_scaling(const Scaling& fitted, const Statistics& own) {
  const Tensor is_fitted = at(fitted.deviation, 0, 0) > 0;
  // A constant history has no spread, so a share of its level stands in. Forecasts stay in proportion to the
  // data, whatever its unit, and so zeros are forecast as zeros.
  const Tensor deviation = where(own.deviation > 0, own.deviation, abs(own.mean) * 0.01);
  // A history that reaches zero and never passes it is taken for an amount, such as sales.
  const Tensor lowest = where(is_fitted | (own.minimum != 0), full_like(own.mean, -infinity), 0);
  return {where(is_fitted, fitted.mean, own.mean), where(is_fitted, fitted.deviation, deviation), lowest,
          is_fitted};
}

} // namespace detail

/// Returns the statistics that `train` fits to an input. They are the frozen parameters `scaling.INPUT.mean`
/// and `scaling.INPUT.deviation`.
constexpr Scaling scaling(const Scope& root, const Text& input, int64_t columns, DType dtype) {
  const Scaling fitted = detail::scaling_parameters(root, input, columns, dtype);
  // From this initial value `train` knows that the model needs fitted statistics.
  (root / "scaling" / input).refill("deviation", Fill::constant(1));
  return fitted;
}

} // namespace fh
