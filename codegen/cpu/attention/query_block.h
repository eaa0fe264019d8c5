// The online softmax of a block of one group's queries, with one query in each lane. For each tile of keys:
//
//   t = max scores    m' = max(m, t)    total = total e^(m - m') + e^(t - m') sum e^(scores - t)
//
// The sums of the values are merged like the totals.
//
// Everything is kept transposed: scores are [key, query]. Then products take their keys and values as
// scalars, just as those lie in memory, and the softmax never crosses lanes.
#pragma once

#include "codegen/cpu/attention/attention.h"

namespace fhc::cpu {

/// Rows in scratch, each of `width` elements.
struct Rows {
  Rows from(const Index& row) const { return {buffer.from(row * stride, buffer.dtype()), width, stride}; }

  Buffer buffer;
  int64_t width;
  int64_t stride;
};

class QueryBlock {
public:
  /// Makes room for `slots` blocks at once, of which `move_to` chooses one.
  explicit QueryBlock(const Attention& attention, int64_t slots = 1);

  const Microkernel& tile() const { return tile_; }
  int64_t tile_keys() const { return tile_keys_; }
  /// The number of lanes, and how many of them hold a query.
  int64_t size() const { return tile_.columns(); }
  const Index& count() const { return count_; }
  Index block_count() const { return ceil_div(indices_.of(a_.tokens * a_.heads), size()); }

  /// Room for a tile of keys or values.
  Rows key_rows(int64_t width) const { return rows(tile_keys_, width); }
  Rows rows(int64_t count, int64_t width) const;
  /// Room for [key, query], and for [element, query].
  Buffer per_key() const { return a_.kernel.scratch(a_.dtype, tile_keys_ * size()); }
  Buffer per_element(int64_t width) const {
    return a_.kernel.scratch(a_.dtype, round_up(width, tile_.rows) * size());
  }
  void clear(const Buffer& buffer, int64_t width) const;

  /// Blocks are counted through the tokens and, within each, the group's heads.
  void move_to(const Attention::Group& group, const Index& number, const Index& slot = 0);
  /// Packs the block's queries, and resets its maxima and totals.
  void begin() const;
  /// The coordinates of an element of a query in any tensor that is shaped like the queries.
  Coordinates coordinates(const Index& query, const Index& element) const;
  /// Fills [element, query] from such a tensor. Spare lanes repeat the last query.
  void transpose_in(Value tensor, double factor, const Buffer& into) const;
  /// Stores [element, query] as a result, each query times its factor.
  void transpose_out(const Buffer& from, function_ref<Val(Index)> factor, Value result) const;

  /// Skips the tiles that no query of these blocks sees.
  void for_each_key_tile(const Index& first_block, const Index& blocks,
                         function_ref<void(const KeyTile&)> body) const;
  /// Drops the keys that come after all of the block's queries.
  KeyTile visible_part(const KeyTile& keys) const;
  /// Returns whether a key is not finite.
  Val pack_keys(const Attention::Group& group, const KeyTile& keys) const;
  /// Runs `body` unless a boolean mask hides all these keys from the whole block. It gets whether the mask
  /// hides any, or null if that is not known.
  void unless_masked(const KeyTile& keys, function_ref<void(Val hides_some)> body) const;
  /// Fills `scores` from the packed keys, with -infinity where one is hidden.
  void score(const KeyTile& keys, Val hides_some) const;
  /// Turns scores into weights against the tile's own maxima, and merges its totals with the earlier ones.
  void update_softmax(const KeyTile& keys) const;

  /// Gives the factor that makes the weights of a query add up to 1. Spare lanes get any number.
  Val normaliser(const Index& query, const Lanes& lanes) const;

  /// result[key, query] = the sum over e of rows[key, e] * transposed[e, query]
  void multiply_rows(const Rows& rows, const Index& count, const Buffer& transposed,
                     const Buffer& result) const;
  /// sums[e, query] += the sum over keys of rows[key, e] * weights[key, query]. With `merges`, both sides
  /// first get the factors of the last `update_softmax`.
  void add_weighted_rows(const Rows& rows, const Index& count, Val has_non_finite, const Buffer& weights,
                         const Buffer& sums, bool merges) const;

private:
  const Attention& a_;
  IndexBuilder& indices_;
  Microkernel tile_;
  int64_t tile_keys_;

public:
  Rows keys;
  Buffer scores;                ///< [key, query]
  std::optional<Buffer> slopes; ///< If set, `score` leaves the modifier's slopes here, as [key, query].
  Buffer maxima;                ///< [query]
  Buffer totals;                ///< [query]
  Buffer tile_maxima;           ///< [query], of the last tile alone

private:
  /// Gives the query's position among the keys, which is negative if there are fewer keys than tokens.
  Index position_in_group(const Index& query) const {
    return (query / a_.heads) + indices_.of(a_.key_count - a_.tokens);
  }
  Index position_of(const Index& query) const { return position_in_group(first_ + query); }
  /// Gives the position just past the last key that a query at this position sees.
  Index end_for(const Index& position) const;
  Val scores_to_hide(const Index& place) const;
  void change_scores(const KeyTile& tile) const;
  void apply_causality(const KeyTile& tile) const;
  Val tile_total(const KeyTile& tile, const Index& lane) const;

  Buffer decays_;
  Buffer gains_;
  int64_t slot_size_;
  Buffer slots_; // each holds `maxima`, `totals`, and these:
  Buffer positions_;
  Buffer queries_; // [d, query]
  Attention::Group group_;
  Index first_;
  Index count_;
};

} // namespace fhc::cpu
