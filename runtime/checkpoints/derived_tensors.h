// Tensors that a checkpoint shows, but that none of its files holds as such: those that were renamed, and
// those into which a low-rank adapter is merged as they are read.
#pragma once

#include "runtime/support/tensor.h"

#include <map>

namespace fh::io {

/// Adds scale * B A, or its transpose, to a matrix. A is [rank, inputs...] and B is [outputs, rank].
struct LowRankUpdate {
  TensorView a;
  TensorView b;
  double scale = 1;
  bool is_transposed = false;

  bool fits(const Shape& weight) const;
  /// The sum is f32 whatever floats `weight` has, since 16 bits would round much of a small update away.
  std::vector<std::byte> added_to(const TensorView& weight) const;
};

struct TensorSource {
  TensorView stored;
  std::optional<LowRankUpdate> update;
};

/// The lists of tensors that these functions change are sorted by name, and stay so.
class DerivedTensors {
public:
  /// Gives null for a tensor that is neither renamed nor updated.
  const TensorSource* find(std::string_view name) const;
  TensorSource source_of(const TensorView& listed) const;

  /// Lists a tensor, in place of any of that name. One with an update is listed without bytes.
  void put(std::vector<TensorView>& tensors, const std::string& name, TensorSource source);
  void remove(std::vector<TensorView>& tensors, const std::string& name);

private:
  std::map<std::string, TensorSource, std::less<>> sources_;
};

} // namespace fh::io
