#include "runtime/data/dataset.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace fh::training {

Kind kind_of(const Options& options, const fh_entry& entry) {
  if (options.text("data.kind")) return options.choice<Kind>("data.kind", {"series", "text", "tensors"});
  if (!options.list("data.targets").empty()) return Kind::series;
  const bool takes_tokens = entry.input_count == 1 && std::string_view(entry.inputs[0].name) == "tokens";
  return takes_tokens ? Kind::text : Kind::tensors;
}

Split::Split(const Options& options, std::array<double, 3> usual_shares)
    : amounts_(options.numbers("data.split")) {
  if (amounts_.empty()) amounts_.assign(usual_shares.begin(), usual_shares.end());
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

std::pair<int64_t, int64_t> stretch_of(Part part, const Split::Bounds& bounds, int64_t total) {
  if (part == Part::query) return {0, total};
  const auto index = static_cast<size_t>(part);
  return {bounds[index], bounds[index + 1]};
}

Hash& Hash::add(io::Bytes bytes) {
  for (const std::byte byte : bytes) value_ = (value_ ^ std::to_integer<uint64_t>(byte)) * 0x100000001B3;
  return *this;
}

} // namespace fh::training
