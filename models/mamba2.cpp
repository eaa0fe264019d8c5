// Mamba-2, as a language model with the settings and tensor names of Hugging Face's Mamba2ForCausalLM, or,
// given `data.targets`, as a forecaster. One definition serves training, whole sequences and streams.
#include <fh/fh.h>

#include <cmath>

namespace {

using namespace fh;

struct Backbone : nn::Mamba2 {
  int64_t layers = 1;
  int64_t width = 4;
};

struct LanguageModel {
  Backbone backbone = {};
  int64_t vocabulary = 11;
  int64_t context = 4;
  bool tied = false;
  DType storage = f32;
  Adapters adapters = {};
  std::optional<TextTraining> training = {};
};

struct Forecaster {
  Backbone backbone = {};
  Series series = {};
  int64_t context = 4;
  int64_t streams = 2;
  int64_t level_span = 0; ///< if not 0, targets are taken relative to their mean over about so many steps
  int64_t patch = 1;      ///< each step reads so many of the latest rows
  bool separates_targets = false; ///< each target is a sequence of its own, and all share the weights
};

/// The work within a chunk grows with its square, so the 256 steps that suit a GPU are too many.
constexpr int64_t max_scan_chunk = 64;
constexpr int64_t max_prompt_chunk = 512;

Backbone read_backbone(Settings& s) {
  const Text family = s.string("model_type", "mamba2");
  require(family == "mamba2", "the model_type '", family, "' is not 'mamba2'");
  const Text activation = s.string("hidden_act", "silu");
  require(activation == "silu" || activation == "swish", "the activation '", activation, "' is not 'silu'");

  s.declare_neutral({"chunk_size", "streams", "time_step_min", "time_step_max"});
  Backbone c;
  c.layers = s.size("num_hidden_layers");
  c.width = s.size("hidden_size");
  c.heads = s.size("num_heads");
  c.head_width = s.size("head_dim", 64);
  c.groups = s.size("n_groups", 8);
  c.state_size = s.size("state_size", 128);
  c.conv_size = s.size("conv_kernel", 4);
  c.chunk = std::min(max_scan_chunk, s.size("chunk_size", max_scan_chunk));
  c.epsilon = s.real("layer_norm_epsilon", c.epsilon);
  c.min_dt = s.real("time_step_limit.0", c.min_dt);
  c.max_dt = s.real("time_step_limit.1", c.max_dt);
  // Where dt is small, softplus is nearly exp.
  c.dt_bias = Fill::uniform(std::log(s.real("time_step_min", 0.001)), std::log(s.real("time_step_max", 0.1)));
  c.bias = s.flag("use_bias", c.bias);
  c.conv_bias = s.flag("use_conv_bias", c.conv_bias);
  require(std::isfinite(c.dt_bias.center), "time_step_min and time_step_max must be positive");
  require(c.heads * c.head_width == s.size("expand", 2) * c.width, "num_heads * head_dim is ",
          c.heads * c.head_width, ", but expand * hidden_size is ", s.size("expand", 2) * c.width);
  require(c.heads % c.groups == 0, "num_heads is ", c.heads, ", which is no multiple of n_groups, ",
          c.groups);
  return c;
}

LanguageModel read_language_model(Settings& s) {
  const int64_t context = s.size("context", 1024);
  s.tensors().add_prefix("backbone", {"embeddings", "layers", "norm_f"});
  s.tensors().rename("backbone.embedding.weight", "backbone.embeddings.weight");
  return {.backbone = read_backbone(s),
          .vocabulary = s.size("vocab_size"),
          .context = context,
          .tied = s.flag("tie_word_embeddings", false) &&
                  s.tensors().tie("lm_head.weight", "backbone.embeddings.weight"),
          .storage = s.float_type("dtype", s.float_type("torch_dtype", f32)),
          .adapters = read_adapters(s, {"in_proj"}),
          .training = read_text_training(s, context)};
}

Forecaster read_forecaster(Settings& s) {
  Series series = read_series(s);
  series.is_causal = true;
  require(series.known.count() + series.statics.count() == 0 && series.observed.categories.empty(),
          "Mamba-2 takes data.targets and data.observed alone; the TFT takes the other kinds of column");
  return {.backbone = read_backbone(s),
          .series = series,
          .context = s.size("context", std::max<int64_t>(series.history, 512)),
          .streams = s.size("streams", 1),
          .level_span = s.size("level_span", 0),
          .patch = s.size("patch_size", 1),
          .separates_targets = s.flag("separate_targets", false)};
}

/// Holds the state of the batch's sequences, of which each stream may have several.
struct Memory {
  Streams& streams;
  int64_t sequences = 1;

