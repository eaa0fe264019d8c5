// The entries that the `train` command calls, and the `train.*` settings that shape them.
#pragma once

#include "fh/nn/dropout.h"
#include "fh/nn/losses.h"
#include "fh/train/optimizers.h"

#include <variant>

namespace fh {

struct Training {
  int64_t batch = 32;
  std::variant<AdamW, SGD> optimizer = AdamW{};
  nn::Dropout dropout = {};
};

namespace detail {

inline double non_negative(Settings& s, const Text& key, double otherwise) {
  const double value = s.real(key, otherwise);
  require(value >= 0 && value < infinity, "the setting '", key, "' must be 0 or more, and finite, but is ",
          s.string(key, ""));
  return value;
}

inline double fraction(Settings& s, const Text& key, double otherwise) {
  const double value = s.real(key, otherwise);
  require(value >= 0 && value < 1, "the setting '", key, "' must be at least 0 and below 1, but is ",
          s.string(key, ""));
  return value;
}

inline Schedule read_schedule(Settings& s) {
  const double peak = non_negative(s, "train.rate", 1e-3);
  const int64_t warmup = s.integer("train.warmup", 0);
  require(warmup >= 0, "the setting 'train.warmup' must be 0 or more, but is ", warmup);
  Schedule schedule(peak, warmup);
  if (s.has("train.final_rate"))
    schedule =
        Schedule::cosine(peak, non_negative(s, "train.final_rate", 0), s.size("train.steps", 1000), warmup);
  schedule.is_adjustable = true;
  return schedule;
}

} // namespace detail

inline Training read_training(Settings& s, int64_t default_batch = 32) {
  Training training{.batch = s.size("train.batch", default_batch),
                    .dropout = {detail::fraction(s, "train.dropout", 0), s.integer("train.seed", 0)}};
  const Schedule rate = detail::read_schedule(s);
  const double clip = detail::non_negative(s, "train.clip", 0);
  const Text optimizer = s.string("train.optimizer", "adamw");
  require(optimizer == "adamw" || optimizer == "sgd",
          "the setting 'train.optimizer' must be adamw or sgd, but is '", optimizer, "'");
  if (optimizer == "sgd")
    training.optimizer = SGD{.rate = rate,
                             .momentum = detail::fraction(s, "train.momentum", 0),
                             .weight_decay = detail::non_negative(s, "train.weight_decay", 0),
                             .clip = clip};
  else
    training.optimizer =
        AdamW{.rate = rate,
              .beta1 = detail::fraction(s, "train.beta1", AdamW{}.beta1),
              .beta2 = detail::fraction(s, "train.beta2", AdamW{}.beta2),
              .weight_decay = detail::non_negative(s, "train.weight_decay", AdamW{}.weight_decay),
              .clip = clip};
  return training;
}

/// A model's function is called once for each entry, and a pass tells it which one it is building.
struct Pass {
  /// Each kind has the name of its entry.
  enum class Kind : uint8_t { predict, train, evaluate, gradients };

  Entry entry; ///< takes the inputs
  Dim batch;
  nn::Dropout dropout = {};   ///< has a rate of 0, except in `train`
  bool is_evaluation = false; ///< no gradient is taken, so the loss may be the one to report
  Kind kind = Kind::predict;
};

/// Adds the entries `train`, `evaluate` and `gradients`. `loss_of(pass)` declares the inputs of one of them,
/// and returns its loss.
template <typename Loss>
constexpr void add_training(Model& m, const Training& training, Loss loss_of, Site site = Site::current()) {
  const Attribution here(m.declarations().graph.helper, site);
  const Dim batch = m.dim("batch", {.max = training.batch});
  const auto add_loss = [&](const Pass& pass) {
    const Tensor loss = loss_of(pass);
    pass.entry.output("loss", loss);
    return loss;
  };

  const Entry train = m.entry("train");
  const Tensor loss = add_loss({train, batch, training.dropout, false, Pass::Kind::train});
  const Gradients descent = grad(loss, m.parameters());
  std::visit([&](const auto& optimizer) { train.apply(optimizer, descent); }, training.optimizer);

  add_loss({m.entry("evaluate"), batch, {}, true, Pass::Kind::evaluate});

  const Entry gradients = m.entry("gradients");
  const Tensor plain_loss = add_loss({gradients, batch, {}, false, Pass::Kind::gradients});
  for (const Gradient& gradient : grad(plain_loss, m.parameters()))
    gradients.output(text("grad.", gradient.parameter.name), gradient.value);
}

} // namespace fh
