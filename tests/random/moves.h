// The kinds of move. Each takes a value of the pool, and throws ModelError if that does not suit it.
// They keep floats near 1, so that an error anywhere shows in the results.
#pragma once

#include "tests/random/draft.h"

namespace fh::test {

struct KindOfMove {
  int weight; ///< how often it is drawn
  Tensor (*make)(Draft& draft, Tensor x);
  enum Part : uint8_t {
    any,
    product,
    gradient
  } part = any; ///< for recipes that start or end with such a move
};
using KindsOfMove = std::vector<KindOfMove>;

KindsOfMove element_moves();
KindsOfMove view_moves();
KindsOfMove sum_moves();
KindsOfMove signal_moves();
KindsOfMove layer_moves();
KindsOfMove flow_moves();

const KindsOfMove& kinds_of_move();

} // namespace fh::test
