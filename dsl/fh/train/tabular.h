// What every model of a table shares: the columns that the `data.*` settings name, their scaling, and the
// entries that the `train` and `predict` commands call. The model itself maps rows to logits or to scaled
// targets.
#pragma once

#include "fh/train/columns.h"
#include "fh/train/scaling.h"
#include "fh/train/training.h"

namespace fh {

struct Tabular {
  /// The last value of each categorical column stands for an empty cell, or a label that is new.
  Columns features = {2};
  int64_t outputs = 2;    ///< the classes, or the targets
  bool classifies = true; ///< if not, the loss is the squared error
  DType dtype = f32;
  Training training = {};
  bool is_trained = true; ///< if not, there is no entry but `predict`, and parameters are packed
};

/// Holds a batch of rows. A tensor that would have no columns is not set.
struct TabularRows {
  Tensor numbers;    ///< [batch, numbers], scaled, and 0 for an empty cell
  Tensor empty;      ///< likewise, and 1 for an empty cell
  Tensor categories; ///< i32[batch, categories]
  Pass pass;
};

inline Tabular read_tabular(Settings& s) {
  const int64_t targets = std::ssize(s.elements("data.targets"));
  require(s.has("data.label") != (targets > 0),
          "name either the column of classes, as 'data.label', or the numbers to predict, as 'data.targets'");
  Tabular table{.features = detail::read_columns(s, "data.numbers", "data.categorical"),
                .outputs = targets > 0 ? targets : detail::read_category_count(s, s.string("data.label")),
                .classifies = targets == 0,
                .dtype = s.float_type("dtype", f32),
                .training = read_training(s),
                .is_trained = s.flag("training", !s.is_quantized())};
  require(table.features.count() > 0, "give --data FILE.csv, or list the table's columns in the settings "
                                      "'data.numbers' and 'data.categorical'");
  require(table.dtype == widened(table.dtype), "a table's 'dtype' must be f32 or f64, but is ", table.dtype);
  for (int64_t& count : table.features.categories) ++count;
  return table;
}

/// Declares the inputs that hold a table's features, and scales the numbers.
constexpr TabularRows tabular_rows(const Scope& root, const Pass& pass, const Tabular& table) {
  TabularRows rows{.numbers = {}, .empty = {}, .categories = {}, .pass = pass};
  if (const int64_t count = table.features.numbers; count > 0) {
    const Tensor raw = pass.entry.input("numbers", table.dtype, {pass.batch, count});
    const Tensor is_empty = pass.entry.input("empty", boolean, {pass.batch, count});
    rows.numbers = where(is_empty, 0, scaling(root, "numbers", count, table.dtype).scaled(raw));
    rows.empty = convert(is_empty, table.dtype);
  }
  if (const int64_t count = std::ssize(table.features.categories); count > 0)
    rows.categories = pass.entry.input("categories", i32, {pass.batch, count});
  return rows;
}

/// Adds `predict` and the entries of training. `outputs_of(rows)` returns [batch, outputs].
template <typename Predictor>
constexpr void add_tabular(Model& m, const Tabular& table, Predictor outputs_of,
                           Site site = Site::current()) {
  const Attribution here(m.declarations().graph.helper, site);
  if (table.is_trained) m.widen_parameters();
  const auto target_scale = [&] { return scaling(m.root(), "target", table.outputs, table.dtype); };

  const Pass predict{m.entry("predict"), m.dim("batch", {.max = table.training.batch})};
  const Tensor outputs = outputs_of(tabular_rows(m.root(), predict, table));
  const Shape shape = {predict.batch, table.outputs};
  require(outputs.shape() == shape, "the outputs must have the shape ", shape, ", but are ", outputs.type());
  predict.entry.output("prediction", table.classifies ? softmax(outputs) : target_scale().unscaled(outputs));
  if (!table.is_trained) return;

  add_training(m, table.training, [&](const Pass& pass) {
    const Tensor guess = outputs_of(tabular_rows(m.root(), pass, table));
    if (table.classifies) return cross_entropy(guess, pass.entry.input("label", i32, {pass.batch}));
    return mse(guess, target_scale().scaled(pass.entry.input("target", table.dtype, shape)));
  });
}

} // namespace fh
