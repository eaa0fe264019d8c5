// The encoders of BERT, RoBERTa and XLM-R, with the settings and tensor names of Hugging Face checkpoints.
#include <fh/fh.h>

namespace {

using namespace fh;

struct Config {
  int64_t vocabulary = 11;
  int64_t segments = 2;
  int64_t positions = 16;
  int64_t layers = 1;
  int64_t width = 8;
  int64_t feed_forward = 12;
  int64_t heads = 2;
  int64_t batch = 8;
  int64_t context = 16;
  double epsilon = 1e-12;
  bool is_roberta = false;
  int64_t padding_token = 1; ///< RoBERTa's positions begin after this number.
  int64_t labels = 2;        ///< A model without a head has none.
  bool has_exclusive_labels = true;
};

void read_head(Settings& s, Config& c) {
  s.declare_neutral({"head", "architectures.0", "problem_type"});
  c.labels = 0;
  if (!s.flag("head", s.string("architectures.0", "").view().ends_with("ForSequenceClassification"))) return;
  const auto named = static_cast<int64_t>(s.keys_under("id2label").size());
  c.labels = s.size("num_labels", named > 0 ? named : 2);
  c.has_exclusive_labels = c.labels > 1 && s.string("problem_type", "") != "multi_label_classification";
}

Config read_config(Settings& s) {
  const Text family = s.string("model_type", "bert");
  require(family == "bert" || family == "roberta" || family == "xlm-roberta", "the model_type '", family,
          "' is not 'bert', 'roberta' or 'xlm-roberta'");
  for (const auto& [key, only] : {std::pair("hidden_act", "gelu"), {"position_embedding_type", "absolute"}})
    require(s.string(key, only) == only, "the ", key, " '", s.string(key, only), "' is not '", only, "'");
  for (const char* key : {"is_decoder", "is_causal"}) require(!s.flag(key, false), key, " is not supported");

  Config c;
  c.vocabulary = s.size("vocab_size");
  c.segments = s.size("type_vocab_size", c.segments);
  c.positions = s.size("max_position_embeddings");
  c.layers = s.size("num_hidden_layers");
  c.width = s.size("hidden_size");
  c.feed_forward = s.size("intermediate_size");
  c.heads = s.size("num_attention_heads");
  require(c.width % c.heads == 0, "num_attention_heads, ", c.heads, ", does not divide hidden_size, ",
          c.width);
  c.batch = s.size("batch", c.batch);
  c.is_roberta = family != "bert";
  if (c.is_roberta) {
    c.padding_token = s.integer("pad_token_id", c.padding_token);
    require(c.padding_token >= 0 && c.padding_token < c.positions - 1, "pad_token_id is ", c.padding_token,
            ", but must be from 0 to max_position_embeddings - 2, since the positions begin after it");
  }
  const int64_t usable = c.positions - (c.is_roberta ? c.padding_token + 1 : 0);
  c.context = s.size("context", usable);
  require(c.context <= usable, "the context is ", c.context, ", but max_position_embeddings allows only ",
          usable);
  read_head(s, c);
  c.epsilon = s.real("layer_norm_eps", c.epsilon);
  return c;
}

/// Ends either half of a layer: it projects `inner`, adds the residual `x`, and normalises the sum.
constexpr Tensor add_and_norm(const Scope& s, Tensor inner, Tensor x, const Config& c) {
  return nn::layer_norm(s / "LayerNorm", nn::linear(s / "dense", inner, c.width, {true}) + x, c.epsilon);
}

/// `x` is [batch..., T, width]. `visible` is the mask of attention, if there is padding.
constexpr Tensor layer(const Scope& s, Tensor x, Tensor visible, const Config& c) {
  const auto heads = [&](const Text& name) {
    return unflatten(nn::linear(s / "attention.self" / name, x, c.width, {true}), -1,
                     {c.heads, c.width / c.heads});
  };
  const Tensor queries = heads("query");
  const Tensor keys = heads("key");
  const Tensor mixed = attention(queries, keys, heads("value"), {.mask = visible});
  x = add_and_norm(s / "attention.output", flatten(mixed, -2, -1), x, c);
  const Tensor wide = gelu(nn::linear(s / "intermediate.dense", x, c.feed_forward, {true}));
  return named(s, add_and_norm(s / "output", wide, x, c));
}

/// A checkpoint with a head for some task has the encoder under a prefix. The oldest ones have TensorFlow's
/// names for the norms' parameters.
constexpr Scope encoder_scope(Model& m, const Config& c) {
  const Text prefix = c.is_roberta ? "roberta" : "bert";
  TensorRules& tensors = m.settings().tensors();
  tensors.rename("*.LayerNorm.gamma", "*.LayerNorm.weight");
  tensors.rename("*.LayerNorm.beta", "*.LayerNorm.bias");
  tensors.skip({"pooler.*", text(prefix, ".pooler.*"), "cls.*", "lm_head.*", "classifier.*", "qa_outputs.*",
                "*.position_ids"});
  if (!m.root().in_checkpoint(text(prefix, ".embeddings.word_embeddings.weight"))) {
    tensors.rename(text(prefix, ".*"), "*");
    return m.root();
  }
  tensors.add_prefix(prefix, {"embeddings", "encoder"});
  return m.root() / prefix;
}

constexpr Tensor positions_of(Model& m, Tensor tokens, const Config& c) {
  if (!c.is_roberta) return m.range(0, tokens.extent(-1));
  const Tensor counts = convert(tokens != c.padding_token, i32);
  return cumsum(counts, -1) * counts + c.padding_token;
}

constexpr Tensor encoded(Model& m, const Scope& s, Tensor tokens, Tensor segments, Tensor visible,
                         const Config& c) {
  const auto embed = [&](const Text& name, Tensor indices, int64_t count) {
    return nn::embedding(s / "embeddings" / name, indices, count, c.width, Fill::normal(0.02));
  };
  Tensor x = embed("word_embeddings", tokens, c.vocabulary);
  x = x + embed("token_type_embeddings", segments, c.segments);
  x = x + embed("position_embeddings", positions_of(m, tokens, c), c.positions);
  x = nn::layer_norm(s / "embeddings.LayerNorm", x, c.epsilon);
  for (int64_t i = 0; i < c.layers; ++i) x = layer(s / "encoder.layer" / i, x, visible, c);
  return x;
}

/// The head reads the state of the first token. Its two layers have other names in RoBERTa.
constexpr Tensor classified(Model& m, const Scope& s, Tensor hidden, const Config& c) {
  const auto head = [&](const Scope& inner, const Scope& outer) {
    return nn::linear(outer, tanh(nn::linear(inner, at(hidden, 0, 0), c.width, {true})), c.labels, {true});
  };
  const Scope classifier = m.root() / "classifier";
  if (c.is_roberta) return head(classifier / "dense", classifier / "out_proj");
  return head(s / "pooler.dense", classifier);
}

constexpr void bert(Model& m, const Config& c) {
  const Scope s = encoder_scope(m, c);
  const Entry encode = m.entry("encode");
  const Shape shape = {m.dim("batch", {.max = c.batch}), m.dim("length", {.max = c.context})};
  const Tensor tokens = encode.input("tokens", i32, shape);
  const Tensor segments = encode.input("segments", i32, shape);
  const Tensor is_token = encode.input("mask", i32, shape) != 0;
  const Tensor x = encoded(m, s, tokens, segments, unsqueeze(unsqueeze(is_token, 1), 1), c);
  encode.output("hidden", x);
  const Tensor weights = unsqueeze(convert(is_token, f32), -1);
  encode.output("mean", sum(x * weights, 1) / maximum(sum(weights, 1), 1));

  const Entry one = m.entry(c.labels > 0 ? "score" : "embed");
  const Tensor own_tokens = one.input("tokens", i32, {shape[1]});
  const Tensor hidden = encoded(m, s, own_tokens, one.input("segments", i32, {shape[1]}), {}, c);
  if (c.labels == 0) return nn::output_embedding(m, one, hidden);
  const Tensor logits = classified(m, s, hidden, c);
  one.output("logits", logits);
  one.output("probabilities", c.has_exclusive_labels ? softmax(logits) : sigmoid(logits));
}

} // namespace

int main(int argc, char** argv) {
  return fh::describe(argc, argv, [](Model& m) { bert(m, read_config(m.settings())); });
}
