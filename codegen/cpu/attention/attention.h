// What the CPU's forms of attention share.
//
// Prefill and decoding give a query the same bits, whichever other queries a call has. Both cut the keys into
// tiles at the same positions of the text, and both add in this order:
//
//   a score           its products, from the first channel on
//   a tile's weights  e^(score - the tile's own maximum)
//   a tile's total    one sum for each lane of a vector of keys, and then a tree over those
//   a tile's sums     weights times values, from zero and from the first key on
//   the tiles         from the first on, by `Merge`
//
// A key that a query does not see adds zeros, which changes nothing.
#pragma once

#include "codegen/common/attention.h"
#include "codegen/cpu/kernel.h"
#include "codegen/cpu/microkernels/microkernel.h"

namespace fhc::cpu {

struct KeyTile {
  Index first;
  Index count;
};

/// One step of the online softmax, which adds a tile to those before it.
struct Merge {
  static Merge of(Val old_maximum, Val tile_maximum);

  Val operator()(Val so_far, Val of_tile) const { return mul_add(gain, of_tile, so_far * decay); }
  /// A tile that has no weight beside the others may have masked values that are not finite.
  Val carefully(Val so_far, Val of_tile) const { return add_if_weighted(gain, of_tile, so_far * decay); }

  Val maximum; ///< of both
  Val decay;   ///< for the earlier tiles
  Val gain;    ///< for this tile
};

class Attention : public fhc::Attention {
public:
  /// `op` is an AttentionOp or an AttentionGradOp.
  template <typename Op>
  Attention(Kernel& kernel, Op op)
      : fhc::Attention(kernel, of(op)), kernel(kernel), lanes(kernel.target.lanes(dtype)),
        product_tile(choose_product_tile()), tile_keys(8 * product_tile.rows) {
    if constexpr (std::is_same_v<Op, AttentionOp>)
      first_position_ = op.getFirstPosition() ? op.getFirstPosition().getValue() : Dim(0);
  }

  Val filled(double value) const { return number(value).spread(lanes); }

  /// Like `fold_vectors`, but unrolled for a head of ordinary width. Then the halves of a rotation and the
  /// groups of a quantized cache are told apart at compile time.
  Vals fold_head(int64_t width, const Vals& carried,
                 function_ref<Vals(Index, const Lanes&, const Vals&)> body) const;

  /// Copies rows of the keys or the values, with zeros up to a whole vector. Returns whether any is not
  /// finite.
  Val pack(Value tensor, const Group& group, const Index& first, const Index& count, const Buffer& into,
           int64_t row_stride) const;

  /// The keys from `first` up to `end`, in tiles. The first tile and the last may be short.
  struct KeyTiles {
    KeyTile operator[](const Index& number) const;

    Index count;
    Index first;
    Index keys;
    Index skipped; ///< The first tile lacks so many keys at its front.
    int64_t tile_keys;
  };
  KeyTiles key_tiles(const Index& first, const Index& end) const;

  Kernel& kernel;
  int64_t lanes;
  Microkernel product_tile; ///< Prefill multiplies so many keys with so many vectors of queries.
  int64_t tile_keys;

private:
  Microkernel choose_product_tile() const;

  /// This is the position of key 0 in the text, to which tiles are aligned. A backward pass has none, and
  /// begins its tiles at the first key that it needs.
  std::optional<Dim> first_position_;
};

/// Prefill has many tokens, and its lanes run across queries.
void emit_prefill(const Attention& attention, Value result);
/// Decoding has one token. Its lanes run along a head, and its tasks split the keys.
void emit_decode(const Attention& attention, Value result);

} // namespace fhc::cpu
