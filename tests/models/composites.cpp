// A model for composites_test.py: ops that the DSL composes from primitives, and running statistics.
#include <fh/fh.h>

using namespace fh;

namespace {

void add_sort(Model& m) {
  const Entry entry = m.entry("sort");
  const Dim length = m.dim("length", {.max = 200});
  const Tensor x = entry.input("x", f32, {length, 2});
  const Tensor weights = convert(positions(x, 0), f32);
  for (const SortOrder order : {SortOrder::ascending, SortOrder::descending}) {
    const char* const prefix = order == SortOrder::ascending ? "up" : "down";
    const SortResult sorted = sort(x, 0, order);
    entry.output(text(prefix, ".values"), sorted.values);
    entry.output(text(prefix, ".indices"), sorted.indices);
    entry.output(text(prefix, ".gradient"), grad(sum(sorted.values * weights), x));
  }
  entry.output("latest", slice(positions(x, 0), 0, length - min(length, 8), length));
}

void add_solve(Model& m) {
  const Entry entry = m.entry("solve");
  const Dim n = m.dim("n", {.min = 2, .max = 40});
  const Tensor a = entry.input("a", f64, {n, n});
  const Tensor b = entry.input("b", f64, {2, n, n});
  const auto add = [&](const char* name, const TriangularSolve& options) {
    const Tensor x = solve_triangular(a, b, options);
    const Tensors gradients = grad(sum(sin(x)), Tensors{a, b});
    entry.output(name, concat({x, unsqueeze(gradients[0], 0), gradients[1]}, 0));
  };
  add("lower", {});
  add("upper", {.upper = true});
  add("right", {.left = false});
  add("unit", {.upper = true, .left = false, .unitriangular = true});
}

void add_einsum(Model& m) {
  const Entry entry = m.entry("einsum");
  const Tensor a = entry.input("a", f64, {2, 1, 2, 3});
  const Tensor b = entry.input("b", f64, {4, 3, 5});
  entry.output("batched", einsum("...ij,...jk->...ik", a, b));
  entry.output("inside", einsum("i...j,kjl->l...ki", a, b));
  entry.output("summed", einsum("...ij,...jk->ki", a, b));
}

/// Weight decay would shrink the running statistics visibly if the optimizer took them for its own.
void add_normalised(Model& m) {
  const Training training{.batch = 4, .optimizer = SGD{.rate = 0.1, .weight_decay = 0.5}};
  add_training(m, training, [&](const Pass& pass) {
    const Scope norm = m.root() / "norm";
    const Tensor x = pass.entry.input("x", f32, {pass.batch, 2});
    if (pass.kind == Pass::Kind::evaluate) return mean(square(nn::frozen_batch_norm(norm, x)));
    nn::BatchNorm options;
    if (pass.kind == Pass::Kind::train) options.writer = pass.entry;
    return mean(square(nn::batch_norm(norm, x, options)));
  });
}

} // namespace

int main(int argc, char** argv) {
  return describe(argc, argv, [](Model& m) {
    if (m.settings().flag("normalised", false)) return add_normalised(m);
    add_sort(m);
    add_solve(m);
    add_einsum(m);
  });
}
