#include "runtime/train/class_predictions.h"

#include "runtime/data/csv.h"
#include "runtime/data/csv_numbers.h"
#include "runtime/support/excerpt.h"
#include "runtime/support/reals.h"

#include <algorithm>
#include <utility>

namespace fh::training {

std::string class_cell(const std::string& name) {
  return io::parse_whole_number(name) ? name : io::csv_text(name);
}

double ClassPredictions::probability(int64_t example, size_t number) const {
  return io::load_real(prediction_.bytes, prediction_.dtype, (example * prediction_.shape[1]) + number);
}

size_t ClassPredictions::likeliest(int64_t example) const {
  size_t best = 0;
  for (size_t other = 1; other < classes_.size(); ++other)
    if (probability(example, other) > probability(example, best)) best = other;
  return best;
}

void ClassPredictions::append_headings(Cells& cells) const {
  for (const std::string& name : classes_) cells.push_back(io::csv_text("probability_" + name));
}

void ClassPredictions::append_probabilities(int64_t example, Cells& cells) const {
  // A model that learnt its classes has room for more, whose share is given back to the real ones.
  double all = 0;
  for (size_t i = 0; i < classes_.size(); ++i) all += probability(example, i);
  if (std::ssize(classes_) == prediction_.shape[1]) all = 1;
  for (size_t i = 0; i < classes_.size(); ++i)
    cells.push_back(io::real_text(probability(example, i) / all, prediction_.dtype));
}

Scores ClassPredictions::scores(const std::function<int64_t(int64_t)>& actual,
                                std::span<const double> baseline) const {
  struct Counts {
    double actual = 0, predicted = 0, right = 0;
  };
  std::vector<Counts> counts(classes_.size());
  for (int64_t example = 0; example < prediction_.shape[0]; ++example) {
    const size_t guess = likeliest(example);
    const int64_t truth = actual(example);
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

  const auto rows = static_cast<double>(prediction_.shape[0]);
  std::vector<Cells> totals{{"prediction", "accuracy", "balanced"},
                            {"model", score_text(right / rows), score_text(recalls / present)}};
  if (baseline.size() == 1 && baseline[0] >= 0 && baseline[0] < static_cast<double>(counts.size())) {
    const double hits = counts[static_cast<size_t>(baseline[0])].actual;
    totals.push_back({"commonest class", score_text(hits / rows), score_text(std::min(hits, 1.0) / present)});
  }
  constexpr size_t max_classes_shown = 20;
  return {aligned(totals) + (by_class.size() <= max_classes_shown + 1 ? aligned(by_class) : ""), csv};
}

} // namespace fh::training
