#pragma once

#include "compiler/tools/check/oracle.h"

namespace fhc::checking {

/// Compares results with expected ones by the norm of their difference, and keeps a summary.
class Judge {
public:
  /// `noise(key)` is the norm by which rough arithmetic moves a result. It is asked only if that matters.
  Judge(double tolerance, std::function<double(const std::string& key)> noise)
      : tolerance_(tolerance), noise_(std::move(noise)) {}

  /// Says how `actual` differs, or gives an empty text if it is near enough.
  std::string mismatch(const std::string& key, const Array& actual, const Array& expected);
  double last_error() const { return last_error_; }
  /// "3 results within 1.2e-07 (the tolerance is 1e-05)", where `thing` is "result".
  std::string summary(StringRef thing) const;

private:
  double tolerance_;
  std::function<double(const std::string&)> noise_;
  double last_error_ = 0;
  double largest_error_ = 0; ///< of those within the tolerance
  int64_t count_ = 0;
  int64_t noisy_count_ = 0;
};

/// Gives the `noise` of a Judge. When it is first asked, it runs the oracle in exact and in rough arithmetic,
/// if that is affordable. The oracle and the call must outlast the result.
std::function<double(const std::string&)>
noise_of(const Oracle& oracle, const Call& call, std::function<Array(StringRef)> load, const Target& target);

} // namespace fhc::checking
