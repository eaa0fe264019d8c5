// How GGUF files spell a model, as data. A model says it through fh/model/gguf.h.
#pragma once

#include "fh/core/text.h"

namespace fh {

/// The parameters under `scope` lie under `gguf_scope` in a GGUF file. In both, '#' stands for a number.
struct GgufScope {
  Text scope;
  Text gguf_scope;
  /// If not 0, GGUF interleaves the halves of each run of so many rows: a run of 8 is stored as its rows
  /// 0, 4, 1, 5, 2, 6, 3, 7. That is for a rotation that pairs adjacent elements.
  int64_t paired_rows = 0;
};

namespace detail {

struct GgufSpelling {
  struct Key {
    Text name;
    enum class Type : uint8_t { string, u32, f32 } type = Type::string;
    Text string;
    double number = 0;
  };
  struct Vector {
    Text name;
    List<double> values;
  };

  /// Returns a parameter's full name in a GGUF file as `gguf_scope`. A name that no scope covers is
  /// unchanged.
  constexpr GgufScope place_of(const Text& parameter) const {
    const std::string_view name = parameter.view();
    for (const GgufScope& candidate : scopes) {
      const std::string_view pattern = candidate.scope.view();
      const size_t at = std::min({pattern.find('#'), pattern.size(), name.size()});
      const std::string_view number = name.substr(at, name.find_first_not_of("0123456789", at) - at);
      const Text scope = numbered(candidate.scope, number);
      if (scope == parameter || name.starts_with(text(scope, '.').view()))
        return {parameter, text(numbered(candidate.gguf_scope, number), name.substr(scope.view().size())),
                candidate.paired_rows};
    }
    return {parameter, parameter};
  }

  List<Key> metadata; ///< empty if the model says nothing of GGUF
  List<GgufScope> scopes;
  List<Vector> supplied;

private:
  static constexpr Text numbered(const Text& pattern, std::string_view number) {
    const size_t at = pattern.view().find('#');
    if (at == std::string_view::npos) return pattern;
    return text(pattern.view().substr(0, at), number, pattern.view().substr(at + 1));
  }
};

} // namespace detail
} // namespace fh
