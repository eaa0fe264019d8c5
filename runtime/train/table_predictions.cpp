#include "runtime/train/table_predictions.h"

#include "runtime/data/csv_numbers.h"
#include "runtime/support/reals.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace fh::training {

TablePredictions::TablePredictions(const TableData& data, Part part, const host::Tensor& prediction)
    : data_(data), layout_(data.layout()), part_(part), prediction_(prediction), classes_(data.classes()) {}

double TablePredictions::value(int64_t example, size_t output) const {
  return io::load_real(prediction_.bytes, prediction_.dtype, example * prediction_.shape[1] + output);
}

size_t TablePredictions::likeliest_class(int64_t example) const {
  size_t best = 0;
  for (size_t other = 1; other < classes_.size(); ++other)
    if (value(example, other) > value(example, best)) best = other;
  return best;
}

Cells TablePredictions::csv_header() const {
  Cells names = layout_.id.empty() ? Cells{"row"} : layout_.id;
  for (const Column& answer : layout_.answers()) {
    names.push_back(answer.name);
    if (part_ == Part::test) names.push_back(answer.name + "_actual");
  }
  for (const std::string& name : classes_) names.push_back("probability_" + name);
  std::ranges::transform(names, names.begin(), io::csv_text);
  return names;
}

void TablePredictions::write_csv(const std::function<void(std::string_view)>& write) const {
  // A class such as -1 is a number, which no spreadsheet would run.
  const auto class_cell = [](const std::string& name) {
    return io::parse_whole_number(name) ? name : io::csv_text(name);
  };
  std::string text = csv_line(csv_header());
  for (int64_t example = 0; example < data_.count(part_); ++example) {
    Cells cells = data_.id_of(part_, example);
    std::ranges::transform(cells, cells.begin(), io::csv_text);
    for (size_t i = 0; i < layout_.answers().size(); ++i) {
      cells.push_back(layout_.classifies ? class_cell(classes_[likeliest_class(example)])
                                         : io::real_text(value(example, i), prediction_.dtype));
      if (part_ != Part::test) continue;
      cells.push_back(layout_.classifies ? class_cell(data_.class_name(part_, example))
                                         : io::real_text(data_.answer(part_, example, i)));
    }
    // A model that learnt its classes has room for more, whose share is given back to the real ones.
    double all = 0;
    for (size_t i = 0; i < classes_.size(); ++i) all += value(example, i);
    if (std::ssize(classes_) == prediction_.shape[1]) all = 1;
    for (size_t i = 0; i < classes_.size(); ++i)
      cells.push_back(io::real_text(value(example, i) / all, prediction_.dtype));
    text += csv_line(cells);
    if (text.size() > 1 << 16) write(std::exchange(text, {}));
  }
  write(text);
}

Scores TablePredictions::class_scores() const {
  struct Counts {
    double actual = 0, predicted = 0, right = 0;
  };
  std::vector<Counts> counts(classes_.size());
  for (int64_t example = 0; example < data_.count(part_); ++example) {
    const size_t guess = likeliest_class(example);
    const auto truth = static_cast<int64_t>(data_.answer(part_, example, 0));
    counts[guess].predicted += 1;
    if (truth >= 0) counts[truth].actual += 1;
    if (std::cmp_equal(truth, guess)) counts[guess].right += 1;
  }

  double right = 0, recalls = 0, present = 0;
  std::vector<Cells> by_class{{"class", "rows", "recall", "precision"}};
  std::string csv = csv_line(by_class[0]);
  for (size_t i = 0; i < counts.size(); ++i) {
    const Counts& of = counts[i];
    Cells row{io::csv_text(classes_[i]), io::real_text(of.actual), score_text(of.right / of.actual),
              score_text(of.right / of.predicted)};
    csv += csv_line(row);
    if (of.actual == 0) continue;
    row[0] = io::excerpt(classes_[i]);
    by_class.push_back(row);
    right += of.right;
    recalls += of.right / of.actual;
    present += 1;
  }

  const auto rows = static_cast<double>(data_.count(part_));
  std::vector<Cells> totals{{"prediction", "accuracy", "balanced"},
                            {"model", score_text(right / rows), score_text(recalls / present)}};
  if (const std::vector<double>& baseline = data_.fitted().baseline;
      baseline.size() == 1 && baseline[0] >= 0 && baseline[0] < static_cast<double>(counts.size())) {
    const double hits = counts[static_cast<size_t>(baseline[0])].actual;
    totals.push_back({"commonest class", score_text(hits / rows), score_text(std::min(hits, 1.0) / present)});
  }
  constexpr size_t max_classes_shown = 20;
  return {aligned(totals) + (by_class.size() <= max_classes_shown + 1 ? aligned(by_class) : ""), csv};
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
