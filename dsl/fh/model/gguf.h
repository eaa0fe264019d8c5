// A model says how GGUF files spell its settings and its parameters. That serves to read them and to write
// them.
#pragma once

#include "fh/model/settings.h"

namespace fh {

/// Reads each setting by its own key or else by GGUF's, and notes its value for a GGUF file that is written.
/// GGUF's keys are given without the architecture: "block_count" stands for "llama.block_count".
class Gguf {
public:
  /// The architecture is the setting `key`, or else a GGUF file's, or else `otherwise`.
  Gguf(Settings& settings, const Text& key, const Text& otherwise)
      : Gguf(settings, settings.string(key, settings.string(architecture_key, otherwise))) {}

  /// This serves a model whose own name differs from GGUF's.
  static Gguf of_architecture(Settings& settings, const Text& architecture) {
    return {settings, architecture};
  }

  const Text& architecture() const { return architecture_; }
  /// Whether the settings come from a GGUF file.
  bool is_source() const { return is_source_; }
  /// Tells whether the source is a GGUF file that holds this parameter. GGUF has no keys for biases or an
  /// untied head, so a model has to look for their tensors.
  bool holds(const Text& parameter) const {
    return is_source_ && settings_.stored_type(parameter) != nullptr;
  }
  Text key(const Text& gguf_key) const { return text(architecture_, '.', gguf_key); }

  /// Tells under which of the two keys a setting is read.
  Text given_key(const Text& own_key, const Text& gguf_key) {
    return !is_source_ || settings_.has(own_key) ? own_key : key(gguf_key);
  }

  /// Without `otherwise`, or with 0, the setting is required.
  int64_t size(const Text& own_key, const Text& gguf_key, int64_t otherwise = 0) {
    const Text given = given_key(own_key, gguf_key);
    const int64_t value = otherwise != 0 ? settings_.size(given, otherwise) : settings_.size(given);
    note(gguf_key, Type::u32, static_cast<double>(value));
    return value;
  }

  double real(const Text& own_key, const Text& gguf_key, double otherwise) {
    const double value = settings_.real(given_key(own_key, gguf_key), otherwise);
    note(gguf_key, Type::f32, value);
    return value;
  }

  /// Declares a size that GGUF files state, and of which the model supports only this value.
  void fix(const Text& gguf_key, int64_t value) {
    const int64_t given = is_source_ ? settings_.integer(key(gguf_key), value) : value;
    require(given == value, key(gguf_key), " is ", given, ", but the model supports only ", value);
    if (value != 0) note(gguf_key, Type::u32, static_cast<double>(value));
  }

  /// These give a GGUF file that is written a key which is not read under that name.
  void write_size(const Text& gguf_key, int64_t value) {
    note(gguf_key, Type::u32, static_cast<double>(value));
  }
  void write_real(const Text& gguf_key, double value) { note(gguf_key, Type::f32, value); }
  void write_string(const Text& gguf_key, const Text& value) { note(gguf_key, Type::string, 0, value); }

  /// Says that names and keys alone cannot turn this checkpoint into a GGUF file that computes the same.
  /// Nor can they turn such a file back.
  void forbid_writing() {
    if (is_source_) return settings_.tensors().note_conversion({});
    settings_.gguf().metadata = {};
    is_writable_ = false;
  }

  /// Says that GGUF orders the rows or columns of the matrices under this scope in a way of its own. Their
  /// adapters then cannot pass to or from PEFT.
  void reorder(const Text& scope) {
    if (is_source_) settings_.tensors().note_conversion(scope);
  }

  /// Gives the model's scopes their GGUF names; the first that fits applies. Call it before the parameters
  /// are declared.
  void name(const List<GgufScope>& scopes) {
    for (const GgufScope& scope : scopes) settings_.gguf().scopes.push_back(scope);
  }

  /// A file may hold the rows of several scopes, in this order, as one weight and one bias under `fused`. The
  /// names are GGUF's, with '*' for the number of the layer. A file that is written has them apart.
  void fuse(const Text& fused, std::initializer_list<std::pair<Text, int64_t>> parts,
            Site site = Site::current()) {
    for (const char* tensor : {".weight", ".bias"})
      for (const auto& [scope, rows] : parts)
        settings_.tensors().split(text(fused, tensor), text(scope, tensor), rows, site);
  }

  /// Adds an f32 tensor that is not a parameter to every GGUF file that is written.
  void supply(const Text& tensor, const List<double>& values) {
    settings_.gguf().supplied.push_back({tensor, values});
  }

private:
  using Type = detail::GgufSpelling::Key::Type;
  static constexpr const char* architecture_key = "general.architecture";

  Gguf(Settings& settings, Text architecture)
      : settings_(settings), is_source_(settings.has(architecture_key)),
        architecture_(std::move(architecture)) {
    settings_.gguf().metadata.push_back({architecture_key, Type::string, architecture_});
  }

  void note(const Text& gguf_key, Type type, double value, const Text& string = {}) {
    if (!is_writable_) return;
    List<detail::GgufSpelling::Key>& metadata = settings_.gguf().metadata;
    for (const auto& other : metadata) {
      if (other.name != key(gguf_key)) continue;
      require(other.number == value && other.string == string, "the GGUF key '", other.name,
              "' is given twice");
      return;
    }
    metadata.push_back({key(gguf_key), type, string, value});
  }

  Settings& settings_;
  bool is_source_;
  bool is_writable_ = true;
  Text architecture_;
};

} // namespace fh
