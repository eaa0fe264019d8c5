// Pieces for writing a model's tables by hand.
#pragma once

#include "runtime/core/model.h"

namespace fh::test {

constexpr fh_extent fixed(int64_t value) { return {"a constant", value, 0, nullptr}; }

template <int64_t Size>
inline constexpr fh_factor factor_of{Size, 0, 1};

template <int64_t... Sizes>
inline constexpr fh_term terms_of[sizeof...(Sizes)]{{1, 1, &factor_of<Sizes>}...};

/// The sum of some run-time sizes, given by their indices, and a constant.
template <int64_t... Sizes>
constexpr fh_extent sum_of(const char* text, int64_t constant = 0) {
  return {text, constant, sizeof...(Sizes), terms_of<Sizes...>};
}

/// One kernel, as generated code runs it.
void for_each_task(fh_worker* worker, int64_t count, auto body) {
  for (int64_t task = worker->claim(worker, count); task >= 0; task = worker->claim(worker, count))
    body(task);
  worker->barrier(worker);
}

} // namespace fh::test
