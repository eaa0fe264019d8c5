// What every kind of data offers to training and prediction.
#pragma once

#include "runtime/data/fitted.h"
#include "runtime/data/options.h"
#include "runtime/session/session.h"

#include <functional>

namespace fh::training {

/// `query` is what `predict` is asked about: the future of a series, or all of any other data.
enum class Part : uint8_t { training, validation, test, query };

/// Tells the user of something that is no error.
using Note = std::function<void(const std::string&)>;

/// Says which data to open, and what for.
struct DataRequest {
  /// The `test` part is that of `data.split` in the file that the weights were trained on. In any other it is
  /// all that they have not seen.
  struct TestRule {
    bool goes_by_split = true;
    bool leaves_out_seen = false;
  };
  TestRule test_rule(const std::string& fingerprint) const;
  /// The type that the entry takes real numbers in.
  fh_dtype real_type() const;

  std::filesystem::path path;
  const fh_model& model;
  const fh_entry& entry;
  const Options& options;
  Part purpose = Part::training; ///< `training` gives the parts for validation and test too
  Fitted earlier = {};           ///< what the weights have learnt so far
  Note note = [](const std::string&) {};
};

/// The mean and the standard deviation of some values.
class Spread {
public:
  void add(double value);
  double mean() const { return mean_; }
  bool is_constant() const { return squares_ <= 0; }
  /// It is 1 if the values are all the same, so that it is safe to divide by.
  double deviation() const;

private:
  double count_ = 0;
  double mean_ = 0;
  double squares_ = 0;
};

/// For each input that is made of columns of numbers, those columns' spreads over the training rows.
using InputSpreads = std::map<std::string, std::vector<Spread>>;

/// Numbered examples, each of which is one row of every input of an entry.
class Dataset {
public:
  Dataset() = default;
  Dataset(const Dataset&) = delete;
  Dataset& operator=(const Dataset&) = delete;
  virtual ~Dataset() = default;

  virtual int64_t count(Part part) const = 0;
  /// Names what `count` counts, for messages.
  virtual std::string unit() const { return "examples"; }
  /// Lends the session, before any `write`, to data whose examples an entry of the model computes.
  virtual void compute_with(host::Session& /*session*/) {}
  /// An input that the data does not fill stays zeros.
  virtual bool fills(const fh_tensor& input) const { return input.is_optional == 0; }
  /// The input's shape less its first axis. Throws if the data cannot fill the input.
  virtual io::Shape row_shape(const fh_tensor& input) const = 0;
  virtual void write(Part part, int64_t example, const fh_tensor& input, std::span<std::byte> row) const = 0;
  /// Throws if the entry would refuse an example for an index, in a batch of these sizes. Only data that
  /// holds arbitrary integers needs this.
  virtual void check_indices(const fh_entry& /*entry*/, const host::Sizes& /*sizes*/) const {}

  /// The shape of an example's `prediction`, if the commands make a CSV file of that.
  virtual std::optional<io::Shape> prediction_shape() const { return std::nullopt; }
  virtual InputSpreads spreads() const { return {}; }
  /// Gives the file's example of this number, counted from 1, as `train --show` prints it.
  virtual std::string shown(int64_t /*number*/) const {
    throw std::runtime_error("--show is for examples in JSONL");
  }
  /// Its fingerprint is a hash of the values, which does not depend on how the file spelled them.
  const Fitted& fitted() const { return fitted_; }

protected:
  Fitted fitted_;
};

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

/// Gives "1 gap" or "3 gaps".
std::string counted(int64_t count, const std::string& noun);

} // namespace fh::training
