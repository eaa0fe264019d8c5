#pragma once

#include "runtime/text/regex.h"
#include "runtime/text/tokenizer_description.h"

#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace fh::language {

/// Throws if the steps, each of which may multiply a text's length, could together fill the memory.
void require_modest_growth(std::span<const normalize::Step> normalizers,
                           std::span<const pretokenize::Step> pretokenizers);

/// Runs the pre-tokenizers: each one cuts or respells the words that the one before it gives.
class WordSplitter {
public:
  explicit WordSplitter(std::span<const pretokenize::Step> steps);

  /// `opens_text` says that nothing, not even an added token, came before `text`. All the parts of one
  /// text share a budget.
  void split(std::string_view text, bool opens_text, SplitBudget& budget, const WordSink& sink) const;

private:
  using Step = std::variant<Regex, pretokenize::PrefixSpace, pretokenize::ByteLevel, pretokenize::Metaspace>;

  void split_from(std::size_t step, std::string_view word, bool opens_text, SplitBudget& budget,
                  const WordSink& sink) const;

  std::vector<Step> steps_;
};

} // namespace fh::language
