// The one list of op cases, which every back end and the evaluator's own check run.
// A name is "what: variant". Cases that tests/peers/op_digests.py knows are also held to PyTorch's results,
// so after changing their inputs, run that script again.
#pragma once

#include "tests/support/harness/op_case.h"

namespace fh::test {

using Cases = std::vector<Case>;

Cases elementwise_cases();
Cases view_cases();
Cases indexing_cases();
Cases reduction_cases();
Cases contraction_cases();
Cases attention_cases();
Cases layer_cases();
Cases state_cases();
Cases scan_cases();
Cases gradient_cases();
Cases found_cases();
Cases quantized_cases();
Cases tile_cases();
Cases row_cases();
Cases sample_cases();
Cases large_cases();
Cases composite_cases();
Cases expert_cases();
Cases signal_cases();

inline Cases all_cases() {
  Cases all;
  for (const auto group :
       {elementwise_cases, view_cases, indexing_cases, reduction_cases, contraction_cases, attention_cases,
        layer_cases, state_cases, scan_cases, gradient_cases, found_cases, quantized_cases, tile_cases,
        sample_cases, row_cases, large_cases, composite_cases, expert_cases, signal_cases})
    std::ranges::move(group(), std::back_inserter(all));
  return all;
}

template <typename... Pieces>
std::string named(const Pieces&... pieces) {
  return std::string(text(pieces...).view());
}

inline const Options exactly{.match = Match::exact};
inline const Options each_near{.match = Match::each};

} // namespace fh::test
