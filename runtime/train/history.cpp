#include "runtime/train/history.h"

#include "runtime/support/reals.h"
#include "runtime/train/chart.h"

#include <algorithm>
#include <cmath>

namespace fh::training {

std::optional<History::Best> History::best() const {
  std::optional<Best> best;
  for (int64_t i = 0; i < size(); ++i) {
    const double loss = steps[i].validation_loss;
    if (std::isnan(loss)) continue;
    if (!best || loss < best->loss)
      best = Best{i + 1, loss};
    else
      ++best->later_validations;
  }
  return best;
}

std::string History::csv() const {
  std::string text = "step,loss,rate,gradient_norm,validation_loss\n";
  for (int64_t i = 0; i < size(); ++i) {
    text += std::to_string(i + 1);
    for (const double figure :
         {steps[i].loss, steps[i].rate, steps[i].gradient_norm, steps[i].validation_loss})
      text += "," + (std::isnan(figure) ? "" : io::rounded_text(figure, 9));
    text += "\n";
  }
  return text;
}

std::string History::svg() const {
  constexpr int64_t max_points = 500;
  const int64_t group = size() / max_points + 1;
  Line training{group == 1 ? "training" : "training, mean of " + std::to_string(group) + " steps", Ink::blue};
  Line validation{"validation", Ink::orange};
  double lowest = HUGE_VAL, highest = -HUGE_VAL;
  for (int64_t first = 0; first < size(); first += group) {
    const int64_t end = std::min(first + group, size());
    double mean = 0;
    for (int64_t i = first; i < end; ++i) {
      mean += steps[i].loss / static_cast<double>(end - first);
      if (!std::isnan(steps[i].validation_loss))
        validation.points.push_back({static_cast<double>(i + 1), steps[i].validation_loss});
    }
    training.points.push_back({static_cast<double>(end), mean});
    lowest = std::min(lowest, mean);
    highest = std::max(highest, mean);
  }
  return draw_svg({{.title = "loss",
                    .x_title = "step",
                    .lines = {training, validation},
                    .is_logarithmic = lowest > 0 && highest > 100 * lowest}});
}

} // namespace fh::training
