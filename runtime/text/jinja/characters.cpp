#include "runtime/text/jinja/characters.h"

#include "runtime/text/unicode.h"

#include <utf8proc.h>

#include <array>

namespace fh::language::jinja {
namespace {

utf8proc_category_t category_of(char32_t code) {
  return utf8proc_category(static_cast<utf8proc_int32_t>(code));
}

} // namespace

bool is_letter(char32_t code) {
  return category_of(code) >= UTF8PROC_CATEGORY_LU && category_of(code) <= UTF8PROC_CATEGORY_LO;
}
bool is_decimal(char32_t code) { return category_of(code) == UTF8PROC_CATEGORY_ND; }
bool is_lower(char32_t code) { return category_of(code) == UTF8PROC_CATEGORY_LL; }
bool is_upper(char32_t code) { return category_of(code) == UTF8PROC_CATEGORY_LU; }
bool has_case(char32_t code) {
  return is_lower(code) || is_upper(code) || category_of(code) == UTF8PROC_CATEGORY_LT;
}

// utf8proc numbers the separators and the control characters last, and the unassigned ones first.
bool is_printable(char32_t code) {
  return code == ' ' ||
         (category_of(code) != UTF8PROC_CATEGORY_CN && category_of(code) < UTF8PROC_CATEGORY_ZS);
}

// utf8proc maps a character to just one other. Those that become several are the ones that fold to several.
std::string in_case(char32_t code, Case wanted) {
  constexpr char32_t dotted_capital_i = 0x130;
  const auto character = static_cast<utf8proc_int32_t>(code);
  std::array<utf8proc_int32_t, 4> parts{character};
  const bool may_expand = wanted == Case::lower ? code == dotted_capital_i : !is_upper(code);
  auto count =
      may_expand ? utf8proc_decompose_char(character, parts.data(), parts.size(), UTF8PROC_CASEFOLD, nullptr)
                 : 1;
  if (count <= 1 || count > std::ssize(parts)) {
    parts[0] = character;
    count = 1;
  }
  std::string result;
  for (std::ptrdiff_t i = 0; i < count; ++i) {
    if (wanted == Case::upper)
      append_utf8(result, utf8proc_toupper(parts[i]));
    else
      append_utf8(result,
                  wanted == Case::title && i == 0 ? utf8proc_totitle(parts[i]) : utf8proc_tolower(parts[i]));
  }
  return result;
}

} // namespace fh::language::jinja
