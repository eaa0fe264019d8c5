#include "runtime/cli/progress.h"

#include "runtime/support/reals.h"

#include <cmath>
#include <ostream>

namespace fh::host {
namespace {

using std::to_string;

std::string duration_text(double seconds) {
  const int64_t whole = std::llround(seconds);
  if (whole < 60) return to_string(whole) + " s";
  if (whole < 3600) return to_string(whole / 60) + " min " + to_string(whole % 60) + " s";
  return to_string(whole / 3600) + " h " + to_string(whole / 60 % 60) + " min";
}

} // namespace

Progress::Progress(const Console& console, int64_t first_step, int64_t last_step)
    : console_(console), first_step_(first_step), last_step_(last_step), shown_step_(first_step) {}

Progress::~Progress() {
  if (line_is_open_) console_.err << "\n";
}

void Progress::show(const training::History& history) {
  const int64_t step = history.size();
  const training::History::Step& last = history.steps.back();
  const bool stays = !std::isnan(last.validation_loss) || step == last_step_;
  const double interval = console_.err_is_terminal ? 0.2 : 10;
  if (!stays && shown_step_ > first_step_ && since_shown_.seconds() < interval) return;

  double loss = 0;
  for (int64_t i = shown_step_; i < step; ++i)
    loss += history.steps[i].loss / static_cast<double>(step - shown_step_);
  const double seconds_per_step = since_start_.seconds() / static_cast<double>(step - first_step_);
  std::string line =
      "step " + to_string(step) + "/" + to_string(last_step_) + "  loss " + io::rounded_text(loss, 4);
  if (!std::isnan(last.rate)) line += "  rate " + io::rounded_text(last.rate, 3);
  line += "  " + duration_text(seconds_per_step * static_cast<double>(last_step_ - step)) + " left";
  if (!std::isnan(last.validation_loss)) line += "  validation " + io::rounded_text(last.validation_loss, 4);

  line_is_open_ = console_.err_is_terminal && !stays;
  console_.err << (console_.err_is_terminal ? "\r\033[K" : "") + line + (line_is_open_ ? "" : "\n")
               << std::flush;
  shown_step_ = step;
  since_shown_ = {};
}

} // namespace fh::host
