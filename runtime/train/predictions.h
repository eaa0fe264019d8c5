#pragma once

#include "runtime/data/dataset.h"
#include "runtime/session/session.h"

namespace fh::training {

using Cells = std::vector<std::string>;

/// How good predictions are, beside naive ones.
struct Scores {
  std::string summary; ///< for a terminal
  std::string csv;     ///< with a row for each series, class or target
};

/// A model's predictions for one part of the data, in the forms that the commands write.
class Predictions {
public:
  Predictions() = default;
  Predictions(const Predictions&) = delete;
  Predictions& operator=(const Predictions&) = delete;
  virtual ~Predictions() = default;

  /// The test part's rows have the actual values too.
  virtual void write_csv(const std::function<void(std::string_view)>& write) const = 0;
  /// The part must have actual values.
  virtual Scores scores() const = 0;
  virtual std::optional<std::string> svg() const { return std::nullopt; }
};

/// Throws unless the entry has the output `prediction`, with floats of this shape for each example.
void require_prediction(const fh_model& model, const fh_entry& entry, const io::Shape& shape);

/// Joins cells that are fit for CSV already.
std::string csv_line(const Cells& cells);
/// Gives five digits, or nothing for NaN, which stands for a score that is not defined.
std::string score_text(double value);
/// Sets rows out in columns, with the first on the left.
std::string aligned(std::span<const Cells> rows);

} // namespace fh::training
