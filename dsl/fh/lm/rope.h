// Rotary position embeddings (RoPE), and the ways to stretch them over a longer context. Pair i of a head
// turns by theta ^ (-2i / width) for each position, and every kind of scaling slows some pairs down:
//
//   linear     all pairs, by one factor
//   llama3     the slow pairs; those between slow and fast are blended by how often they turn
//   yarn       the slow pairs; those between are blended by their index, and cos and sin are magnified
//   longrope   each pair by a factor from a table, and cos and sin are magnified
#pragma once

#include "fh/lm/source.h"
#include "fh/nn/nn.h"

namespace fh::lm {

struct Llama3Scaling {
  double factor = 1;
  double low = 1;
  double high = 4;
  double original_context = 8192;

  /// The frequency may be a number or a tensor.
  constexpr auto stretch(const auto& frequency) const {
    using std::clamp;
    const auto turns = frequency * (original_context / (2 * std::numbers::pi));
    const auto kept = clamp((turns - low) / (high - low), 0.0, 1.0);
    return ((1 - kept) * frequency / factor) + (kept * frequency);
  }

  [[gnu::always_inline]] friend constexpr bool operator==(const Llama3Scaling&,
                                                          const Llama3Scaling&) = default;
};

struct Rope {
  int64_t width = 4; ///< Only so many leading elements of a head are rotated.
  double theta = 10'000;
  std::optional<Llama3Scaling> llama3 = {};
  List<double> divisors = {}; ///< If there are any, each pair's frequency is divided by its own.
  /// If not empty, this scope's "weight" in the checkpoint holds further divisors.
  Text stored_divisors = {};
  double magnitude = 1; ///< multiplies cos and sin

  [[gnu::always_inline]] friend constexpr bool operator==(const Rope&, const Rope&) = default;
};

/// Says how a family's configuration class in transformers differs from Llama's.
struct RopeDefaults {
  double theta = 10'000;
  Text table = "rope_parameters";
  /// A family that can rotate part of a head gives its default share. Others refuse a share below 1.
  std::optional<double> partial = {};
  /// If not 0, this is the default of the top-level original_max_position_embeddings, which outranks a
  /// table's.
  int64_t original_context = 0;
  bool yarn_means_longrope = false;
  bool gguf_truncates = true; ///< whether YaRN rounds its range to whole pairs, if a GGUF file does not say
};

} // namespace fh::lm

namespace fh::detail {

constexpr Tensor frequencies_of(Model& m, const lm::Rope& rope) {
  Tensor frequencies = nn::rope_frequencies(m, rope.width, rope.theta);
  if (rope.llama3) return rope.llama3->stretch(frequencies);
  if (!rope.divisors.empty()) frequencies = frequencies / m.constants(rope.divisors);
  if (rope.stored_divisors.empty()) return frequencies;
  const Scope stored = m.root() / rope.stored_divisors;
  const Tensor divisors = stored.parameter("weight", {rope.width / 2}, Fill::constant(1));
  stored.freeze();
  return frequencies / divisors;
}

class RopeReader {
public:
  RopeReader(lm::Source& source, const lm::RopeDefaults& defaults, int64_t longest, int64_t context)
      : source_(source), s_(source.settings()), g_(source.gguf()), defaults_(defaults), longest_(longest),
        context_(context), table_(text(defaults.table, '.')) {
    const Text scaling = "rope_scaling.";
    if (source.has(text(scaling, "rope_type")) || source.has(text(scaling, "type"))) table_ = scaling;
    require(is_settled() || !s_.has_table(source.key("rope_scaling")) ||
                !s_.has_table(source.key("rope_parameters")),
            "give only one of ", source.key("rope_scaling"), " and ", source.key("rope_parameters"));
  }

  lm::Rope read(int64_t head_width) {
    rope_.width = read_width(head_width);
    rope_.theta = read_theta();
    const Text type = read_type();
    if (type != "llama3" && s_.stored_type("rope_freqs.weight") != nullptr)
      rope_.stored_divisors = "rope_freqs";
    if (type != "longrope") require_number(g_.key("rope.scaling.attn_factor"), 1);

    if (type == "default" || type == "none")
      s_.declare_neutral({source_.key("max_position_embeddings"), g_.key("context_length")});
    else if (type == "linear")
      read_linear();
    else if (type == "llama3")
      read_llama3();
    else if (type == "yarn")
      read_yarn();
    else if (type == "longrope")
      read_longrope();
    else
      require(false, "the RoPE type '", type,
              "' is not supported; only 'default', 'linear', 'llama3', 'yarn' and 'longrope' are");
    return rope_;
  }

private:
  /// Loading a config.json puts the rope_theta that transformers would take at its top level, so that
  /// `--set rope_theta=1e6` outranks the tables. It does not look into deeper tables.
  bool is_settled() const { return !source_.is_wrapped() && defaults_.table == "rope_parameters"; }

  Text key(const Text& name) const { return source_.key(text(table_, name)); }

  void require_number(const Text& full_key, int64_t value) {
    require(s_.real(full_key, static_cast<double>(value)) == static_cast<double>(value), full_key, " is ",
            s_.string(full_key, ""), ", but only ", value, " is supported");
  }

