// Two-level (tree) reduction. A sum of many elements into few, such as a bias's gradient, would be one
// thread's walk through memory with a long stride. In two levels, the first has a task for each position of
// the outermost axis. The split follows the shape alone, so the bits do not depend on the threads.
#include "compiler/ir/build.h"
#include "compiler/ir/properties.h"
#include "compiler/passes/for_gpu.h"
#include "compiler/passes/passes.h"

namespace fhc {
namespace {

constexpr int64_t min_elements = int64_t{1} << 15;
/// A first level over fewer would store nearly as much as it reads.
constexpr int64_t min_part = 16;
constexpr int64_t preferred_part = 128;

void split(ReduceOp op) {
  const Shape& shape = shape_of(op.getInput());
  Axes axes;
  for (const int64_t axis : op.getAxes())
    if (shape[axis] != 1) axes.push_back(axis);
  // With a long axis outside the reduced ones, there are tasks enough.
  if (axes.empty() || runs_alone(op) || (is_batch_invariant(op) && !is_for_gpu(op)) ||
      element_count(shape).max() < min_elements || element_count(subshape(shape, 0, axes[0])) != 1)
    return;

  OpBuilder builder(op);
  GraphBuilder graph(builder, op.getLoc());
  Value input = op.getInput();
  const int64_t outermost = axes[0];
  axes.erase(axes.begin());
  if (element_count(extents(shape, axes)).max() < min_part) {
    int64_t part = preferred_part;
    while (part >= min_part && shape[outermost].constant() % part != 0) --part;
    const auto divides = [&](const Dim::Term& term) { return term.coefficient % part == 0; };
    if (part < min_part || !llvm::all_of(shape[outermost].terms(), divides) ||
        shape[outermost].max() < 2 * part)
      return;
    Shape finer = shape;
    finer[outermost] = part;
    finer.insert(finer.begin() + outermost, shape[outermost] / part);
    input = graph.reshape(input, finer);
    axes.insert(axes.begin(), outermost);
    for (int64_t& axis : axes) ++axis;
  }
  const Value parts = graph.reduce(op.getFunction(), input, axes);
  op.replaceAllUsesWith(graph.reshape(graph.reduce(op.getFunction(), parts, {outermost}), shape_of(op)));
  op.erase();
}

} // namespace

void split_reductions(ModuleOp module) { module.walk(split); }

} // namespace fhc
