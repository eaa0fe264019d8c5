// T5 and Flan-T5, with the settings and tensor names of Hugging Face checkpoints. It is an example of an
// encoder-decoder: `generate` gives the prompt to `encode_source`, and takes the reply from `next`.
#include <fh/fh.h>

namespace {

using namespace fh;

struct Config {
  int64_t vocabulary = 11;
  int64_t width = 8;
  int64_t feed_forward = 12;
  int64_t heads = 2;
  int64_t head_width = 4;
  int64_t encoder_layers = 1;
  int64_t decoder_layers = 1;
  int64_t buckets = 8;
  int64_t max_distance = 16;
  int64_t context = 8; ///< bounds the prompt, and the reply
  double epsilon = 1e-6;
  bool is_gated = true;
  bool scales_output = true;
  bool is_tied = true;

  constexpr nn::SourceCache source() const { return {context, heads, head_width}; }
};

Config read_config(Settings& s) {
  const Text activation = s.string("feed_forward_proj", "relu");
  require(activation == "relu" || activation == "gated-gelu", "the feed_forward_proj '", activation,
          "' is not 'relu' or 'gated-gelu'");
  const int64_t buckets = s.size("relative_attention_num_buckets", 32);
  const int64_t max_distance = s.size("relative_attention_max_distance", 128);
  // Otherwise `position_bias` would divide by zero, or give negative buckets.
  require(buckets >= 4 && max_distance > buckets / 2, "relative_attention_num_buckets is ", buckets,
          ", but must be at least 4, and below twice the relative_attention_max_distance of ", max_distance);
  const bool says_tied = s.flag("tie_word_embeddings", true);
  s.tensors().skip({"encoder.embed_tokens.weight", "decoder.embed_tokens.weight",
                    "decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight"});
  return {.vocabulary = s.size("vocab_size"),
          .width = s.size("d_model"),
          .feed_forward = s.size("d_ff"),
          .heads = s.size("num_heads"),
          .head_width = s.size("d_kv"),
          .encoder_layers = s.size("num_layers"),
          .decoder_layers = s.size("num_decoder_layers", s.size("num_layers")),
          .buckets = buckets,
          .max_distance = max_distance,
          .context = s.size("context", 512),
          .epsilon = s.real("layer_norm_epsilon", 1e-6),
          .is_gated = activation != "relu",
          .scales_output = s.flag("scale_decoder_outputs", says_tied),
          .is_tied = says_tied && s.tensors().tie("lm_head.weight", "shared.weight")};
}

/// Gives what is added to the scores, as [heads, T, past + T]. Near keys have a bucket each, and far ones
/// share buckets that widen geometrically. An encoder gives half of the buckets to the keys that lie ahead.
constexpr Tensor position_bias(Model& m, const Scope& stack, const Dim& past, const Dim& count,
                               bool is_causal, const Config& c) {
  const Tensor ahead = m.range(0, past + count) - unsqueeze(m.range(past, past + count), 1);
  const int64_t buckets = is_causal ? c.buckets : c.buckets / 2;
  const int64_t near = buckets / 2;
  const Tensor distance = is_causal ? maximum(-ahead, 0) : abs(ahead);
  const Tensor octaves =
      log(convert(maximum(distance, near), f64) / near) / log(m.full({}, c.max_distance, f64) / near);
  // A distance that lies exactly on a bucket's edge must not be rounded to below it.
  const Tensor far = minimum(near + convert((octaves * (buckets - near)) + 1e-9, i32), buckets - 1);
  Tensor bucket = where(distance < near, distance, far);
  if (!is_causal) bucket = where(ahead > 0, bucket + buckets, bucket);
  const Tensor table =
      stack.parameter_kept(Quantizing::never, "block.0.layer.0.SelfAttention.relative_attention_bias.weight",
                           {c.buckets, c.heads}, Fill::normal(1));
  return gather(swap_axes(table, 0, 1), bucket, 1);
}

constexpr Tensor heads_of(const Scope& s, Tensor x, const Config& c) {
  return unflatten(nn::linear(s, x, c.heads * c.head_width), -1, {c.heads, c.head_width});
}

constexpr Tensor with_self_attention(const Scope& layer, Tensor x, Tensor bias, const nn::Cache* cache,
                                     const Config& c) {
  const Scope s = layer / "SelfAttention";
  const Tensor normed = nn::rms_norm(layer / "layer_norm", x, c.epsilon);
  const Tensor queries = heads_of(s / "q", normed, c);
  Tensor keys = heads_of(s / "k", normed, c);
  Tensor values = heads_of(s / "v", normed, c);
  if (cache != nullptr) {
    keys = nn::remember(s, "keys", keys, *cache);
    values = nn::remember(s, "values", values, *cache);
  }
  const Tensor mixed =
      attention(queries, keys, values, {.causal = cache != nullptr, .mask = bias, .scale = 1});
  return x + nn::linear(s / "o", flatten(mixed, 1), c.width);
}

constexpr Tensor with_cross_attention(const Scope& layer, Tensor x, Tensor is_source, const Config& c) {
  const Scope s = layer / "EncDecAttention";
  const Tensor queries = heads_of(s / "q", nn::rms_norm(layer / "layer_norm", x, c.epsilon), c);
  const Tensor keys = nn::stored_source(s, "keys", c.source());
  const Tensor mixed =
      attention(queries, keys, nn::stored_source(s, "values", c.source()), {.mask = is_source, .scale = 1});
  return x + nn::linear(s / "o", flatten(mixed, 1), c.width);
}

constexpr Tensor with_feed_forward(const Scope& layer, Tensor x, const Config& c) {
  const Scope s = layer / "DenseReluDense";
  const Tensor normed = nn::rms_norm(layer / "layer_norm", x, c.epsilon);
  Tensor wide = nn::linear(s / (c.is_gated ? "wi_0" : "wi"), normed, c.feed_forward);
  wide = c.is_gated ? gelu_tanh(wide) : relu(wide);
  if (c.is_gated) wide = wide * nn::linear(s / "wi_1", normed, c.feed_forward);
  return x + nn::linear(s / "wo", wide, c.width);
}

constexpr void t5(Model& m, const Config& c) {
  const Scope encoder = m.root() / "encoder";
  const Scope decoder = m.root() / "decoder";
  const State source_length = m.root().state("source_length", i32, {});
  const auto embedded = [&](const Entry& entry, const Dim& count) {
    return nn::embedding(m.root() / "shared", entry.input("tokens", i32, {count}), c.vocabulary, c.width);
  };

  const Entry encode = m.entry("encode_source");
  const Dim length = m.dim("length", {.max = c.context});
  Tensor x = embedded(encode, length);
  Tensor bias = position_bias(m, encoder, 0, length, false, c);
  for (int64_t i = 0; i < c.encoder_layers; ++i) {
    const Scope s = encoder / "block" / i;
    x = named(s,
              with_feed_forward(s / "layer.1", with_self_attention(s / "layer.0", x, bias, nullptr, c), c));
  }
  x = nn::rms_norm(encoder / "final_layer_norm", x, c.epsilon);
  for (int64_t i = 0; i < c.decoder_layers; ++i) {
    const Scope s = decoder / "block" / i / "layer.1.EncDecAttention";
    nn::store_source(s, "keys", heads_of(s / "k", x, c), encode, c.source());
    nn::store_source(s, "values", heads_of(s / "v", x, c), encode, c.source());
  }
  encode.write(source_length, m.scalar(length));

  const Entry next = m.entry("next");
  const Dim chunk = m.dim("chunk", {.max = std::min<int64_t>(16, c.context)});
  const nn::Cache cache{next, m.dim("past", {.min = 0, .max = c.context - 1}), c.context};
  x = embedded(next, chunk);
  bias = position_bias(m, decoder, cache.past, chunk, true, c);
  for (int64_t i = 0; i < c.decoder_layers; ++i) {
    const Scope s = decoder / "block" / i;
    x = with_self_attention(s / "layer.0", x, bias, &cache, c);
    x = with_cross_attention(s / "layer.1", x, m.range(0, c.context) < source_length, c);
    x = named(s, with_feed_forward(s / "layer.2", x, c));
  }
  x = nn::rms_norm(decoder / "final_layer_norm", at(x, 0, -1), c.epsilon);
  if (c.scales_output) x = x * rsqrt(m.scalar(c.width, f32));
  next.output("logits", nn::head(m.root() / (c.is_tied ? "shared" : "lm_head"), x, c.vocabulary));
}

} // namespace

int main(int argc, char** argv) {
  return fh::describe(argc, argv, [](Model& m) { t5(m, read_config(m.settings())); });
}
