// What every kind of data offers to training and prediction.
#pragma once

#include "runtime/data/options.h"
#include "runtime/session/tables.h"

#include <array>
#include <functional>

namespace fh::training {

/// `query` is what `predict` is asked about: the future of a series, or all of any other data.
enum class Part : uint8_t { training, validation, test, query };

/// Tells the user of something that is no error.
using Note = std::function<void(const std::string&)>;

/// Numbered examples, each of which is one row of every input of an entry.
class Dataset {
public:
  Dataset() = default;
  Dataset(const Dataset&) = delete;
  Dataset& operator=(const Dataset&) = delete;
  virtual ~Dataset() = default;

  virtual int64_t count(Part part) const = 0;
  /// The input's shape less its first axis. Throws if the data cannot fill the input.
  virtual io::Shape row_shape(const fh_tensor& input) const = 0;
  virtual void write(Part part, int64_t example, const fh_tensor& input, std::span<std::byte> row) const = 0;
  /// Throws if the entry would refuse an example for an index, in a batch of these sizes. Only data that
  /// holds arbitrary integers needs this.
  virtual void check_indices(const fh_entry& /*entry*/, const host::Sizes& /*sizes*/) const {}
  /// A hash of the values, which does not depend on how the file spelled them.
  virtual std::string fingerprint() const = 0;
};

enum class Kind : uint8_t { series, text, tensors };

/// The kind is `data.kind` if that is set. Otherwise it is inferred from `data.targets` and the entry's
/// inputs.
Kind kind_of(const Options& options, const fh_entry& entry);

/// `data.split`: consecutive stretches for training, validation and test.
class Split {
public:
  Split(const Options& options, std::array<double, 3> usual_shares);

  /// Part p is [bounds[p], bounds[p + 1]). `what` is for the message if there are too few: "rows of x.csv".
  using Bounds = std::array<int64_t, 4>;
  Bounds bounds(int64_t total, const std::string& what) const;

private:
  std::vector<double> amounts_;
  bool are_counts_ = false;
};

/// The stretch of a part; that of `query` is everything.
std::pair<int64_t, int64_t> stretch_of(Part part, const Split::Bounds& bounds, int64_t total);

/// The 64-bit FNV-1a hash.
class Hash {
public:
  Hash& add(io::Bytes bytes);
  Hash& add(std::string_view text) { return add(io::as_bytes(text)).add(io::as_bytes("\n")); }
  uint64_t value() const { return value_; }
  std::string text() const { return std::to_string(value_); }

private:
  uint64_t value_ = 0xCBF29CE484222325;
};

} // namespace fh::training
