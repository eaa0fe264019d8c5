// What the CPU's forms of attention share.
#pragma once

#include "codegen/common/attention.h"
#include "codegen/cpu/kernel.h"
#include "codegen/cpu/microkernels/microkernel.h"

namespace fhc::cpu {

class Attention : public fhc::Attention {
public:
  /// `op` is an AttentionOp or an AttentionGradOp.
  template <typename Op>
  Attention(Kernel& kernel, Op op)
      : fhc::Attention(kernel, of(op)), kernel(kernel), lanes(kernel.target.lanes(dtype)) {}

  Val filled(double value) const { return number(value).spread(lanes); }

  /// Like `fold_vectors`, but unrolled for a head of ordinary width. Then the halves of a rotation and the
  /// groups of a quantized cache are told apart at compile time.
  Vals fold_head(int64_t width, const Vals& carried,
                 function_ref<Vals(Index, const Lanes&, const Vals&)> body) const;

  /// Copies rows of the keys or the values, with zeros up to a whole vector. Returns whether any is not
  /// finite.
  Val pack(Value tensor, const Group& group, const Index& first, const Index& count, const Buffer& into,
           int64_t row_stride) const;

  Kernel& kernel;
  int64_t lanes;
};

/// Prefill has many tokens, and its lanes run across queries.
void emit_prefill(const Attention& attention, Value result);
/// Decoding has one token. Its lanes run along a head, and its tasks split the keys.
void emit_decode(const Attention& attention, Value result);

} // namespace fhc::cpu
