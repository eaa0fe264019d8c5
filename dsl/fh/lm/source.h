// Where a language model's settings come from: a config.json of transformers, the `text_config` within that
// of a model which also sees images, or a GGUF file.
#pragma once

#include "fh/model/gguf.h"

#include <cmath>

namespace fh::lm {

/// This limits a model's layers, its heads, and the width of a head. Lists of such lengths are made before
/// any op, so the limits on ops and shapes would refuse a damaged setting too late.
inline constexpr int64_t max_small_size = 8192;

/// Gives the names by which checkpoints know a family of models.
struct Family {
  Text model_type;   ///< in config.json
  Text architecture; ///< in GGUF files
  /// GGUF files of some architectures order the rows of queries and keys for a rotation of adjacent elements.
  bool pairs_rows = false;
  /// This is the model_type of checkpoints that hold the family's model beside a vision tower.
  Text wrapper = {};
  bool has_experts = false; ///< Otherwise a GGUF file that has experts is refused.
};

class Source {
public:
  /// Refuses a checkpoint of any other family. Settings that name no family are of the first.
  Source(Settings& settings, const List<Family>& families)
      : settings_(settings), family_(find_family(settings, families)),
        gguf_(Gguf::of_architecture(settings, family_.architecture)) {
    if (!family_.has_experts) gguf_.fix("expert_count", 0);
    if (family_.wrapper.empty()) return;
    unwrap_tensors();
    if (is_gguf() || settings.string("model_type", "") != family_.wrapper) return;
    prefix_ = "text_config.";
    require_string("model_type", family_.model_type);
  }

  Settings& settings() { return settings_; }
  Gguf& gguf() { return gguf_; }
  const Family& family() const { return family_; }
  bool is_gguf() const { return gguf_.is_source(); }
  bool is_wrapped() const { return !prefix_.empty(); }

  /// Gives a key of the text model's configuration as this source spells it.
  Text key(const Text& own_key) const { return text(prefix_, own_key); }
  bool has(const Text& own_key) { return settings_.has(key(own_key)); }
  bool flag(const Text& own_key, bool otherwise) { return settings_.flag(key(own_key), otherwise); }

  /// Without `otherwise`, or with 0, the setting is required.
  int64_t size(const Text& own_key, const Text& gguf_key, int64_t otherwise = 0) {
    return gguf_.size(key(own_key), gguf_key, otherwise);
  }

  /// Works like `size`, and refuses a value over `max_small_size`.
  int64_t small_size(const Text& own_key, const Text& gguf_key, int64_t otherwise = 0) {
    const int64_t value = size(own_key, gguf_key, otherwise);
    require(value <= max_small_size, gguf_.given_key(key(own_key), gguf_key), " is ", value,
            ", over the limit of ", max_small_size);
    return value;
  }

  /// Gives a key of GGUF's for one layer, where the file has an array with an element for each.
  Text of_layer(const Text& gguf_key, int64_t layer) {
    const Text element = text(gguf_key, '.', layer);
    return is_gguf() && settings_.has(gguf_.key(element)) ? element : gguf_key;
  }

  /// Reads a size that may be 0, as it is if a GGUF file lacks it.
  int64_t count(const Text& own_key, const Text& gguf_key, int64_t otherwise = 0) {
    const Text given = gguf_.given_key(key(own_key), gguf_key);
    const int64_t value = settings_.integer(given, is_gguf() ? 0 : otherwise);
    require(value >= 0, given, " cannot be ", value);
    return value;
  }

  double positive(const Text& own_key, const Text& gguf_key, double otherwise) {
    const double value = gguf_.real(key(own_key), gguf_key, otherwise);
    require_positive(gguf_.given_key(key(own_key), gguf_key), value);
    return value;
  }

  /// Reads a number that GGUF has no key for.
  double positive(const Text& own_key, double otherwise) {
    const double value = settings_.real(key(own_key), otherwise);
    require_positive(key(own_key), value);
    return value;
  }

  /// Refuses any other value of a setting.
  void require_string(const Text& own_key, const Text& value) {
    const Text given = settings_.string(key(own_key), value);
    require(given == value, key(own_key), " is '", given, "', but only '", value, "' is supported");
  }

  void refuse(const Text& own_key) {
    require(!has(own_key) && !settings_.has_table(key(own_key)), key(own_key), " is not supported");
  }

  void require_positive(const Text& full_key, double value) {
    if (value > 0 && std::isfinite(value)) return;
    require(false, "the setting '", full_key, "' must be above 0, and finite, but is ",
            settings_.string(full_key, "missing"));
  }

private:
  static Family find_family(Settings& s, const List<Family>& families) {
    require(!families.empty(), "lm::Source needs at least one family");
    const bool is_gguf = s.has("general.architecture");
    const Text name = s.string("model_type", s.string("general.architecture", families[0].model_type));
    Text known;
    for (const Family& family : families) {
      const Text& other_name = is_gguf ? family.architecture : family.wrapper;
      if (name == family.model_type || (name == other_name && !name.empty())) return family;
      if (!known.empty()) known << (&family == &families.back() ? " or " : ", ");
      known << '\'' << (is_gguf ? family.architecture : family.model_type) << '\'';
    }
    the_model_is_ill_formed(
        text("the ", is_gguf ? "architecture" : "model_type", " '", name, "' is not ", known));
  }

  /// A text model that was taken out of its wrapper may keep the wrapper's names, so these rules always hold.
  void unwrap_tensors() {
    TensorRules& tensors = settings_.tensors();
    tensors.rename("language_model.model.*", "model.*");
    tensors.rename("model.language_model.*", "model.*");
    tensors.rename("language_model.lm_head.*", "lm_head.*");
    for (const char* tower : {"vision_tower.*", "multi_modal_projector.*", "visual.*", "audio_tower.*",
                              "embed_vision.*", "embed_audio.*"})
      tensors.skip({tower, text("model.", tower)});
  }

  Settings& settings_;
  Family family_;
  Gguf gguf_;
  Text prefix_;
};

} // namespace fh::lm
