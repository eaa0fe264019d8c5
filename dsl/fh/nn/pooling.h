// From the states of a text's tokens to one vector for the text.
#pragma once

#include "fh/formats/pooling_names.h"
#include "fh/nn/nn.h"

namespace fh::nn {

/// Gives `entry` the output `embedding`, from `hidden` [T, width]. The pooling and the normalisation come
/// with the weights, as the tokenizer does, so they are inputs: `pooling` i32[] and `normalize` bool[].
constexpr void output_embedding(Model& model, const Entry& entry, const Tensor& hidden) {
  const Tensor pooling = entry.input("pooling", i32, {});
  const Tensor normalizes = entry.input("normalize", boolean, {});
  const Tensor places = convert(unsqueeze(model.range(0, hidden.extent(0)) + 1, 1), hidden.dtype());
  const Tensor count = max(places);
  const Tensor total = sum(hidden, 0);
  // These are in the order of `pooling_names`. Computing all costs less than one matmul.
  const Tensor pooled =
      gather(stack({total / count, at(hidden, 0, 0), max(hidden, 0), total / sqrt(count),
                    sum(hidden * places, 0) / sum(places), at(hidden, 0, hidden.extent(0) - 1)},
                   0),
             pooling);
  entry.output("embedding", where(normalizes, pooled / maximum(sqrt(sum(pooled * pooled)), 1e-12), pooled));
}

} // namespace fh::nn
