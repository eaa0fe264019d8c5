#include "runtime/text/normalizer.h"

#include "runtime/text/overloaded.h"
#include "runtime/text/unicode.h"

namespace fh::language {
namespace {

/// These are the blocks of CJK ideographs as the `tokenizers` library has them.
bool is_ideograph(char32_t code) {
  constexpr std::array<std::pair<char32_t, char32_t>, 7> blocks{{{0x3400, 0x4DBF},
                                                                 {0x4E00, 0x9FFF},
                                                                 {0xF900, 0xFAFF},
                                                                 {0x20000, 0x2A6DF},
                                                                 {0x2A700, 0x2B81F},
                                                                 {0x2B920, 0x2CEAF},
                                                                 {0x2F800, 0x2FA1F}}};
  return std::ranges::any_of(blocks, [=](auto block) { return block.first <= code && code <= block.second; });
}

bool is_noise(char32_t code) {
  return code == 0xFFFD || (is_control_or_private(code) && code != '\t' && code != '\n' && code != '\r');
}

std::string normalized_for_bert(std::string_view text, const normalize::Bert& step) {
  std::string result;
  while (!text.empty()) {
    const Character character = first_character(text);
    text.remove_prefix(character.length);
    if (step.cleans && is_noise(character.code)) continue;
    const std::string_view margin = step.isolates_ideographs && is_ideograph(character.code) ? " " : "";
    result += margin;
    append_utf8(result, step.cleans && is_space(character.code) ? ' ' : character.code);
    result += margin;
  }
  if (step.strips_accents.value_or(step.lowercases)) result = without_accents(result);
  return step.lowercases ? to_lowercase(result) : result;
}

std::string with_spaces_joined(std::string text) {
  text.erase(std::ranges::unique(text, [](char a, char b) { return a == ' ' && b == ' '; }).begin(),
             text.end());
  return text;
}

} // namespace

std::string normalized(std::string_view text, std::span<const normalize::Step> steps) {
  std::string result(text);
  const Overloaded apply{
      [&](const normalize::Nfc&) { return to_nfc(result); },
      [&](const normalize::Prepend& step) { return result.empty() ? result : step.text + result; },
      [&](const normalize::Replace& step) { return replace_all(result, step.from, step.to); },
      [&](const normalize::Lowercase&) { return to_lowercase(result); },
      [&](const normalize::JoinSpaces&) { return with_spaces_joined(result); },
      [&](const normalize::Strip& step) {
        const std::string_view rest = step.left ? trim_start(result, is_space) : std::string_view(result);
        return std::string(step.right ? trim_end(rest, is_space) : rest);
      },
      [&](const normalize::Bert& step) { return normalized_for_bert(result, step); },
      [&](const CharacterMap& map) { return map.apply(result); },
  };
  for (const normalize::Step& step : steps) result = std::visit(apply, step);
  return result;
}

std::size_t growth_by(const normalize::Step& step) {
  const Overloaded growth{
      [](const normalize::Nfc&) -> std::size_t { return 3; },
      [](const normalize::Prepend& each) { return 1 + each.text.size(); },
      [](const normalize::Replace& each) {
        return each.from.empty() || each.to.empty() ? 1 : 1 + ((each.to.size() - 1) / each.from.size());
      },
      [](const normalize::Lowercase&) -> std::size_t { return 2; },
      [](const normalize::JoinSpaces&) -> std::size_t { return 1; },
      [](const normalize::Strip&) -> std::size_t { return 1; },
      [](const normalize::Bert&) -> std::size_t { return 3; },
      [](const CharacterMap& map) { return map.longest_replacement(); },
  };
  return std::visit(growth, step);
}

} // namespace fh::language
