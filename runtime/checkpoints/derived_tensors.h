// Tensors that a checkpoint shows, but that none of its files holds as such: those that were renamed,
// those whose scales lie apart, stacks of experts that are joined, split or transposed, and those into which
// a low-rank adapter is merged as they are read.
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

/// Each of the values multiplies one tile of a matrix; see scaled_tensors.h.
struct TensorScales {
  TensorView values;
  int64_t tile_rows = 1;
  int64_t tile_columns = 1;
};

struct TensorSource {
  struct Rows {
    int64_t first;
    int64_t count;
    int64_t step = 1;
  };

  /// Gives the tensor's type and shape. It has bytes only if they are those that are stored.
  TensorView listing(const std::string& name) const;

  TensorView stored;
  std::optional<LowRankUpdate> update;
  std::vector<TensorSource> experts; ///< If there are any, the tensor is a stack of these.
  std::optional<Rows> rows;          ///< If set, the tensor has only these rows of each stored matrix.
  std::optional<TensorScales> scales;
  bool is_transposed = false; ///< Each matrix of a stack is transposed, before any rows are taken.
};

/// The lists of tensors that these functions change are sorted by name, and stay so.
class DerivedTensors {
public:
  /// Gives null for a tensor that is listed as it is stored.
  const TensorSource* find(std::string_view name) const;
  TensorSource source_of(const TensorView& listed) const;

  /// Lists a tensor, in place of any of that name. It has bytes only if it is merely renamed.
  void put(std::vector<TensorView>& tensors, const std::string& name, TensorSource source);
  void remove(std::vector<TensorView>& tensors, const std::string& name);
  /// Follows a tensor whose name the caller has changed in the list.
  void rename(const std::string& old_name, const std::string& name);

private:
  std::map<std::string, TensorSource, std::less<>> sources_;
};

} // namespace fh::io
