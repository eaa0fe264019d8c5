// What the GPU's forms of attention share: one block's work on one group. The group's queries are numbered by
// token and then by head, so that its heads share each tile of keys.
#pragma once

#include "codegen/common/attention.h"
#include "codegen/cuda/attention/tiles.h"

namespace fhc::cuda {

inline Dim queries_in_group(const AttentionGeometry& a) { return a.tokens * a.heads; }

/// The running softmax of a thread's rows. Each total covers the thread's own columns alone, until `finish`.
struct OnlineSoftmax {
  Vals maxima;
  Vals totals;

  /// From the front of what a loop carries.
  static OnlineSoftmax take(Vals& carried, const Tiles& tiles);
  Vals carried_with(const Vals& rest = {}) const;

  /// Turns scores into weights. Returns, for each row, the factor by which the earlier weights shrink.
  Vals advance(Fragment& scores, const Tiles& tiles);
  /// Makes it that of whole rows, and returns their sums.
  Vals finish(const Tiles& tiles, Vals sums = {});
};

class AttentionBlock : public Attention {
public:
  AttentionBlock(Kernel& kernel, const AttentionGeometry& geometry, const TileShape& shape)
      : Attention(kernel, geometry), kernel(kernel), cores_(Tiles::make(kernel, dtype, shape)) {}

  const Tiles& tiles() const { return *cores_; }

  /// All that follows works on this group.
  void enter_group(const Index& flat);
  enum class Rows : uint8_t { queries, keys };
  /// A task is a group and a tile of its rows. Those with the most to see come first.
  void for_each_task(Rows kind, function_ref<void(const Range& rows)> body);

  /// Numbers a query among those of all groups.
  Index slot_of(const Index& query) const;
  Coordinates query_at(const Index& query, const Index& along) const;
  Coordinates key_at(const Index& key, const Index& along) const { return of_key(group_, key, along); }

  /// Of tensors that are shaped like the queries, and like the keys.
  Tiles::Source by_query(Value tensor, double factor = 1) const;
  Tiles::Source by_key(Value tensor) const;
  void store_by_query(Value result, const Range& rows, ArrayRef<Val> sums) const;
  void store_by_key(Value result, const Range& rows, ArrayRef<Val> sums) const;

  /// All that causality and the window leave. They may be none.
  Range keys_seen_by(const Range& some_queries) const;
  Range queries_that_see(const Range& some_keys) const;

  /// The scores of a tile, from its products: minus infinity where a key is hidden, and past the last column.
  Fragment scores(Fragment products, Rows kind, const Range& rows, const Range& columns) const;
  OnlineSoftmax empty_softmax() const;

  Kernel& kernel;

private:
  /// Among the keys. It is negative for a query that comes before them all.
  Index position_of(const Index& query) const;
  Range between(Val first, Val end) const;
  Val with_mask(Val product, const Index& query, const Index& key) const;

  std::unique_ptr<Tiles> cores_;
  Index flat_group_;
  Group group_;
};

} // namespace fhc::cuda
