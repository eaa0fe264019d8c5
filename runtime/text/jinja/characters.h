// Python's view of a character: its class and its other cases.
#pragma once

#include <cstdint>
#include <string>

namespace fh::language::jinja {

enum class Case : std::uint8_t { lower, upper, title };

bool is_letter(char32_t code);
bool is_decimal(char32_t code);
bool is_lower(char32_t code);
bool is_upper(char32_t code);
bool has_case(char32_t code);

/// Whether `repr` shows the character itself, and not an escape.
bool is_printable(char32_t code);

/// The result may be several characters: the upper case of "ß" is "SS".
std::string in_case(char32_t code, Case wanted);

} // namespace fh::language::jinja
