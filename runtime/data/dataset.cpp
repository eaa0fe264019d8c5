#include "runtime/data/dataset.h"

#include <algorithm>
#include <cmath>

namespace fh::training {

DataRequest::TestRule DataRequest::test_rule(const std::string& fingerprint) const {
  if (purpose != Part::test || earlier.fingerprint.empty()) return {};
  if (options.is_assigned("data.split") || options.is_assigned("data.split_by")) return {true, true};
  return {earlier.fingerprint == fingerprint, earlier.fingerprint != fingerprint};
}

fh_dtype DataRequest::real_type() const {
  const auto is_f32 = [](const fh_tensor& input) { return input.dtype == FH_F32; };
  return std::ranges::any_of(host::inputs_of(entry), is_f32) ? FH_F32 : FH_F64;
}

// Welford's method is used because a plain sum of squares would lose the small spread of large values, such
// as prices.
void Spread::add(double value) {
  const double offset = value - mean_;
  mean_ += offset / ++count_;
  squares_ += offset * (value - mean_);
}

double Spread::deviation() const { return is_constant() ? 1 : std::sqrt(squares_ / count_); }

Hash& Hash::add(io::Bytes bytes) {
  for (const std::byte byte : bytes) value_ = (value_ ^ std::to_integer<uint64_t>(byte)) * 0x100000001B3;
  return *this;
}

std::string counted(int64_t count, const std::string& noun) {
  return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
}

} // namespace fh::training
