// From a model's names, which may be any text, to those of C and C++.
#pragma once

#include <llvm/ADT/StringSet.h>

#include <string>

namespace fhc::library {

/// The runtime is written with this prefix, which the library's own replaces in symbols and headers.
inline constexpr llvm::StringLiteral runtime_prefix = "fhlib";

/// The letters and digits of `name`, with one underscore for each run of other bytes between them.
std::string words_of(llvm::StringRef name);

/// Whether a keyword, a standard type or a common macro has this name.
bool is_reserved(llvm::StringRef name);

/// Hands out identifiers in lower case that differ from one another.
class Scope {
public:
  void reserve(llvm::StringRef identifier) { taken_.insert(identifier); }
  /// `noun` goes before a name that does not begin with a letter.
  std::string claim(llvm::StringRef name, llvm::StringRef noun);

private:
  llvm::StringSet<> taken_;
};

} // namespace fhc::library
