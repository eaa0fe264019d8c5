// The state of a recurrent model for a fixed number of independent streams. The model recalls and keeps each
// piece by name, and so one definition serves whole sequences, all streams at once, and one stream alone.
#pragma once

#include "fh/model/model.h"
#include "fh/ops/indexing.h"

namespace fh {

class Streams {
public:
  /// Without streams nothing is recalled or kept, and the batch may be of any size.
  [[gnu::always_inline]] constexpr Streams() = default;
  /// The entry's batch is all `count` streams.
  constexpr Streams(const Entry& entry, int64_t count) : entry_(entry), count_(count) {}
  /// The entry's batch is of size 1: the stream whose number is `chosen`.
  constexpr Streams(const Entry& entry, int64_t count, const Tensor& chosen)
      : entry_(entry), count_(count), chosen_(chosen) {}

  /// Returns the [batch, shape...] that was kept last, which is zeros at first. Without streams it is not
  /// set.
  constexpr Tensor recall(const Scope& scope, const Text& name, DType dtype, const Shape& shape,
                          Site site = Site::current()) const {
    if (!entry_) return {};
    const Attribution here(scope.graph(), site);
    const Tensor all = scope.state(name, dtype, joined(Shape{count_}, shape));
    return chosen_.is_set() ? unsqueeze(gather(all, chosen_), 0) : all;
  }

  constexpr void keep(const Scope& scope, const Text& name, const Operand& value) {
    if (!entry_) return;
    const Attribution here(value);
    const State all = scope.state(name, value.dtype(), value.type().with_extent(0, count_).shape);
    entry_->write(all, chosen_.is_set() ? scatter(all, chosen_, squeeze(value, 0)) : Tensor(value));
    kept_.push_back(all);
  }

  /// Makes another entry return one stream to zeros, in all that was kept so far.
  constexpr void reset(const Entry& entry, const Operand& stream) const {
    const Attribution here(stream);
    for (const State& all : kept_) entry.write(all, scatter(all, stream, full_like(at(all, 0, 0), 0)));
  }

private:
  std::optional<Entry> entry_;
  int64_t count_ = 0;
  Tensor chosen_;
  List<State> kept_;
};

} // namespace fh
