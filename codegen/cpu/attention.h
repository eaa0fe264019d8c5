// What the two forms of attention share. Both go through the keys a tile at a time with a running
// softmax, so no score matrix is stored; and both treat the heads of one group together, so that its keys
// and values are read once.
#pragma once

#include "codegen/cpu/kernel.h"
#include "codegen/cpu/register_tile.h"

namespace fhc::cpu {

inline constexpr double minus_infinity = -std::numeric_limits<double>::infinity();

class Attention {
public:
  /// Of an AttentionOp or an AttentionGradOp.
  template <typename Op>
  Attention(Kernel& kernel, Op op)
      : Attention(kernel, {op.getQueries(), op.getKeys(), op.getValues(), op.getMask()}, op.getCausal(),
                  op.getWindow(), op.getScaleAttr()) {}

  Val number(double value) const;
  Val filled(double value) const { return number(value).spread(lanes); }

  /// The keys and values that some heads share, in one element of the batch.
  struct Group {
    Coordinates batch;
    Index number;
  };
  Dim group_count() const { return element_count(batch_shape) * groups; }
  Group group(const Index& flat) const;

  /// Coordinates in a tensor that is shaped like the queries. `head` counts within the group.
  Coordinates of_head(const Group& group, const Index& token, const Index& head, const Index& last) const;
  /// Scores along `key`, after the op's mask operand.
  Val masked(Val scores, const Group& group, const Index& token, const Index& head, const Index& key,
             const Lanes& lanes) const;

  /// Copies rows of the keys or the values, with zeros up to a whole vector. Returns whether any is not
  /// finite.
  Val stage(Value tensor, const Group& group, const Index& first, const Index& count, const Buffer& into,
            int64_t row_stride) const;

  /// The first key that the query at `position` sees.
  Index first_visible(const Index& position) const;

  Kernel& kernel;
  Value queries;
  Value keys;
  Value values;
  Value mask;
  bool causal;
  int64_t window;
  DType dtype;
  int64_t lanes;
  Shape batch_shape;
  Dim tokens;
  Dim key_count;
  int64_t groups;
  int64_t heads; ///< in each group
  int64_t key_width;
  int64_t value_width;
  double scale;

private:
  Attention(Kernel& kernel, std::array<Value, 4> operands, bool causal, int64_t window,
            mlir::FloatAttr given_scale);
};

/// Loses a NaN, which the exponential of the same score brings back.
inline Val quick_max(Val a, Val b) { return select(a > b, a, b); }
/// What to subtract before the exponential. Where nothing is visible yet, all weights come out as 0.
inline Val softmax_shift(Val maximum) { return select(eq(maximum, minus_infinity), 0, maximum); }
/// So that a query that sees nothing gives zeros.
inline Val reciprocal_or_zero(Val total) { return select(eq(total, 0), 0, 1 / total); }
/// A masked value may be NaN, and 0 * NaN must not reach the sum.
inline Val add_if_weighted(Val weight, Val value, Val sum) {
  return select(eq(weight, 0), sum, mul_add(weight, value, sum));
}

/// For many tokens: lanes run across queries.
void emit_attention_blocks(const Attention& attention, Value result);
/// For one token: lanes run along a head, and tasks split the keys.
void emit_attention_step(const Attention& attention, Value result);

} // namespace fhc::cpu
