// Optimizers for Entry::apply, with the arithmetic of torch.optim. Each gives the entry the outputs `rate`
// and `gradient_norm`, and keeps it from changing any state if that norm or the loss is not finite.
// A parameter that no loss reaches is left as it is, with its moments.
#pragma once

#include "fh/ops/reductions.h"
#include "fh/train/gradient_flow.h"

#include <numbers>

namespace fh {

/// The learning rate rises linearly over `warmup` steps to `peak`. It stays there, or, given a
/// `final_rate`, falls along half a cosine and reaches that after `steps` steps in all.
struct Schedule {
  constexpr Schedule(double peak, int64_t warmup = 0) : peak(peak), warmup(warmup) {}

  static constexpr Schedule cosine(double peak, double final_rate, int64_t steps, int64_t warmup = 0) {
    Schedule schedule(peak, warmup);
    schedule.final_rate = final_rate;
    schedule.steps = steps;
    return schedule;
  }

  /// Returns the rate after `done` steps. `done` must be a float. `changes`, if it is set, is [4, 2]: for
  /// the peak, the warm-up, the final rate and the steps, whether the next number replaces it, and that
  /// number.
  constexpr Tensor after(const Tensor& done, const Tensor& changes = {}) const {
    // The fields are combined in f64 and rounded once, as constants would be.
    const auto field = [&](int64_t index, double own) {
      const Tensor built = detail::constant(done.graph(), own, f64);
      if (!changes.is_set()) return built;
      return where(at(at(changes, 0, index), 0, 0) > 0, at(at(changes, 0, index), 0, 1), built);
    };
    const auto rounded = [&](const Tensor& x) { return convert(x, done.dtype()); };
    const Tensor top = field(0, peak);
    const Tensor rising = field(1, static_cast<double>(warmup));
    Tensor rate = broadcast(rounded(top), done.shape());
    if (steps > 0 || changes.is_set()) {
      const Tensor bottom = field(2, final_rate);
      const Tensor length = field(3, static_cast<double>(steps));
      const Tensor progress = clamp((done - rounded(rising)) / rounded(maximum(length - rising, 1)), 0, 1);
      const Tensor above = rounded((top - bottom) / 2) * (1 + cos(std::numbers::pi * progress));
      rate = where(length > 0, rounded(bottom) + above, rate);
    }
    if (warmup == 0 && !changes.is_set()) return rate;
    return where(done < rounded(rising), (done + 1) * rounded(top / maximum(rising, 1)), rate);
  }

  double peak;
  int64_t warmup;
  double final_rate = 0;
  int64_t steps = 0;
  bool is_adjustable = false; ///< `train --set` may change the others, through the state `train.schedule`
};

namespace detail {

constexpr Tensor global_norm(const Gradients& gradients) {
  require(!gradients.empty(), "the optimizer has no parameter to train");
  DType dtype = f32;
  for (const auto& [parameter, value] : gradients) {
    require(parameter.dtype() == widened(parameter.dtype()), "the parameter '", parameter.name,
            "' is stored as ", parameter.dtype(),
            ", in which small steps are lost; call widen_parameters() before it is declared, or freeze it");
    if (parameter.dtype() == f64) dtype = f64;
  }
  Tensor total = constant(gradients[0].value.graph(), 0, dtype);
  for (const Gradient& gradient : gradients) {
    // Vectors run along the last axis, which for a convolution's filters has only a few taps.
    Tensor values = gradient.value;
    if (values.rank() > 3) values = flatten(values, 2);
    total = total + convert(sum(square(values)), dtype);
  }
  return sqrt(total);
}

/// Does what all optimizers share: the count of steps, the rate, clipping, and the guard on every write.
class Descent {
public:
  constexpr Descent(const Entry& entry, const Scope& scope, const Gradients& gradients,
                    const Schedule& schedule, double clip) {
    const Tensor norm = global_norm(gradients);
    Tensor is_finite = norm < infinity;
    for (const Tensor& loss : losses_behind(gradients)) is_finite = is_finite & (abs(loss) < infinity);
    entry.write_only_if(is_finite);
    if (clip > 0) shrink_ = minimum(clip / (norm + 1e-6), 1);

    const State step = scope.state("step", i64, {});
    entry.write(step, step + 1);
    done = convert(step, norm.dtype());
    Tensor changes;
    if (schedule.is_adjustable) changes = scope.root().state("train.schedule", f64, {4, 2});
    rate = schedule.after(done, changes);
    entry.output("rate", rate);
    entry.output("gradient_norm", norm);
  }

