// Whisper, with the settings and tensor names of Hugging Face checkpoints.
#include <fh/fh.h>

namespace {

using namespace fh;

// Every Whisper hears 16 kHz, in frames of 25 ms that begin 10 ms apart.
constexpr int64_t rate = 16'000;
constexpr int64_t frame_size = 400;
constexpr int64_t hop = 160;

/// Describes the encoder or the decoder.
struct Stack {
  int64_t layers = 1;
  int64_t heads = 2;
  int64_t feed_forward = 12;
  int64_t positions = 4;
};

struct Config {
  int64_t vocabulary = 11;
  int64_t width = 8;
  int64_t mel_bins = 3;
  Stack encoder = {};
  Stack decoder = {};
  DType cache = f32;

  constexpr nn::SourceCache source() const {
    return {encoder.positions, decoder.heads, width / decoder.heads, cache};
  }
};

Config read_config(Settings& s) {
  require(s.string("activation_function", "gelu") == "gelu", "the activation_function is not 'gelu'");
  for (const auto& [key, only] : {std::pair("preprocessor.sampling_rate", rate),
                                  {"preprocessor.n_fft", frame_size},
                                  {"preprocessor.hop_length", hop}})
    require(s.size(key, only) == only, key, " is ", s.size(key, only), ", and not ", only);
  require(s.flag("tie_word_embeddings", true), "tie_word_embeddings must be true");
  s.tensors().add_prefix("model", {"encoder", "decoder"});
  require(s.tensors().tie("proj_out.weight", "model.decoder.embed_tokens.weight"),
          "proj_out.weight differs from the decoder's embedding");
  s.tensors().skip({});

  const int64_t width = s.size("d_model");
  const auto stack = [&](const char* name, const char* positions) {
    const Stack read{s.size(text(name, "_layers")), s.size(text(name, "_attention_heads")),
                     s.size(text(name, "_ffn_dim")), s.size(positions)};
    require(width % read.heads == 0, name, "_attention_heads, ", read.heads, ", does not divide d_model, ",
            width);
    return read;
  };
  return {.vocabulary = s.size("vocab_size"),
          .width = width,
          .mel_bins = s.size("num_mel_bins", 80),
          .encoder = stack("encoder", "max_source_positions"),
          .decoder = stack("decoder", "max_target_positions"),
          .cache = nn::cache_type(s)};
}

/// Adds the log-mel spectrogram, which has two frames for each of the encoder's positions. Whatever lies more
/// than 80 dB below its loudest point is raised to that level.
constexpr void add_spectrogram(Model& m, const Config& c) {
  const Entry entry = m.entry("spectrogram");
  const int64_t frames = 2 * c.encoder.positions;
  const Tensor samples = entry.input("samples", f32, {frames * hop});
  const Tensor power = slice(power_spectrogram(samples, frame_size, hop), 0, 0, frames);
  const Tensor mels = contract(power, mel_filters(m, c.mel_bins, power.extent(1).value(), rate));
  const Tensor bels = log(maximum(mels, 1e-10)) / std::numbers::ln10;
  entry.output("spectrogram", (maximum(bels, max(bels) - 8) + 4) / 4);
}

constexpr Tensor heads_of(const Scope& s, const Text& name, Tensor x, int64_t heads) {
  const int64_t width = x.extent(-1).value();
  return unflatten(nn::linear(s / name, x, width, {.bias = name != "k_proj"}), -1, {heads, width / heads});
}

/// Adds to `x` the projection of what `mix(scope, normed x, queries)` gives.
template <typename Mix>
constexpr Tensor with_attention(const Scope& layer, const Text& name, Tensor x, int64_t heads, Mix mix) {
  const Scope s = layer / name;
  const Tensor normed = nn::layer_norm(layer / text(name, "_layer_norm"), x);
  const Tensor mixed = mix(s, normed, heads_of(s, "q_proj", normed, heads));
  return x + nn::linear(s / "out_proj", flatten(mixed, -2, -1), x.extent(-1).value(), {true});
}

constexpr Tensor with_feed_forward(const Scope& s, Tensor x, int64_t inner) {
  const Tensor wide = gelu(nn::linear(s / "fc1", nn::layer_norm(s / "final_layer_norm", x), inner, {true}));
  return named(s, x + nn::linear(s / "fc2", wide, x.extent(-1).value(), {true}));
}

constexpr Tensor positions_of(const Scope& s, const Stack& stack, const Config& c) {
  return s.parameter_kept(Quantizing::never, "embed_positions.weight", {stack.positions, c.width},
                          Fill::normal(0.02));
}

constexpr void add_encoder(Model& m, const Config& c) {
  const Entry entry = m.entry("encode_source");
  const Scope s = m.root() / "model.encoder";
  const int64_t heads = c.encoder.heads;
  Tensor x = unsqueeze(entry.input("spectrogram", f32, {2 * c.encoder.positions, c.mel_bins}), 0);
  x = gelu(nn::convolution(s / "conv1", x, c.width, {3, 1, 1}, {true}));
  x = gelu(nn::convolution(s / "conv2", x, c.width, {3, 2, 1}, {true}));
  x = squeeze(x, 0) + positions_of(s, c.encoder, c);
  for (int64_t i = 0; i < c.encoder.layers; ++i) {
    x = with_attention(s / "layers" / i, "self_attn", x, heads,
                       [&](const Scope& own, Tensor normed, Tensor queries) {
                         const Tensor keys = heads_of(own, "k_proj", normed, heads);
                         return attention(queries, keys, heads_of(own, "v_proj", normed, heads));
                       });
    x = with_feed_forward(s / "layers" / i, x, c.encoder.feed_forward);
  }
  x = nn::layer_norm(s / "layer_norm", x);
  for (int64_t i = 0; i < c.decoder.layers; ++i) {
    const Scope cross = m.root() / "model.decoder.layers" / i / "encoder_attn";
    nn::store_source(cross, "keys", heads_of(cross, "k_proj", x, c.decoder.heads), entry, c.source());
    nn::store_source(cross, "values", heads_of(cross, "v_proj", x, c.decoder.heads), entry, c.source());
  }
}

constexpr void add_decoder(Model& m, const Config& c) {
  const Entry next = m.entry("next");
  const Scope s = m.root() / "model.decoder";
  const int64_t heads = c.decoder.heads;
  const Dim chunk = m.dim("chunk", {.max = std::min<int64_t>(16, c.decoder.positions)});
  const nn::Cache cache{next, m.dim("past", {.min = 0, .max = c.decoder.positions - 1}), c.decoder.positions,
                        c.cache};
  Tensor x = nn::embedding(s / "embed_tokens", next.input("tokens", i32, {chunk}), c.vocabulary, c.width,
                           Fill::normal(0.02));
  x = x + slice(positions_of(s, c.decoder, c), 0, cache.past, cache.past + chunk);
  for (int64_t i = 0; i < c.decoder.layers; ++i) {
    const Scope layer = s / "layers" / i;
    x = with_attention(layer, "self_attn", x, heads, [&](const Scope& own, Tensor normed, Tensor queries) {
      const Tensor keys = nn::remember(own, "keys", heads_of(own, "k_proj", normed, heads), cache);
      const Tensor values = nn::remember(own, "values", heads_of(own, "v_proj", normed, heads), cache);
      return attention(queries, keys, values, {.causal = true});
    });
    x = with_attention(layer, "encoder_attn", x, heads, [&](const Scope& own, Tensor, Tensor queries) {
      const Tensor keys = nn::stored_source(own, "keys", c.source());
      return attention(queries, keys, nn::stored_source(own, "values", c.source()));
    });
    x = with_feed_forward(layer, x, c.decoder.feed_forward);
  }
  next.output("logits",
              nn::head(s / "embed_tokens", nn::layer_norm(s / "layer_norm", at(x, 0, -1)), c.vocabulary));
}

constexpr void whisper(Model& m, const Config& c) {
  add_resampling(m, rate);
  add_spectrogram(m, c);
  add_encoder(m, c);
  add_decoder(m, c);
}

} // namespace

int main(int argc, char** argv) {
  return fh::describe(argc, argv, [](Model& m) { whisper(m, read_config(m.settings())); });
}
