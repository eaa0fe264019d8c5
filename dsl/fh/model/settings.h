// What fhc tells a model: a flat table of settings, from the checkpoint's config.json, then --config,
// then --set; and the element type of each tensor in the checkpoint.
#pragma once

#include "fh/core/table.h"
#include "fh/core/type.h"
#include "fh/formats/formats.h"
#include "fh/formats/gguf_spelling.h"
#include "fh/formats/tensor_rules.h"

#include <cerrno>
#include <cstdio>
#include <cstdlib>

namespace fh {

/// Nested keys are joined with dots: "rope_scaling.factor", "layer_types.0". Without a default, a
/// setting is required.
class Settings {
public:
  constexpr void set(const Text& key, const Text& value) { values_.set(key, value); }
  constexpr void set_stored_type(const Text& tensor, const Text& dtype) { stored_types_.set(tensor, dtype); }
  constexpr void keep_plain(const Text& tensor) { plain_.set(tensor, true); }

  constexpr bool has(const Text& key) {
    use_of(key).is_tested = true;
    return values_.find(key) != nullptr;
  }

  /// Lists the settings that lie under `key`, as "key.a" does.
  constexpr List<Text> keys_under(const Text& key) const {
    const Text prefix = text(key, '.');
    List<Text> keys;
    for (const auto& row : values_.rows())
      if (row.key.view().starts_with(prefix.view())) keys.push_back(row.key);
    return keys;
  }
  constexpr bool has_table(const Text& key) const { return !keys_under(key).empty(); }

  /// Says that these settings leave the meaning of the weights as it is, as the size of a chunk does. Weights
  /// that were made with other values are then accepted.
  constexpr void declare_neutral(const List<Text>& keys) {
    for (const Text& key : keys) neutral_.set(key, true);
  }

  constexpr Text string(const Text& key) {
    use_of(key);
    require(values_.find(key) != nullptr, "the setting '", key,
            "' is missing; give it with --weights, --config or --set");
    return *values_.find(key);
  }
  constexpr Text string(const Text& key, const Text& otherwise) {
    if (is_given(key, otherwise, false)) return string(key);
    return otherwise;
  }

  int64_t integer(const Text& key) {
    return parse<int64_t>(key, "a whole number",
                          [](const char* at, char** end) { return std::strtoll(at, end, 10); });
  }
  constexpr int64_t integer(const Text& key, int64_t otherwise) {
    return is_given(key, text(otherwise), true) ? integer(key) : otherwise;
  }

  /// Reads an integer that is at least 1.
  int64_t size(const Text& key) {
    require(integer(key) > 0, "the setting '", key, "' must be at least 1, but is ", integer(key));
    return integer(key);
  }
  constexpr int64_t size(const Text& key, int64_t otherwise) {
    return is_given(key, text(otherwise), true) ? size(key) : otherwise;
  }

  double real(const Text& key) {
    const auto number =
        parse<double>(key, "a number", [](const char* at, char** end) { return std::strtod(at, end); });
    require_that(__builtin_isnan(number) == 0, key, "a number");
    return number;
  }
  constexpr double real(const Text& key, double otherwise) {
    return is_given(key, std::is_constant_evaluated() ? Text() : digits(otherwise), true) ? real(key)
                                                                                          : otherwise;
  }

  constexpr bool flag(const Text& key, bool otherwise) {
    const Text value = string(key, otherwise ? "true" : "false");
    require_that(value == "true" || value == "false", key, "true or false");
    return value == "true";
  }

  /// Returns the keys of an array's elements: "key.0", "key.1", ... A lone value counts as an array of one.
  constexpr List<Text> elements(const Text& key) {
    if (has(key)) {
      // Only keys that were asked for are compared with those of trained weights. Asking for a second element
      // makes weights that were trained with a longer array differ.
      has(text(key, ".1"));
      return {key};
    }
    List<Text> keys;
    while (has(text(key, '.', keys.size()))) keys.push_back(text(key, '.', keys.size()));
    return keys;
  }

