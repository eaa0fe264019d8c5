#include "compiler/tools/check/judge.h"

#include "compiler/reference/comparison.h"
#include "runtime/support/reals.h"

#include <llvm/Support/FormatVariadic.h>

#include <cfloat>

namespace fhc::checking {
namespace {

constexpr double noise_margin = 4;

std::string element_text(const Array& array, int64_t at) {
  const reference::Number number = array.elements[at];
  return is_float(array.dtype) ? io::rounded_text(number.real, 8) : std::to_string(number.integer);
}

std::string index_text(const Array& array, int64_t at) {
  io::Shape index;
  for (int64_t axis = 0; axis < array.rank(); ++axis)
    index.push_back(at / array.count(axis + 1, array.rank()) % array.shape[axis]);
  return io::shape_text(index);
}

} // namespace

std::string Judge::mismatch(const std::string& key, const Array& actual, const Array& expected) {
  const auto [error, size, worst] = reference::distance(actual, expected);
  last_error_ = error == 0 ? 0 : error / size;
  ++count_;
  // Bytes are rounded numbers, and other integers are exact. Kernels flush denormal numbers to zero.
  const bool is_exact = !is_float(expected.dtype) && expected.dtype != DType::i8;
  const double flushed = std::sqrt(expected.size()) * 2 * (expected.dtype == DType::f64 ? DBL_MIN : FLT_MIN);
  double allowed = is_exact ? 0 : (tolerance_ * size) + flushed;
  if (error <= allowed) {
    if (error > flushed) largest_error_ = std::max(largest_error_, last_error_);
    return {};
  }
  if (std::isfinite(error)) allowed += noise_margin * noise_(key);
  if (error <= allowed) {
    ++noisy_count_;
    return {};
  }

  std::string element = (expected.rank() == 0 ? "it" : "element " + index_text(expected, worst)) + " is " +
                        element_text(actual, worst) + ", not " + element_text(expected, worst);
  if (!std::isfinite(last_error_)) return element;
  return llvm::formatv("the relative error is {0:e1}, where {1:e1} is allowed; {2}", last_error_,
                       allowed / size, element);
}

std::string Judge::summary(StringRef thing) const {
  if (noisy_count_ > 0 && noisy_count_ == count_)
    return llvm::formatv("{0} {1}{2} within the noise of rounding", count_, thing, count_ == 1 ? "" : "s");
  std::string text =
      llvm::formatv("{0} {1}{2} within {3:e1} (the tolerance is {4:e0})", count_ - noisy_count_, thing,
                    count_ - noisy_count_ == 1 ? "" : "s", largest_error_, tolerance_);
  if (noisy_count_ > 0) text += llvm::formatv(", and {0} within the noise of rounding", noisy_count_);
  return text;
}

std::function<double(const std::string&)>
noise_of(const Oracle& oracle, const Call& call, std::function<Array(StringRef)> load, const Target& target) {
  return [&oracle, &call, load = std::move(load), with_tf32 = target.allows_tf32,
          norms = std::map<std::string, double>()](const std::string& key) mutable {
    if (norms.empty() && oracle.excess(call.sizes).empty()) {
      const Arrays exact = oracle.run(call, load);
      for (const auto& [name, rough] : oracle.run_roughly(call, load, with_tf32))
        norms[name] = reference::distance(rough, exact.at(name)).error;
    }
    return norms.contains(key) && std::isfinite(norms[key]) ? norms[key] : 0;
  };
}

} // namespace fhc::checking
