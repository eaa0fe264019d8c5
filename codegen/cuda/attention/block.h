// What all GPU attention kernels share: the online softmax, masking, and one block's work on one group of
// heads.
//
// In grouped-query attention (GQA) a group is the query heads that share one head of keys and values. A
// group's queries are numbered by token and then by head, so one tile of keys serves all its heads. With 4
// heads in a group, a tile of 64 rows holds 16 tokens.
#pragma once

#include "codegen/common/attention.h"
#include "codegen/cuda/attention/tiles.h"

namespace fhc::cuda {

inline Dim queries_in_group(const AttentionGeometry& a) { return a.tokens * a.heads; }

/// The online softmax of a thread's rows: the running maximum of the scores, and the running total of their
/// exponentials. Until `finish`, each total covers only the thread's own columns.
struct OnlineSoftmax {
  Vals maxima;
  Vals totals;

  /// Removes the softmax's state from the front of a loop's carried values.
  static OnlineSoftmax take(Vals& carried, const Tiles& tiles);
  Vals carried_with(const Vals& rest = {}) const;

  /// Turns scores into weights. Returns, for each row, the factor by which the earlier weights shrink.
  Vals advance(Fragment& scores, const Tiles& tiles);
  /// Combines the state of all threads that share a row, and returns the weighted sums of whole rows.
  Vals finish(const Tiles& tiles, Vals sums = {});
};

class AttentionBlock : public Attention {
public:
  AttentionBlock(Kernel& kernel, const AttentionGeometry& geometry, const TileShape& shape)
      : Attention(kernel, geometry), kernel(kernel), cores_(Tiles::make(kernel, dtype, shape)) {}

  const Tiles& tiles() const { return *cores_; }

  /// Selects the group of heads that later calls work on.
  void enter_group(const Index& flat);
  enum class Rows : uint8_t { queries, keys };
  /// A task is one group and one tile of its rows. Tasks with the most visible columns start first.
  void for_each_task(Rows kind, function_ref<void(const Range& rows)> body);

  /// Gives a query's number among the queries of all groups.
  Index slot_of(const Index& query) const;
  Coordinates query_at(const Index& query, const Index& along) const;
  Coordinates key_at(const Index& key, const Index& along) const { return of_key(group_, key, along); }

  /// These read and write tensors that are shaped like the queries, or like the keys.
  Tiles::Source by_query(Value tensor, double factor = 1) const;
  Tiles::Source by_key(Value tensor) const;
  void store_by_query(Value result, const Range& rows, ArrayRef<Val> sums) const;
  void store_by_key(Value result, const Range& rows, ArrayRef<Val> sums) const;

  /// These give the range that the causal mask and the window leave visible, which may be empty.
  Range keys_seen_by(const Range& some_queries) const;
  Range queries_that_see(const Range& some_keys) const;

  /// Turns a tile's products into scores, which are minus infinity for hidden keys and past the last column.
  /// `slopes` gets the slope of each in its product, which is null without a modifier.
  Fragment scores(Fragment products, Rows kind, const Range& rows, const Range& columns,
                  Fragment* slopes = nullptr) const;
  /// Gives, for each of this thread's rows, the factor that makes its weights add up to 1.
  Vals normalisers(const OnlineSoftmax& softmax, const Range& rows) const;
  OnlineSoftmax empty_softmax() const;

  Kernel& kernel;

private:
  /// Gives a query's position among the keys, which is negative if the query comes before all of them.
  Index position_of(const Index& query) const;
  Range between(Val first, Val end) const;
  Score score_at(Val product, const Index& query, const Index& key) const;

  std::unique_ptr<Tiles> cores_;
  Index flat_group_;
  Group group_;
};

} // namespace fhc::cuda
