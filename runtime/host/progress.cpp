#include "runtime/host/progress.h"

#include "runtime/io/reals.h"

#include <atomic>
#include <cmath>
#include <ctime>
#include <ostream>

namespace fh::host {
namespace {

using std::to_string;

std::atomic<std::time_t> time_of_request = 0;

/// Wrappers such as timeout(1) send a signal twice, so only a later one insists.
void request_stop(int signal) {
  const std::time_t now = std::time(nullptr);
  std::time_t first = 0;
  if (time_of_request.compare_exchange_strong(first, now) || now - first < 2) return;
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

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

StopRequests::StopRequests() {
  time_of_request = 0;
  struct sigaction action{};
  action.sa_handler = request_stop;
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, &before_interrupt_);
  sigaction(SIGTERM, &action, &before_terminate_);
}

StopRequests::~StopRequests() {
  sigaction(SIGINT, &before_interrupt_, nullptr);
  sigaction(SIGTERM, &before_terminate_, nullptr);
}

bool StopRequests::has_one() { return time_of_request != 0; }

} // namespace fh::host
