#include "runtime/data/split.h"

#include "runtime/session/seeding.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace fh::training {
namespace {

/// Shuffles the rows, and spreads those of each class evenly through the result.
void stratify(std::vector<int64_t>& order, const RowSplit::Rows& rows) {
  const auto lot = [](int64_t row) { return host::random_bits(0, row); };
  std::ranges::sort(order, std::less(), lot);
  std::map<int64_t, std::pair<double, double>> met_and_all;
  for (const int64_t row : order) ++met_and_all[rows.class_of(row)].second;
  std::vector<double> places(order.size());
  for (const int64_t row : order) {
    auto& [met, all] = met_and_all[rows.class_of(row)];
    places[row] = (met++ + 0.5) / all;
  }
  std::ranges::sort(order, std::less(), [&](int64_t row) { return std::pair(places[row], lot(row)); });
}

} // namespace

Split::Split(const Options& options, Kind kind)
    : amounts_(options.numbers("data.split")),
      goes_by_order_(options.choice<bool>("data.split_by", {"auto", "order"})) {
  if (amounts_.empty() && kind == Kind::images) amounts_ = {0.8, 0.1, 0.1};
  if (amounts_.empty())
    amounts_ = kind == Kind::series || kind == Kind::table ? std::vector{0.7, 0.15, 0.15}
                                                           : std::vector{0.9, 0.1, 0.0};
  are_counts_ = std::accumulate(amounts_.begin(), amounts_.end(), 0.0) > 1 + 1e-9;
  const auto is_bad = [&](double amount) {
    return amount < 0 || amount > 1e15 || (are_counts_ && amount != std::floor(amount));
  };
  if (amounts_.size() != 3 || amounts_[0] == 0 || std::ranges::any_of(amounts_, is_bad))
    refuse_setting("data.split", "must give training, validation and test as three shares that add up to 1 "
                                 "or less, or as three counts");
}

Split::Bounds Split::bounds(int64_t total, const std::string& what) const {
  Bounds bounds{};
  double sum = 0;
  for (size_t part = 0; part < amounts_.size(); ++part) {
    sum += amounts_[part];
    bounds[part + 1] =
        are_counts_ ? std::llround(sum) : std::llround(std::min(sum, 1.0) * static_cast<double>(total));
  }
  if (bounds.back() > total)
    throw std::runtime_error("data.split asks for " + std::to_string(bounds.back()) + " " + what +
                             ", but there are " + std::to_string(total));
  return bounds;
}

std::optional<int64_t> Split::training_count() const {
  return are_counts_ ? std::optional<int64_t>(std::llround(amounts_[0])) : std::nullopt;
}

std::pair<int64_t, int64_t> stretch_of(Part part, const Split::Bounds& bounds, int64_t total) {
  if (part == Part::query) return {0, total};
  const auto index = static_cast<size_t>(part);
  return {bounds[index], bounds[index + 1]};
}

RowSplit::RowSplit(const DataRequest& request, Kind kind, const Rows& rows, Fitted& fitted) {
  auto& [training, validation, test, all] = parts_;
  all.resize(rows.count);
  std::iota(all.begin(), all.end(), 0);
  if (request.purpose == Part::query) return;

  const DataRequest::TestRule rule = request.test_rule(fitted.fingerprint);
  test = all;
  if (rule.goes_by_split) {
    const Split split(request.options, kind);
    const Split::Bounds bounds = split.bounds(rows.count, "rows of " + request.path.string());
    std::vector<int64_t> order = all;
    if (!split.goes_by_order()) stratify(order, rows);
    for (size_t part = 0; part + 1 < bounds.size(); ++part) {
      parts_[part].assign(order.begin() + bounds[part], order.begin() + bounds[part + 1]);
      std::ranges::sort(parts_[part]);
    }
  }
  if (rule.leaves_out_seen) {
    const size_t seen =
        std::erase_if(test, [&](int64_t row) { return request.earlier.has_seen(rows.hash_of(row)); });
    if (test.empty() && seen > 0)
      throw std::runtime_error(request.path.string() +
                               " has nothing to test on: the model was trained on all its rows");
    if (seen > 0)
      request.note("the test leaves out " + counted(seen, "row") + " that the model was trained on");
  }
  if (request.purpose != Part::training || !rows.hash_of) return;
  std::vector<uint64_t> seen;
  for (const std::vector<int64_t>* part : {&training, &validation})
    for (const int64_t row : *part) seen.push_back(rows.hash_of(row));
  fitted.seen_examples = request.earlier.seen_examples;
  fitted.add_seen(std::move(seen));
}

} // namespace fh::training
