// What every classifier of images shares: the entries that `classify`, `train` and `predict` call, and a head
// for the classes of a folder. The model itself maps images to features.
#pragma once

#include "fh/nn/image_preparation.h"
#include "fh/nn/norms.h"
#include "fh/train/training.h"

namespace fh {

struct ImageClassifier {
  ImagePreparation preparation = {};
  int64_t classes = 5;
  /// Whether `data.classes` names the classes. They then get a layer "head", in place of the checkpoint's.
  bool has_own_classes = false;
  int64_t batch = 8;
  std::optional<Training> training = {};
};

/// `classes` counts those of the checkpoint's own head.
inline ImageClassifier read_image_classifier(Settings& s, const ImagePreparation& preparation,
                                             int64_t classes) {
  const int64_t own = std::ssize(s.elements("data.classes"));
  for (const Text& key : s.elements("data.classes")) s.string(key);
  ImageClassifier c{preparation, own > 0 ? own : classes, own > 0};
  if (s.flag("training", own > 0 && !s.is_quantized())) c.training = read_training(s);
  c.batch = c.training ? c.training->batch : s.size("batch", c.batch);
  return c;
}

/// Holds a batch of images, as [batch, rows, columns, channels], and the pass that it is for.
struct ImageBatch {
  Tensor images;
  Pass pass;

  /// Normalises by the batch's statistics while gradients are taken, and otherwise by the running ones.
  constexpr Tensor batch_norm(const Scope& scope, const Operand& x, double epsilon = 1e-5) const {
    if (pass.kind == Pass::Kind::train)
      return nn::batch_norm(scope, x, {.writer = pass.entry, .epsilon = epsilon});
    if (pass.kind == Pass::Kind::gradients) return nn::batch_norm(scope, x, {.epsilon = epsilon});
    return nn::frozen_batch_norm(scope, x, epsilon);
  }
};

namespace detail {

constexpr Tensor class_logits(const Scope& head, const Tensor& features, const ImageClassifier& c) {
  if (!c.has_own_classes) return nn::linear(head, features, c.classes, {true});
  // A pretrained checkpoint lacks this layer, which only an adapter's parameters may.
  const Scope own = head.root() / "head";
  const Fill fill = fan_in_uniform(features.extent(-1).value());
  const Tensor product = contract(features, own.adapter("weight", {c.classes, features.extent(-1)}, fill));
  return named(own, product + own.adapter("bias", {c.classes}, fill));
}

} // namespace detail

/// Adds `classify` and `prepare_image`, and the entries of training if the settings ask for them.
/// `features_of(batch)` returns [batch, width], which the linear layer named `head` maps to the classes.
template <typename Features>
constexpr void add_image_classifier(Model& m, const ImageClassifier& c, const Text& head,
                                    Features features_of, Site site = Site::current()) {
  const Attribution here(m.declarations().graph.helper, site);
  if (c.training) m.widen_parameters();
  if (c.has_own_classes) m.settings().tensors().skip({text(head, ".*")});
  const ImagePreparation& p = c.preparation;
  const auto logits_of = [&](const Pass& pass) {
    const Tensor images = pass.entry.input("images", f32, {pass.batch, p.channels, p.size[0], p.size[1]});
    const ImageBatch batch{transpose(images, {0, 2, 3, 1}), pass};
    return detail::class_logits(m.root() / head, features_of(batch), c);
  };
  const Pass classify{m.entry("classify"), m.dim("batch", {.max = c.batch})};
  classify.entry.output("logits", logits_of(classify));
  // Files hold no other kind of picture, but a model may still be given its images as tensors.
  if (p.channels == 1 || p.channels == 3) add_image_preparation(m, p);
  if (!c.training) return;

  const Pass predict{m.entry("predict"), classify.batch};
  predict.entry.output("prediction", softmax(logits_of(predict)));
  add_training(m, *c.training, [&](const Pass& pass) {
    const Tensor logits = logits_of(pass);
    return cross_entropy(logits, pass.entry.input("label", i32, {pass.batch}));
  });
}

} // namespace fh
