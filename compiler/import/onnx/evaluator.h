// Partial evaluation of a graph as it is built. Exporters compute shapes with ordinary ops:
//
//     Reshape(x, Concat(Gather(Shape(x), [0]), [-1]))
//
// Each of those becomes DSL ops like any other, so it is defined once. Where an op needs a shape or an axis,
// the DSL's few primitives are evaluated, over sizes in place of integers. Here that gives [batch, -1].
#pragma once

#include <fh/core/graph.h>

#include <deque>
#include <vector>

namespace fh::onnx {

/// An element of a tensor of floats has a `real`, and any other a `whole`.
struct Number {
  Dim whole;
  double real = 0;
};
using Numbers = std::vector<Number>;

class Evaluator {
public:
  explicit Evaluator(const Graph& graph) : graph_(graph) {}

  /// Gives the elements in row-major order, or null if there are many or if they depend on data.
  const Numbers* find(const Tensor& tensor);

private:
  std::optional<Numbers> evaluate(size_t id) const;

  const Graph& graph_;
  std::deque<std::optional<Numbers>> known_; ///< is indexed by node
};

} // namespace fh::onnx
