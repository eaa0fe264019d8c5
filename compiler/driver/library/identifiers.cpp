#include "compiler/driver/library/identifiers.h"

#include <llvm/ADT/StringExtras.h>

namespace fhc::library {

std::string words_of(llvm::StringRef name) {
  std::string words;
  for (const char letter : name) {
    if (llvm::isAlnum(letter))
      words += letter;
    else if (!words.empty() && words.back() != '_')
      words += '_';
  }
  if (words.ends_with('_')) words.pop_back();
  return words;
}

bool is_reserved(llvm::StringRef name) {
  constexpr llvm::StringLiteral words =
      "alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await co_return "
      "co_yield compl concept const const_cast consteval constexpr constinit continue contract_assert "
      "decltype "
      "default delete do double dynamic_cast else enum explicit export extern false float for friend goto if "
      "inline int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected "
      "public register reinterpret_cast requires restrict return short signed sizeof static static_assert "
      "static_cast struct switch template this thread_local throw true try typedef typeid typename typeof "
      "typeof_unqual union unsigned using virtual void volatile while xor xor_eq "
      "assert complex errno imaginary linux noreturn offsetof std stderr stdin stdout unix unreachable";
  return name.ends_with("_t") || llvm::is_contained(llvm::split(words, ' '), name);
}

std::string Scope::claim(llvm::StringRef name, llvm::StringRef noun) {
  std::string stem = llvm::StringRef(words_of(name)).lower();
  if (stem.empty() || llvm::isDigit(stem.front())) stem = words_of(noun.str() + "_" + stem);
  std::string identifier = is_reserved(stem) ? stem + "_" : stem;
  for (int number = 2; !taken_.insert(identifier).second; ++number)
    identifier = stem + "_" + std::to_string(number);
  return identifier;
}

} // namespace fhc::library