  constexpr Tensor recall(const Scope& s, const Text& name, DType dtype, const Shape& shape) const {
    if (sequences == 1) return streams.recall(s, name, dtype, shape);
    const Tensor kept = streams.recall(s, name, dtype, joined(Shape{sequences}, shape));
    return kept.is_set() ? flatten(kept, 0, 1) : kept;
  }

  constexpr void keep(const Scope& s, const Text& name, Tensor value) const {
    streams.keep(s, name, sequences == 1 ? value : unflatten(value, 0, {-1, sequences}));
  }
};

/// `rows` is set when a language model trains.
constexpr Tensor backbone(const Scope& s, Tensor x, const Memory& memory, const Backbone& c,
                          const nn::Dropout& dropout, const TextRows* rows = nullptr) {
  const Tensor positions = rows != nullptr ? rows->positions : Tensor();
  for (int64_t i = 0; i < c.layers; ++i) {
    const Scope layer = s / "layers" / i;
    const auto run = [&](Tensor input) {
      const Tensor normed = nn::rms_norm(layer / "norm", input, c.epsilon);
      const Tensor mixed = nn::mamba2(layer / "mixer", normed, memory, c, positions);
      return named(layer, input + nn::dropout(layer, named(layer / "mixer", mixed), dropout));
    };
    x = rows != nullptr ? rows->layer(x, run) : run(x);
  }
  return nn::rms_norm(s / "norm_f", x, c.epsilon);
}

constexpr void language_model(Model& m, const LanguageModel& c) {
  m.store_parameters_as(c.storage);
  m.adapt(c.adapters);
  if (c.training) m.widen_parameters();
  const Scope s = m.root() / "backbone";
  const auto hidden = [&](Tensor tokens, Streams streams, const Backbone& sizes, const TextRows* rows) {
    const Tensor x = nn::embedding(s / "embeddings", tokens, c.vocabulary, sizes.width, Fill::normal(0.02),
                                   widened(c.storage));
    return backbone(s, x.rank() == 2 ? unsqueeze(x, 0) : x, {streams}, sizes,
                    rows != nullptr ? rows->pass.dropout : nn::Dropout(), rows);
  };
  const auto to_logits = [&](Tensor x) {
    return nn::head(m.root() / (c.tied ? "backbone.embeddings" : "lm_head"), x, c.vocabulary);
  };

  // Most calls bring one token, for which a whole chunk of the scan would be wasted.
  Backbone stepwise = c.backbone;
  stepwise.chunk = 1;
  const Entry next = m.entry("next");
  const Tensor chunk = next.input("tokens", i32, {m.dim("chunk", {.max = max_prompt_chunk})});
  next.output(
      "logits",
      convert(to_logits(at(at(hidden(chunk, Streams(next, 1), stepwise, nullptr), 0, 0), 0, -1)), f32));

  const Entry logits = m.entry("logits");
  const Tensor tokens = logits.input("tokens", i32, {m.dim("length", {.max = c.context})});
  logits.output("logits", convert(to_logits(at(hidden(tokens, {}, c.backbone, nullptr), 0, 0)), f32));

  if (!c.training) return;
  add_text_training(m, *c.training, [&](const TextRows& rows) {
    return to_logits(hidden(rows.tokens, {}, c.backbone, &rows));
  });
}

/// Returns the exponentially weighted mean of x [batch, steps, columns] up to each step.
constexpr Tensor running_level(const Scope& s, Tensor x, Streams& streams, int64_t span) {
  // A further column of ones sums the weights, so that a young stream's level is not drawn to zero.
  const Tensor terms = swap_axes(pad(x, 2, 0, 1, 1), 0, 1);
  Tensor sums = streams.recall(s, "sums", x.dtype(), {terms.extent(2)});
  if (!sums.is_set()) sums = full_like(at(terms, 0, 0), 0);
  const Step last = scan({sums}, {terms}, [&](const Tensors& old, const Tensors& now) {
    const Tensor next = (old[0] * (1 - (1 / static_cast<double>(span)))) + now[0];
    return Step{{next}, {next}};
  });
  streams.keep(s, "sums", last.carry[0]);
  const Tensors parts = split(swap_axes(last.outputs[0], 0, 1), 2, {x.extent(2), 1});
  return parts[0] / parts[1];
}

/// Turns x [batch, steps, targets + observed] into [batch * targets, steps, 1 + observed].
constexpr Tensor separate_targets(Tensor x, const Series& series) {
  Tensor each = unsqueeze(swap_axes(slice(x, 2, 0, series.targets), 1, 2), -1);
  if (const int64_t count = series.observed.numbers; count > 0) {
    const Tensor observed = unsqueeze(slice(x, 2, series.targets, x.extent(2)), 1);
    each = concat({each, broadcast(observed, each.type().with_extent(3, count).shape)}, -1);
  }
  return flatten(each, 0, 1);
}

/// Gives each step of x [batch, steps, columns] the last `size` rows, with zeros before the first.
constexpr Tensor patches(const Scope& s, Tensor x, const Memory& memory, int64_t size) {
  if (size == 1) return x;
  const Tensor recent = memory.recall(s, "recent", x.dtype(), {size - 1, x.extent(2)});
  const Tensor rows = recent.is_set() ? concat({recent, x}, 1) : pad(x, 1, size - 1, 0);
  memory.keep(s, "recent", slice(rows, 1, x.extent(1), rows.extent(1)));
  return flatten(windows(rows, 1, size), 2, 3);
}

/// Maps scaled inputs [batch, steps, targets + observed] to forecasts [batch, steps, horizon, row shape...].
constexpr Tensor forecast(const Scope& root, Tensor x, Streams& streams, const Forecaster& c,
                          const nn::Dropout& dropout = {}) {
  Tensor level;
  if (c.level_span > 0) {
    level = running_level(root / "level", slice(x, 2, 0, c.series.targets), streams, c.level_span);
    x = x - pad(level, 2, 0, c.series.observed.numbers);
  }
  const Memory memory{streams, c.separates_targets ? c.series.targets : 1};
  if (memory.sequences > 1) x = separate_targets(x, c.series);
  const Tensor embedded = nn::linear(root / "input_proj", patches(root / "patch", x, memory, c.patch),
                                     c.backbone.width, {.bias = true});
  const Tensor hidden = backbone(root / "backbone", embedded, memory, c.backbone, dropout);
  const Shape shape = joined(Shape{c.series.horizon}, c.series.row_shape());
  Tensor y =
      nn::linear(root / "head", hidden, element_count(shape).value() / memory.sequences, {.bias = true});
  if (memory.sequences > 1) {
    const Tensor each = unflatten(unflatten(y, 2, {c.series.horizon, -1}), 0, {-1, memory.sequences});
    y = flatten(transpose(each, {0, 2, 3, 1, 4}), 2, -1);
  }
  y = unflatten(y, 2, shape);
  if (!level.is_set()) return y;
  if (!c.series.quantiles.empty()) level = unsqueeze(level, -1);
  return y + unsqueeze(level, 2);
}

constexpr void forecaster(Model& m, const Forecaster& c) {
  const Series& series = c.series;
  add_forecasting(m, series, [&](const Window& window) {
    Streams none;
    return Forecast{forecast(m.root(), window.past, none, c, window.dropout)};
  });

  // These entries take and return values in the data's own units, and each step's forecast is one flat row.
  const int64_t features = series.targets + series.observed.numbers;
  const auto run = [&](Tensor x, Streams& streams) {
    const Scaling by = running_scaling(m.root(), x, streams, series);
    return flatten(unscaled(forecast(m.root(), by.scaled(x), streams, c), by, series), 2, -1);
  };
  const Dim steps = m.dim("steps", {.max = c.context});

  const Entry sequence = m.entry("sequence");
  Streams none;
  sequence.output("y", run(sequence.input("x", series.dtype,
                                          {m.dim("batch", {.max = series.training.batch}), steps, features}),
                           none));

  const Entry step = m.entry("step");
  Streams all(step, c.streams);
  step.output("y", squeeze(run(unsqueeze(step.input("x", series.dtype, {c.streams, features}), 1), all), 1));

  const Entry warm_up = m.entry("warm_up");
  Streams one(warm_up, c.streams, warm_up.input("stream", i32, {}));
  warm_up.output("y",
                 squeeze(run(unsqueeze(warm_up.input("x", series.dtype, {steps, features}), 0), one), 0));

  const Entry reset = m.entry("reset");
  all.reset(reset, reset.input("stream", i32, {}));
}

} // namespace

int main(int argc, char** argv) {
  return fh::describe(argc, argv, [](Model& m) {
    Settings& s = m.settings();
    s.tensors().skip({});
    if (s.has("data.history") || !s.elements("data.targets").empty())
      forecaster(m, read_forecaster(s));
    else
      language_model(m, read_language_model(s));
  });
}
