// What flash attention shares on every back end. All its forms go through the keys a tile at a time with an
// online softmax, so no score matrix is stored. All do grouped-query attention (GQA) a group at a time: with
// 14 query heads on 2 key heads, the 7 heads of a group go together, and its keys and values are read once.
#pragma once

#include "codegen/common/kernel.h"
#include "compiler/ir/properties.h"

namespace fhc {

inline constexpr double minus_infinity = -std::numeric_limits<double>::infinity();

/// What is known of an AttentionOp or an AttentionGradOp before any code is emitted.
class AttentionGeometry {
public:
  template <typename Op>
  static AttentionGeometry of(Op op) {
    return {{op.getQueries(), op.getKeys(), op.getValues(), op.getMask(), op.getSinks()},
            {op.getModifier(), op.getTerms()},
            op.getCausal(),
            op.getWindow(),
            op.getScaleAttr(),
            fhc::may_round(op)};
  }

  Dim group_count() const { return element_count(batch_shape) * groups; }
  /// Whether each score passes through a modifier or a mask, either of which may hide any key.
  bool changes_scores() const { return mask || modifier.block != nullptr; }

  struct Modifier {
    mlir::Block* block;
    SmallVector<Value> terms;
  };

  Value queries;
  Value keys;
  Value values;
  Value mask;
  Value sinks;
  Modifier modifier;
  bool causal;
  int64_t window;
  DType dtype;
  Shape batch_shape;
  Dim tokens;
  Dim key_count;
  int64_t groups;
  int64_t heads; ///< in each group
  int64_t key_width;
  int64_t value_width;
  double scale;
  bool may_round; ///< the compute type allows shorter floats

private:
  AttentionGeometry(std::array<Value, 5> operands, Modifier modifier, bool causal, int64_t window,
                    mlir::FloatAttr given_scale, bool may_round);
};

class Attention : public AttentionGeometry {
public:
  Attention(Kernel& kernel, const AttentionGeometry& geometry)
      : AttentionGeometry(geometry), kernel_(kernel) {}

  Val number(double value) const;

  /// The keys and values that some heads share, in one element of the batch.
  struct Group {
    Coordinates batch;
    Index number;
  };
  Group group(const Index& flat) const;

  /// Coordinates in a tensor that is shaped like the queries. `head` counts within the group.
  Coordinates of_head(const Group& group, const Index& token, const Index& head, const Index& last) const;
  /// Coordinates in a tensor that is shaped like the keys.
  static Coordinates of_key(const Group& group, const Index& key, const Index& last);
  struct Score {
    Val value;
    Val slope; ///< the derivative by the product; null unless the op is a backward pass with a modifier
  };
  /// Applies the op's modifier, and then its mask, to scaled products.
  Score score_of(Val product, const Group& group, const Index& token, const Index& head, const Index& key,
                 const Lanes& lanes) const;
  Val mask_at(const Group& group, const Index& token, const Index& head, const Index& key,
              const Lanes& lanes) const;
  /// Gives the factor that makes a query's weights add up to 1, with its sink. `total` is their sum so far,
  /// against `maximum`. A query that sees no key has a total of 0, and gets zeros.
  Val normaliser(Val maximum, Val total, const Group& group, const Index& head,
                 const Lanes& lanes = {}) const;

  /// The first key that the query at `position` sees.
  Index first_visible(const Index& position) const;

private:
  Coordinates of_score(const Group& group, const Index& token, const Index& head, const Index& key) const;

  Kernel& kernel_;
};

/// This maximum may drop a NaN. That is safe, because the exponential of the same score brings it back.
inline Val quick_max(Val a, Val b) { return select(a > b, a, b); }
/// Gives what to subtract before the exponential. Where nothing is visible yet, all weights come out as 0.
inline Val softmax_shift(Val maximum) { return select(eq(maximum, minus_infinity), 0, maximum); }
/// A masked value may be NaN, and 0 * NaN must not reach the sum.
inline Val add_if_weighted(Val weight, Val value, Val sum) {
  return select(eq(weight, 0), sum, mul_add(weight, value, sum));
}
/// Gives dS from a weight's gradient and the sum of dO * O. A hidden key gets zero, whatever its value holds.
inline Val score_gradient(Val weight, Val d_weight, Val alignment, Val slope) {
  const Val gradient = weight * (d_weight - alignment);
  return select(eq(weight, 0), 0, slope ? gradient * slope : gradient);
}

} // namespace fhc