  /// Takes fhc's names and PyTorch's: "bf16" or "bfloat16". Such a setting changes only the rounding.
  constexpr DType float_type(const Text& key, DType otherwise) {
    constexpr std::array<std::string_view, 4> pytorch_names = {"float64", "float32", "bfloat16", "float16"};
    declare_neutral({key});
    const Text value = string(key, name(otherwise));
    size_t index = 0;
    while (index < pytorch_names.size() && value != pytorch_names[index] && value != dtype_names[index])
      ++index;
    require_that(index < pytorch_names.size(), key, "f32, f16, bf16 or f64");
    return static_cast<DType>(index);
  }

  /// Returns the type of a tensor in the checkpoint, or null if it has none of that name.
  constexpr const Text* stored_type(const Text& tensor) const {
    return stored_types_.find(stored_name(tensor));
  }

  /// Whether the checkpoint's tensor has values that no quantized format can hold.
  constexpr bool stays_plain(const Text& tensor) const { return plain_.find(stored_name(tensor)) != nullptr; }

  /// Whether the checkpoint has quantized tensors, or the setting "quantize" asks for some.
  constexpr bool is_quantized() {
    const auto is_format = [](const auto& row) { return formats::named(row.value.view()) != nullptr; };
    return has("quantize") || std::ranges::any_of(stored_types_.rows(), is_format);
  }

  /// Records how the model read a setting.
  struct Use {
    Text fallback;
    bool has_fallback = false;
    bool is_tested = false; ///< `has` asked for it, so its absence may differ from its default
    bool is_number = false;
  };

  /// Returns the keys that the model asked for. From these fhc detects a misspelt setting, and weights that
  /// were trained under other settings.
  constexpr const auto& asked() const { return asked_.rows(); }
  constexpr bool is_neutral(const Text& key) const { return neutral_.find(key) != nullptr; }

  constexpr TensorRules& tensors() { return tensor_rules_; }
  constexpr detail::GgufSpelling& gguf() { return gguf_; }

private:
  constexpr Use& use_of(const Text& key) { return asked_[key]; }

  constexpr bool is_given(const Text& key, const Text& fallback, bool is_number) {
    Use& use = use_of(key);
    if (!use.has_fallback) use.fallback = fallback;
    use.has_fallback = true;
    use.is_number = use.is_number || is_number;
    return values_.find(key) != nullptr;
  }

  static Text digits(double number) {
    std::array<char, 32> room{};
    std::snprintf(room.data(), room.size(), "%.17g", number);
    return room.data();
  }

  constexpr Text stored_name(const Text& tensor) const {
    if (stored_types_.find(tensor) != nullptr) return tensor;
    Text in_hct; // An HCT file has `_` for each `.`
    for (const char character : tensor.view()) in_hct << (character == '.' ? '_' : character);
    if (gguf_.scopes.empty() || stored_types_.find(in_hct) != nullptr) return in_hct;
    return gguf_.place_of(tensor).gguf_scope;
  }

  constexpr void require_that(bool valid, const Text& key, std::string_view expected) {
    if (!valid) require(false, "the setting '", key, "' must be ", expected, ", but is '", string(key), "'");
  }

  template <typename Number, typename Parser>
  Number parse(const Text& key, std::string_view expected, Parser parser) {
    const std::string value(string(key).view());
    use_of(key).is_number = true;
    char* end = nullptr;
    errno = 0;
    const Number number = parser(value.c_str(), &end);
    require_that(!value.empty() && *end == '\0' && errno == 0, key, expected);
    return number;
  }

  detail::Table<Text> values_;
  detail::Table<Text> stored_types_;
  detail::Table<bool> plain_;
  detail::Table<Use> asked_;
  detail::Table<bool> neutral_;
  TensorRules tensor_rules_;
  detail::GgufSpelling gguf_;
};

} // namespace fh