  double positive(const Text& full_key) {
    const double value = s_.real(full_key);
    source_.require_positive(full_key, value);
    return value;
  }

  int64_t read_width(int64_t head_width) {
    const Text name = "partial_rotary_factor";
    if (!defaults_.partial) {
      for (const Text& table : {Text(), Text("rope_scaling."), text(defaults_.table, '.')})
        require_number(source_.key(text(table, name)), 1);
      g_.fix("rope.dimension_count", head_width);
      return head_width;
    }
    const double share = source_.positive(text(table_, name), source_.positive(name, *defaults_.partial));
    require(share <= 1, name, " must be at most 1");
    auto width = static_cast<int64_t>(static_cast<double>(head_width) * share);
    if (source_.is_gguf()) width = s_.size(g_.key("rope.dimension_count"), head_width);
    require(width >= 2 && width <= head_width && width % 2 == 0,
            source_.is_gguf() ? "rope.dimension_count" : "partial_rotary_factor", " rotates ", width,
            " elements of a head of ", head_width, ", but that must be an even number within it");
    g_.write_size("rope.dimension_count", width);
    return width;
  }

  double read_theta() {
    const Text in_table = text(table_, "rope_theta");
    if (!is_settled())
      return source_.positive(source_.has(in_table) ? in_table : "rope_theta", "rope.freq_base",
                              defaults_.theta);
    const double otherwise = source_.positive(
        "rope_scaling.rope_theta", source_.positive("rope_parameters.rope_theta", defaults_.theta));
    return source_.positive("rope_theta", "rope.freq_base", otherwise);
  }

  Text read_type() {
    Text type = s_.string(key("rope_type"), s_.string(key("type"), "default"));
    if (type == "su" || (type == "yarn" && defaults_.yarn_means_longrope)) type = "longrope";
    gguf_factor_ = s_.real(g_.key("rope.scaling.factor"), s_.real(g_.key("rope.scale_linear"), 1));
    if (gguf_factor_ == 0) gguf_factor_ = 1;
    source_.require_positive(g_.key("rope.scaling.factor"), gguf_factor_);
    if (gguf_factor_ != 1) return s_.string(g_.key("rope.scaling.type"), "linear");
    if (has_stored_longrope()) return "longrope";
    return type;
  }

  bool has_stored_longrope() const {
    return g_.holds("rope_factors_short.weight") || g_.holds("rope_factors_long.weight");
  }

  double read_factor() { return gguf_factor_ != 1 ? gguf_factor_ : positive(key("factor")); }

  double read_original_context() {
    const Text name = "original_max_position_embeddings";
    const auto longest = static_cast<double>(longest_);
    if (gguf_factor_ != 1 || has_stored_longrope())
      return static_cast<double>(s_.size(g_.key("rope.scaling.original_context_length"), longest_));
    if (defaults_.original_context != 0)
      return source_.positive(name, static_cast<double>(defaults_.original_context));
    const double in_table = source_.positive(text(table_, name), longest);
    return defaults_.table == "rope_parameters" ? source_.positive(name, in_table) : in_table;
  }

  void read_linear() {
    const double factor = read_factor();
    rope_.divisors = List<double>(rope_.width / 2, factor);
    g_.write_string("rope.scaling.type", "linear");
    g_.write_real("rope.scaling.factor", factor);
  }

  /// GGUF has no keys for this kind, and stores a divisor for each pair instead.
  void read_llama3() {
    const lm::Llama3Scaling scaling{positive(key("factor")), positive(key("low_freq_factor")),
                                    positive(key("high_freq_factor")), read_original_context()};
    require(scaling.low < scaling.high, key("low_freq_factor"), " must be below ", key("high_freq_factor"));
    rope_.llama3 = scaling;
    List<double> divisors;
    for (int64_t i = 0; i < rope_.width; i += 2) {
      const double plain = std::pow(rope_.theta, -static_cast<double>(i) / static_cast<double>(rope_.width));
      divisors.push_back(plain / scaling.stretch(plain));
    }
    g_.supply("rope_freqs.weight", divisors);
    s_.tensors().skip({"rope_freqs.weight"});
  }

  static double yarn_magnitude(double factor, double weight) {
    return factor <= 1 ? 1 : (0.1 * weight * std::log(factor)) + 1;
  }

