// A loss of your own, with `add_training`: a linear regression on a table by the absolute error, which
// outliers do not sway. The names of the inputs say which columns `train` and `predict` put into them.
//
//   fhc build examples/own_loss.cpp --data houses.csv --set data.targets=price -o median
//   ./median train --data houses.csv --out median.safetensors
#include <fh/fh.h>

namespace {

using namespace fh;

constexpr void median_regression(Model& m, const Tabular& table) {
  require(!table.classifies && table.features.categories.empty(), "this model maps numbers to numbers");
  const Scaling target = scaling(m.root(), "target", table.outputs, table.dtype);
  const auto estimate = [&](const Pass& pass) {
    const TabularRows rows = tabular_rows(m.root(), pass, table);
    return nn::linear(m.root() / "linear", rows.numbers, table.outputs, {.bias = true});
  };

  // This function is called once for each of the entries `train`, `evaluate` and `gradients`.
  add_training(m, table.training, [&](const Pass& pass) {
    const Tensor guess = estimate(pass);
    const Tensor truth = pass.entry.input("target", table.dtype, guess.shape());
    return mean(abs(guess - target.scaled(truth)));
  });

  const Pass predict{m.entry("predict"), m.dim("batch", {.max = table.training.batch})};
  predict.entry.output("prediction", target.unscaled(estimate(predict)));
}

static_assert(well_formed(median_regression, Tabular{.classifies = false}));

} // namespace

int main(int argc, char** argv) {
  return fh::describe(argc, argv, [](Model& m) { median_regression(m, read_tabular(m.settings())); });
}
