#pragma once

#include "runtime/train/predictions.h"

namespace fh::training {

/// Gives a class's name as a cell of CSV. A class such as -1 is a number, which no spreadsheet would run.
std::string class_cell(const std::string& name);

/// A classifier's probabilities, as [examples, classes]. The tensor must outlive this.
class ClassPredictions {
public:
  ClassPredictions(std::vector<std::string> classes, const host::Tensor& prediction)
      : classes_(std::move(classes)), prediction_(prediction) {}

  std::string likeliest_cell(int64_t example) const { return class_cell(classes_[likeliest(example)]); }
  void append_headings(Cells& cells) const;
  void append_probabilities(int64_t example, Cells& cells) const;
  /// `actual` gives an example's class, or -1 for one that the model lacks. `baseline` is that of `Fitted`.
  Scores scores(const std::function<int64_t(int64_t)>& actual, std::span<const double> baseline) const;

private:
  double probability(int64_t example, size_t number) const;
  size_t likeliest(int64_t example) const;

  std::vector<std::string> classes_;
  const host::Tensor& prediction_;
};

} // namespace fh::training
