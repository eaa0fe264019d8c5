// PCRE2's own match limit starts anew at each place in the text, and does not count the bytes that a repeat
// scans. So `(?=a*b)`, which scans a whole run of "a" from each place in it, takes quadratic time within that
// limit. To bound the time for a whole text, a pattern is compiled with automatic callouts: PCRE2 then calls
// `count_steps` before each item of the pattern.
#include "runtime/text/regex.h"

#include "runtime/text/error.h"
#include "runtime/text/gguf_splitting.h"
#include "runtime/text/tokenizer_description.h"
#include "runtime/text/unicode.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <new>
#include <utility>

namespace fh::language {
namespace {

constexpr std::uint32_t max_heap_kibibytes = 64 << 10;

template <typename T>
auto owned(T* pointer, void (*release)(T*)) {
  if (pointer == nullptr) throw std::bad_alloc();
  return std::unique_ptr<T, void (*)(T*)>(pointer, release);
}

PCRE2_SPTR units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

std::string describe(int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  const int length = pcre2_get_error_message(error, message.data(), message.size());
  return {message.begin(), message.begin() + std::max(length, 0)};
}

// PCRE2's \s takes U+180E for a space, which Unicode and Oniguruma no longer do.
std::string with_unicode_spaces(std::string_view pattern) {
  std::string result;
  while (!pattern.empty()) {
    const std::string_view atom = pattern.substr(0, pattern[0] == '\\' ? 2 : 1);
    if (atom == R"(\s)")
      result += R"(\p{White_Space})";
    else if (atom == R"(\S)")
      result += R"(\P{White_Space})";
    else
      result += atom;
    pattern.remove_prefix(atom.size());
  }
  return result;
}

// This limit on one match is enough for a pattern that passes over the text a few times, and stops one that
// backtracks without end.
std::uint32_t match_limit(std::size_t text_size) {
  return static_cast<std::uint32_t>(
      std::min<std::uint64_t>(1'000'000 + 16 * std::uint64_t{text_size}, UINT32_MAX));
}

/// The patterns that fhc itself supplies take linear time, so they run without the cost of counting.
bool is_built_in(std::string_view pattern) {
  const auto lists = [&](const auto& patterns) { return std::ranges::count(patterns, pattern) != 0; };
  return pattern == pretokenize::bert_pattern || pattern == pretokenize::unspaced_pattern ||
         std::ranges::any_of(gguf_splittings(), lists, &GgufSplitting::patterns);
}

struct StepCounter {
  SplitBudget* budget;
  std::int64_t position = 0; ///< The matcher was at this byte at the last callout.
};

int count_steps(pcre2_callout_block* block, void* data) {
  auto& counter = *static_cast<StepCounter*>(data);
  const auto position = static_cast<std::int64_t>(block->current_position);
  counter.budget->steps_left -= 1 + std::abs(position - std::exchange(counter.position, position));
  return counter.budget->steps_left < 0 ? PCRE2_ERROR_CALLOUT : 0;
}

std::string describe_failed_match(int error, std::size_t text_size) {
  if (error == PCRE2_ERROR_MATCHLIMIT)
    return "one match backtracks over the limit of " + std::to_string(match_limit(text_size)) + " steps";
  if (error == PCRE2_ERROR_JIT_STACKLIMIT) return "one match needs over the limit of 32 KiB of stack";
  if (error == PCRE2_ERROR_HEAPLIMIT)
    return "one match needs over the limit of " + std::to_string(max_heap_kibibytes >> 10) + " MiB of memory";
  if (error != PCRE2_ERROR_CALLOUT) return describe(error);
  return "it backtracks or looks ahead too much; the limit is " +
         std::to_string(SplitBudget::steps_per_text) + " steps, and " +
         std::to_string(SplitBudget::steps_per_byte) + " more for each byte";
}

} // namespace

Regex::Regex(std::string pattern, bool drops_gaps) : pattern_(std::move(pattern)), drops_gaps_(drops_gaps) {
  const std::string translated = with_unicode_spaces(pattern_);
  int error = 0;
  PCRE2_SIZE offset = 0;
  const std::uint32_t options = PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C |
                                (is_built_in(pattern_) ? 0 : PCRE2_AUTO_CALLOUT);
  pcre2_code* code = pcre2_compile(units(translated), translated.size(), options, &error, &offset, nullptr);
  if (code == nullptr) throw Error("the split pattern '" + pattern_ + "' is not valid: " + describe(error));
  code_ = owned(code, pcre2_code_free);
  // Where executable memory is forbidden this fails, and PCRE2 interprets the pattern instead.
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
}

void Regex::split(std::string_view text, SplitBudget& budget, const WordSink& sink) const {
  const auto match = owned(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const auto context = owned(pcre2_match_context_create(nullptr), pcre2_match_context_free);
  pcre2_set_match_limit(context.get(), match_limit(text.size()));
  pcre2_set_heap_limit(context.get(), max_heap_kibibytes);
  budget.steps_left += SplitBudget::steps_per_byte * std::ssize(text);
  StepCounter counter{&budget};
  pcre2_set_callout(context.get(), count_steps, &counter);

  std::size_t done = 0;
  const auto cut_at = [&](std::size_t offset, bool is_kept) {
    if (offset <= done) return;
    if (is_kept) sink(text.substr(done, offset - done));
    done = offset;
  };
  for (std::size_t from = 0; from < text.size();) {
    // Checking the UTF-8 again for every match would take quadratic time.
    const int status = pcre2_match(code_.get(), units(text), text.size(), from, PCRE2_NO_UTF_CHECK,
                                   match.get(), context.get());
    if (status == PCRE2_ERROR_NOMATCH) break;
    if (status < 0)
      throw Error("the split pattern '" + pattern_ +
                  "' gave up on this text: " + describe_failed_match(status, text.size()));
    const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(match.get());
    cut_at(bounds[0], !drops_gaps_);
    cut_at(bounds[1], true);
    from = bounds[1];
    if (bounds[0] == from && from < text.size()) from += first_character(text.substr(from)).length;
  }
  cut_at(text.size(), !drops_gaps_);
}

} // namespace fh::language