  void read_yarn() {
    // The converter writes these keys, but llama.cpp does not read them, so it and transformers would differ.
    for (const char* name : {"attn_factor", "ext_factor", "log_multiplier"})
      require(!s_.has(g_.key(text("rope.scaling.yarn_", name))), g_.key(text("rope.scaling.yarn_", name)),
              " is not supported");
    require_number(g_.key("rope.scaling.yarn_beta_fast"), 32);
    require_number(g_.key("rope.scaling.yarn_beta_slow"), 1);

    const double factor = read_factor();
    const double original = read_original_context();
    const double fast = source_.positive(text(table_, "beta_fast"), 32);
    const double slow = source_.positive(text(table_, "beta_slow"), 1);
    // transformers looks for this key in the outer table, even where each type of layer has its own.
    const bool truncates = source_.is_gguf()
                               ? s_.flag(g_.key("rope.scaling.yarn_truncate"), defaults_.gguf_truncates)
                               : defaults_.table != "rope_parameters" || s_.flag(key("truncate"), true);
    const double weight = s_.real(key("mscale"), 0);
    const double all_weight = s_.real(key("mscale_all_dim"), 0);
    const double usual = yarn_magnitude(factor, 1);
    rope_.magnitude = source_.positive(text(table_, "attention_factor"),
                                       weight != 0 && all_weight != 0 ? yarn_magnitude(factor, weight) /
                                                                            yarn_magnitude(factor, all_weight)
                                                                      : usual);

    const auto width = static_cast<double>(rope_.width);
    const auto pair_that_turns = [&](double times) {
      return width * std::log(original / (times * 2 * std::numbers::pi)) / (2 * std::log(rope_.theta));
    };
    const double first = std::max(truncates ? std::floor(pair_that_turns(fast)) : pair_that_turns(fast), 0.0);
    const double last =
        std::min(truncates ? std::ceil(pair_that_turns(slow)) : pair_that_turns(slow), width - 1);
    for (int64_t pair = 0; pair < rope_.width / 2; ++pair) {
      const double slowed =
          std::clamp((static_cast<double>(pair) - first) / (last == first ? 0.001 : last - first), 0.0, 1.0);
      rope_.divisors.push_back(1 / ((slowed / factor) + 1 - slowed));
    }

    g_.write_string("rope.scaling.type", "yarn");
    g_.write_real("rope.scaling.factor", factor);
    g_.write_size("rope.scaling.original_context_length", static_cast<int64_t>(original));
    if (fast != 32 || slow != 1 || !truncates || rope_.magnitude != usual) g_.forbid_writing();
  }

  List<double> read_factors(const Text& name) {
    List<double> factors;
    for (const Text& element : s_.elements(key(name))) factors.push_back(positive(element));
    require(std::ssize(factors) == rope_.width / 2, key(name), " must have ", rope_.width / 2,
            " numbers, but has ", factors.size());
    return factors;
  }

  /// transformers changes to the long factors once a text outgrows the original context, which makes every
  /// key in a cache stale. So a program has one table for all lengths, and the long one must be asked for.
  void read_longrope() {
    const double original = read_original_context();
    const bool is_long = s_.flag("long_rope", false);
    require(is_long || static_cast<double>(context_) <= original, "LongRoPE changes its factors after ",
            static_cast<int64_t>(original),
            " tokens (original_max_position_embeddings), so the context cannot be ", context_,
            "; give a smaller --context, or --set long_rope=true for the long factors at every length");
    if (has_stored_longrope()) {
      rope_.stored_divisors = is_long ? "rope_factors_long" : "rope_factors_short";
      rope_.magnitude = s_.real(g_.key("rope.scaling.attn_factor"), 1);
      source_.require_positive(g_.key("rope.scaling.attn_factor"), rope_.magnitude);
      s_.tensors().skip({"rope_factors_*"});
      return;
    }
    const List<double> short_factors = read_factors("short_factor");
    const List<double> long_factors = read_factors("long_factor");
    rope_.divisors = is_long ? long_factors : short_factors;
    const double factor = source_.positive(text(table_, "factor"), static_cast<double>(longest_) / original);
    rope_.magnitude =
        source_.positive(text(table_, "attention_factor"),
                         factor <= 1 ? 1 : std::sqrt(1 + (std::log(factor) / std::log(original))));

    g_.write_string("rope.scaling.type", "longrope");
    g_.write_size("rope.scaling.original_context_length", static_cast<int64_t>(original));
    g_.write_real("rope.scaling.attn_factor", rope_.magnitude);
    g_.supply("rope_factors_short.weight", short_factors);
    g_.supply("rope_factors_long.weight", long_factors);
  }

  lm::Source& source_;
  Settings& s_;
  Gguf& g_;
  const lm::RopeDefaults& defaults_;
  int64_t longest_;
  int64_t context_;
  Text table_;             ///< the table that names the type, with a dot after it
  double gguf_factor_ = 1; ///< is 1 unless a GGUF file scales by a factor
  lm::Rope rope_;
};

} // namespace fh::detail

namespace fh::lm {

constexpr nn::Rotation rotation(Model& m, const Rope& rope, const Operand& positions) {
  const Attribution here(positions);
  const nn::Rotation plain = nn::rotation(positions, detail::frequencies_of(m, rope));
  if (rope.magnitude == 1) return plain;
  return {plain.cos * rope.magnitude, plain.sin * rope.magnitude};
}

/// Works like nn::rope, but leaves the elements of a head that lie past the rotation's width as they are.
constexpr Tensor rotate(const Operand& x, const nn::Rotation& by) {
  const Attribution here(x);
  const Dim width = by.cos.extent(-1) * 2;
  if (width == x.extent(-1)) return nn::rope(x, by);
  const Tensors parts = split(x, -1, {width, x.extent(-1) - width});
  return concat({nn::rope(parts[0], by), parts[1]}, -1);
}

} // namespace fh::lm