  constexpr Tensor clipped(const Tensor& gradient) const {
    return shrink_.is_set() ? gradient * convert(shrink_, gradient.dtype()) : gradient;
  }

  Tensor done; ///< the steps before this one, as a float
  Tensor rate;

private:
  Tensor shrink_;
};

constexpr State state_beside(const Scope& scope, const Parameter& parameter) {
  return scope.state(parameter.name, parameter.dtype(), parameter.shape());
}

/// Gives every parameter its moments, whether or not a loss reaches it.
constexpr void declare_moments(const Scope& scope, std::initializer_list<const char*> names,
                               const Gradients& gradients) {
  if (std::is_constant_evaluated()) return;
  for (const Gradient& gradient : gradients)
    for (const char* name : names) state_beside(scope / name, gradient.parameter);
}

/// Returns the gradients that are not absent. The other parameters are written back unchanged, so that the
/// layout of the state does not depend on the loss.
constexpr Gradients skip_absent(const Entry& entry, const Gradients& gradients) {
  // A static_assert skips this search, which finds no errors and would use up its limit of steps.
  if (std::is_constant_evaluated()) return gradients;
  const List<char> is_absent = find_absent(gradients);
  Gradients present;
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (is_absent[i] != 0)
      entry.write(gradients[i].parameter, gradients[i].parameter);
    else
      present.push_back(gradients[i]);
  }
  return present;
}

} // namespace detail

struct SGD {
  Schedule rate = 1e-3;
  double momentum = 0;
  double weight_decay = 0;
  double clip = 0; ///< the largest norm of all gradients together; 0 for no limit

  constexpr void step(const Entry& entry, const Scope& scope, const Gradients& gradients) const {
    const detail::Descent descent(entry, scope, gradients, rate, clip);
    if (momentum != 0) detail::declare_moments(scope, {"momentum_buffer"}, gradients);
    for (const auto& [parameter, gradient] : detail::skip_absent(entry, gradients)) {
      Tensor direction = descent.clipped(gradient);
      if (weight_decay != 0) direction = direction + (weight_decay * parameter);
      if (momentum != 0) {
        const State velocity = detail::state_beside(scope / "momentum_buffer", parameter);
        direction = (momentum * velocity) + direction;
        entry.write(velocity, direction);
      }
      entry.write(parameter, parameter - (convert(descent.rate, parameter.dtype()) * direction));
    }
  }
};

struct AdamW {
  Schedule rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0.01;
  double clip = 0; ///< the largest norm of all gradients together; 0 for no limit

  constexpr void step(const Entry& entry, const Scope& scope, const Gradients& gradients) const {
    const detail::Descent descent(entry, scope, gradients, rate, clip);
    // This is 1 - beta ^ t, in a form that keeps its digits when beta is near 1.
    const auto correction = [&](double beta) {
      return -expm1((descent.done + 1) * log1p(full_like(descent.done, beta - 1)));
    };
    const Tensor stride = descent.rate / correction(beta1);
    const Tensor unbias = rsqrt(correction(beta2));
    const Tensor kept = 1 - (descent.rate * weight_decay);

    detail::declare_moments(scope, {"exp_avg", "exp_avg_sq"}, gradients);
    for (const auto& [parameter, unclipped] : detail::skip_absent(entry, gradients)) {
      const DType dtype = parameter.dtype();
      const Tensor gradient = descent.clipped(unclipped);
      const State old_mean = detail::state_beside(scope / "exp_avg", parameter);
      const State old_power = detail::state_beside(scope / "exp_avg_sq", parameter);
      const Tensor mean = (beta1 * old_mean) + ((1 - beta1) * gradient);
      const Tensor power = (beta2 * old_power) + ((1 - beta2) * square(gradient));
      const Tensor direction = mean / ((sqrt(power) * convert(unbias, dtype)) + epsilon);
      entry.write(old_mean, mean);
      entry.write(old_power, power);
      entry.write(parameter, (parameter * convert(kept, dtype)) - (convert(stride, dtype) * direction));
    }
  }
};

} // namespace fh
