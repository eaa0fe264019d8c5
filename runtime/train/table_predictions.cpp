#include "runtime/train/table_predictions.h"

#include "runtime/data/csv_numbers.h"
#include "runtime/support/reals.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace fh::training {

TablePredictions::TablePredictions(const TableData& data, Part part, const host::Tensor& prediction)
    : data_(data), layout_(data.layout()), part_(part), prediction_(prediction),
      classes_(data.classes(), prediction) {}

double TablePredictions::value(int64_t example, size_t output) const {
  return io::load_real(prediction_.bytes, prediction_.dtype, example * prediction_.shape[1] + output);
}

Cells TablePredictions::csv_header() const {
  Cells names = layout_.id.empty() ? Cells{"row"} : layout_.id;
  for (const Column& answer : layout_.answers()) {
    names.push_back(answer.name);
    if (part_ == Part::test) names.push_back(answer.name + "_actual");
  }
  std::ranges::transform(names, names.begin(), io::csv_text);
  classes_.append_headings(names);
  return names;
}

void TablePredictions::write_csv(const std::function<void(std::string_view)>& write) const {
  std::string text = csv_line(csv_header());
  for (int64_t example = 0; example < data_.count(part_); ++example) {
    Cells cells = data_.id_of(part_, example);
    std::ranges::transform(cells, cells.begin(), io::csv_text);
    for (size_t i = 0; i < layout_.answers().size(); ++i) {
      cells.push_back(layout_.classifies ? classes_.likeliest_cell(example)
                                         : io::real_text(value(example, i), prediction_.dtype));
      if (part_ != Part::test) continue;
      cells.push_back(layout_.classifies ? class_cell(data_.class_name(part_, example))
                                         : io::real_text(data_.answer(part_, example, i)));
    }
    classes_.append_probabilities(example, cells);
    text += csv_line(cells);
    if (text.size() > 1 << 16) write(std::exchange(text, {}));
  }
  write(text);
}

Scores TablePredictions::scores() const {
  if (!layout_.classifies) return target_scores();
  const auto actual = [&](int64_t example) { return static_cast<int64_t>(data_.answer(part_, example, 0)); };
  return classes_.scores(actual, data_.fitted().baseline);
}

Scores TablePredictions::target_scores() const {
  const std::vector<double>& baseline = data_.fitted().baseline;
  const auto rows = static_cast<double>(data_.count(part_));
  Scores scores{.csv = csv_line({"target", "prediction", "mae", "rmse", "r2"})};
  for (size_t target = 0; target < layout_.answers().size(); ++target) {
    const std::string& name = layout_.answers()[target].name;
    std::vector<Cells> table{{"prediction", "mae", "rmse", "r2"}};
    const auto add_row = [&](const char* predictor, const auto& predict) {
      double absolute = 0, squared = 0;
      Spread actual;
      for (int64_t example = 0; example < data_.count(part_); ++example) {
        const double truth = data_.answer(part_, example, target), error = truth - predict(example);
        absolute += std::abs(error) / rows;
        squared += error * error / rows;
        actual.add(truth);
      }
      const double explained =
          actual.is_constant() ? std::nan("") : 1 - squared / std::pow(actual.deviation(), 2);
      table.push_back(
          {predictor, score_text(absolute), score_text(std::sqrt(squared)), score_text(explained)});
      scores.csv += io::csv_text(name) + "," + csv_line(table.back());
    };
    add_row("model", [&](int64_t example) { return value(example, target); });
    if (target < baseline.size()) add_row("training mean", [&](int64_t) { return baseline[target]; });
    scores.summary += "errors in the units of " + io::excerpt(name) + ":\n" + aligned(table);
  }
  return scores;
}

} // namespace fh::training
