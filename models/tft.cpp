// The Temporal Fusion Transformer (Lim et al., 2021), with the function, settings and tensor names of
// neuralforecast's TFT. Categorical inputs, which that lacks, each get a table of embeddings.
#include <fh/fh.h>

namespace {

using namespace fh;

struct Config {
  Series series = {};
  int64_t width = 4;
  int64_t heads = 2;
  int64_t recurrent_layers = 1;
  bool has_cells = true;    ///< LSTMs rather than GRUs
  nn::Dropout dropout = {}; ///< depends on the entry that is being built
};

Config read_config(Settings& s) {
  const Text recurrence = s.string("rnn_type", "lstm");
  require(recurrence == "lstm" || recurrence == "gru", "the rnn_type '", recurrence,
          "' is not 'lstm' or 'gru'");
  // neuralforecast also saves its loss's quantiles, a causal mask, and matrices that it feeds only zeros.
  s.tensors().skip({"loss.*", "valid_loss.*", "*.attention._mask", "*.lin_c.weight"});
  Config c{.series = read_series(s),
           .width = s.size("hidden_size", 128),
           .heads = s.size("n_head", 4),
           .recurrent_layers = s.size("n_rnn_layers", 1),
           .has_cells = recurrence == "lstm"};
  require(c.width % c.heads == 0, "hidden_size is ", c.width, ", which is no multiple of n_head, ", c.heads);
  require(c.recurrent_layers <= lm::max_small_size, "n_rnn_layers is ", c.recurrent_layers,
          ", over the limit of ", lm::max_small_size);
  return c;
}

constexpr double norm_epsilon = 1e-3;

constexpr Tensor dense(const Scope& s, Tensor x, int64_t width) {
  return nn::linear(s, x, width, {.bias = true});
}

constexpr Tensor glu(const Scope& s, Tensor x, int64_t width) {
  const Tensors halves = split(dense(s / "lin", x, 2 * width), -1, {width, width});
  return named(s, halves[0] * sigmoid(halves[1]));
}

constexpr Tensor gated_skip(const Scope& gate, const Scope& norm, Tensor x, Tensor skip) {
  return nn::layer_norm(norm, glu(gate, x, skip.extent(-1).value()) + skip, norm_epsilon);
}

struct Residual {
  Tensor context = {}; ///< [batch, width], the same at every step
  int64_t outputs = 0; ///< if not 0, the width of the result, to which the skip is projected
};

/// This is the paper's gated residual network (GRN).
constexpr Tensor grn(const Scope& s, Tensor x, const Config& c, const Residual& options = {}) {
  Tensor hidden = dense(s / "lin_a", x, c.width);
  if (options.context.is_set())
    hidden = hidden + unsqueeze(nn::linear(s / "lin_c", options.context, c.width), 1);
  hidden = dense(s / "lin_i", elu(hidden), c.width);
  if (options.outputs == 0)
    return named(s, gated_skip(s / "glu", s / "layer_norm.ln", nn::dropout(s, hidden, c.dropout), x));
  const Tensor skip = dense(s / "out_proj", x, options.outputs);
  // The norm of a single number would be a constant.
  if (options.outputs == 1) return named(s, glu(s / "glu", hidden, 1) + skip);
  return named(s, gated_skip(s / "glu", s / "layer_norm.ln", hidden, skip));
}

/// Embeds each column as a vector [..., width]: first those of `numbers`, then those of `categories`.
constexpr Tensors embed(const Scope& s, const Text& role, Tensor numbers, Tensor categories,
                        const List<int64_t>& sizes, const Config& c) {
  Tensors variables;
  if (numbers.is_set()) {
    const int64_t count = numbers.extent(-1).value();
    const Tensor vectors = s.parameter(text(role, "_embedding_vectors"), {count, c.width},
                                       xavier_normal(c.width, count), c.series.dtype);
    const Tensor bias =
        s.parameter(text(role, "_embedding_bias"), {count, c.width}, Fill::constant(0), c.series.dtype);
    for (int64_t i = 0; i < count; ++i)
      variables.push_back((slice(numbers, -1, i, i + 1) * at(vectors, 0, i)) + at(bias, 0, i));
  }
  for (int64_t i = 0; i < std::ssize(sizes); ++i)
    variables.push_back(nn::embedding(s / text(role, "_categories") / i, at(categories, -1, i), sizes[i],
                                      c.width, xavier_normal(c.width, sizes[i]), c.series.dtype));
  return variables;
}

struct Variables {
  Tensors statics; ///< each [batch, width]
  Tensors history; ///< each [batch, history, width]: observed, known, targets
  Tensors future;  ///< each [batch, horizon, width]
};

constexpr Variables embed(const Scope& s, const Window& window, const Config& c) {
  const Series& series = c.series;
  const Tensor targets = slice(window.past, 2, 0, series.targets);
  Tensor observed;
  if (series.observed.numbers > 0) observed = slice(window.past, 2, series.targets, window.past.extent(2));
  // The decoder needs an input, so where nothing is known in advance it gets the target's last value.
  Tensor known = window.known;
  if (series.known.count() == 0)
    known = broadcast(slice(slice(targets, 2, 0, 1), 1, -1, series.history),
                      {targets.extent(0), series.history + series.horizon, 1});

  Variables v;
  v.statics = embed(s, "stat_exog", window.statics, window.static_categories, series.statics.categories, c);
  v.history = embed(s, "hist_exog", observed, window.past_categories, series.observed.categories, c);
  for (const Tensor& variable :
       embed(s, "futr_exog", known, window.known_categories, series.known.categories, c)) {
    const Tensors parts = split(variable, 1, {series.history, series.horizon});
    v.history.push_back(parts[0]);
    v.future.push_back(parts[1]);
  }
  v.history = joined(v.history, embed(s, "tgt", targets, {}, {}, c));
  return v;
}

struct Selection {
  Tensor features; ///< [..., width]
  Tensor weights;  ///< [..., variables], which add up to 1
};

constexpr Selection select(const Scope& s, const Tensors& variables, Tensor context, const Config& c) {
  const int64_t count = std::ssize(variables);
  const Tensor weights = softmax(grn(s / "joint_grn", concat(variables, -1), c, {context, count}));
  const auto share = [&](int64_t i) {
    return grn(s / "var_grns" / i, variables[i], c) * slice(weights, -1, i, i + 1);
  };
  Tensor features = share(0);
  for (int64_t i = 1; i < count; ++i) features = features + share(i);
  return {named(s, features), weights};
}

/// Holds the context vectors that the static variables give the other parts. Without such variables, no
/// tensor is set.
struct Contexts {
  Tensor selection;
  Tensor enrichment;
  List<nn::Hidden> initial; ///< for each recurrent layer
  Tensor weights;
};

constexpr Contexts encode_statics(const Scope& s, const Tensors& variables, const Config& c) {
  Contexts contexts;
  contexts.initial = List<nn::Hidden>(c.recurrent_layers, {});
  if (variables.empty()) return contexts;
  const Selection selected = select(s / "vsn", variables, {}, c);
  const auto context = [&](int64_t i) { return grn(s / "context_grns" / i, selected.features, c); };
  contexts.weights = selected.weights;
  contexts.selection = context(0);
  contexts.enrichment = context(1);
  for (int64_t i = 0; i < c.recurrent_layers; ++i) {
    contexts.initial[i].hidden = context(2 + i);
    if (c.has_cells) contexts.initial[i].cell = context(2 + c.recurrent_layers + i);
  }
  return contexts;
}

/// Returns [batch, history + horizon, width].
constexpr Tensor encode_time(const Scope& s, Tensor history, Tensor future, const Contexts& contexts,
                             const Config& c) {
  const auto recur = [&](const Text& name, Tensor x, const nn::Recurrent& options) {
    return c.has_cells ? nn::lstm(s / name, x, c.width, options) : nn::gru(s / name, x, c.width, options);
  };
  const Tensor skip = concat({history, future}, 1);
  for (int64_t layer = 0; layer < c.recurrent_layers; ++layer) {
    const nn::Unrolled past = recur("history_encoder", history, {contexts.initial[layer], layer});
    history = past.output;
    future = recur("future_encoder", future, {past.last, layer}).output;
  }
  return gated_skip(s / "input_gate", s / "input_gate_ln", concat({history, future}, 1), skip);
}

constexpr Tensor horizon_of(Tensor x, const Config& c) { return slice(x, 1, c.series.history, x.extent(1)); }

/// The heads share their values, and are averaged. Only the horizon's steps have queries.
constexpr Tensor attend(const Scope& s, Tensor x, const Config& c) {
  const int64_t head_width = c.width / c.heads;
  const Tensor qkv =
      (s / "qkv_linears")
          .parameter("weight", {(2 * c.width) + head_width, c.width}, fan_in_uniform(c.width), x.dtype());
  const Tensors weights = split(qkv, 0, {c.width, c.width, head_width});
  const Tensor queries = unflatten(contract(horizon_of(x, c), weights[0]), -1, {c.heads, head_width});
  const Tensor keys = unflatten(contract(x, weights[1]), -1, {c.heads, head_width});
  const Tensor values = broadcast(unsqueeze(contract(x, weights[2]), 2), keys.shape());
  const Tensor mixed = mean(attention(queries, keys, values, {.causal = true}), 2);
  return named(s, nn::dropout(s, nn::linear(s / "out_proj", mixed, c.width), c.dropout));
}

/// Returns [batch, horizon, width].
constexpr Tensor decode(const Scope& s, Tensor features, Tensor context, const Config& c) {
  const Tensor enriched = grn(s / "enrichment_grn", features, c, {context});
  const Tensor attended = gated_skip(s / "attention_gate", s / "attention_ln",
                                     attend(s / "attention", enriched, c), horizon_of(enriched, c));
  return gated_skip(s / "decoder_gate", s / "decoder_ln", grn(s / "positionwise_grn", attended, c),
                    horizon_of(features, c));
}

constexpr Forecast forecast(const Scope& root, const Window& window, Config c) {
  c.dropout = window.dropout;
  const Scope encoder = root / "temporal_encoder";
  const Variables variables = embed(root / "embedding", window, c);
  const Contexts contexts = encode_statics(root / "static_encoder", variables.statics, c);
  const Selection history = select(encoder / "history_vsn", variables.history, contexts.selection, c);
  const Selection future = select(encoder / "future_vsn", variables.future, contexts.selection, c);
  const Tensor features = encode_time(encoder, history.features, future.features, contexts, c);
  const Tensor decoded = decode(root / "temporal_fusion_decoder", features, contexts.enrichment, c);

  const Shape row = c.series.row_shape();
  Forecast result{unflatten(dense(root / "output_adapter", decoded, element_count(row).value()), -1, row)};
  result.outputs.push_back({"history_weights", history.weights});
  result.outputs.push_back({"future_weights", future.weights});
  if (contexts.weights.is_set()) result.outputs.push_back({"static_weights", contexts.weights});
  return result;
}

} // namespace

int main(int argc, char** argv) {
  return fh::describe(argc, argv, [](Model& m) {
    const Config c = read_config(m.settings());
    add_forecasting(m, c.series, [&](const Window& window) { return forecast(m.root(), window, c); });
  });
}
