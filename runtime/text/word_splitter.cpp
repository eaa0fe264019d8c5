#include "runtime/text/word_splitter.h"

#include "runtime/text/byte_spelling.h"
#include "runtime/text/normalizer.h"
#include "runtime/text/overloaded.h"
#include "runtime/text/unicode.h"

#include <algorithm>
#include <utility>

namespace fh::language {
namespace {

using pretokenize::Metaspace;

void mark_spaces(const Metaspace& step, std::string_view word, bool opens_text, const WordSink& sink) {
  std::string marked = replace_all(word, " ", step.marker);
  const bool prefixed =
      step.prefix == Metaspace::Prefix::always || (step.prefix == Metaspace::Prefix::first && opens_text);
  if (prefixed && !marked.starts_with(step.marker)) marked.insert(0, step.marker);

  for (std::string_view rest = marked; !rest.empty();) {
    const std::size_t length = std::min(step.split ? rest.find(step.marker, 1) : rest.size(), rest.size());
    sink(rest.substr(0, length));
    rest.remove_prefix(length);
  }
}

} // namespace

void require_modest_growth(std::span<const normalize::Step> normalizers,
                           std::span<const pretokenize::Step> pretokenizers) {
  constexpr std::size_t max_growth = 256;
  // The most bytes that a step makes of one.
  const Overloaded growth_of{
      [](const pretokenize::Split&) -> std::size_t { return 1; },
      [](const pretokenize::PrefixSpace&) -> std::size_t { return 2; },
      [](const pretokenize::ByteLevel&) -> std::size_t { return 2; },
      [](const Metaspace& step) { return 1 + step.marker.size(); },
  };
  std::size_t growth = 1;
  const auto include = [&](std::size_t factor) {
    growth *= factor;
    if (growth > max_growth)
      throw Error("the normalizers and pre-tokenizers could make a text more than " +
                  std::to_string(max_growth) + " times as long");
  };
  for (const normalize::Step& step : normalizers) include(growth_by(step));
  for (const pretokenize::Step& step : pretokenizers) include(std::visit(growth_of, step));
}

WordSplitter::WordSplitter(std::span<const pretokenize::Step> steps) {
  const Overloaded prepare{
      [](const pretokenize::Split& step) -> Step { return Regex(step.pattern, step.drops_gaps); },
      [](const auto& step) -> Step { return step; },
  };
  for (const pretokenize::Step& step : steps) steps_.push_back(std::visit(prepare, step));
}

void WordSplitter::split(std::string_view text, bool opens_text, SplitBudget& budget,
                         const WordSink& sink) const {
  if (!text.empty()) split_from(0, text, opens_text, budget, sink);
}

void WordSplitter::split_from(std::size_t step, std::string_view word, bool opens_text, SplitBudget& budget,
                              const WordSink& sink) const {
  if (step == steps_.size()) {
    sink(word);
    return;
  }
  const auto next = [&](std::string_view part) {
    split_from(step + 1, part, std::exchange(opens_text, false), budget, sink);
  };
  const Overloaded apply{
      [&](const Regex& regex) { regex.split(word, budget, next); },
      [&](const pretokenize::PrefixSpace&) {
        next(std::string(word.starts_with(' ') ? "" : " ").append(word));
      },
      [&](const pretokenize::ByteLevel&) { next(to_byte_alphabet(word)); },
      [&](const Metaspace& metaspace) { mark_spaces(metaspace, word, opens_text, next); },
  };
  std::visit(apply, steps_[step]);
}

} // namespace fh::language
