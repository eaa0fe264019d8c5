// The second product of decode attention: the weighted sums P V of one token.
#include "codegen/cuda/attention/decode.h"
#include "codegen/cuda/gemm/warp_tile.h"

namespace fhc::cuda {
namespace {

/// Transposes 8 x 8 matrices of 16-bit elements across the warp. Each word is a lane's part of one matrix.
Vals transposed_8x8(ArrayRef<Val> words) {
  namespace LLVM = mlir::LLVM;
  return llvm::map_to_vector(words, [](Val word) {
    return word.builder().emit<LLVM::InlineAsmOp>(
        word.type(), word.value(), "movmatrix.sync.aligned.m8n8.trans.b16 $0, $1;", "=r,r",
        /*has_side_effects=*/true, /*is_align_stack=*/false, LLVM::TailCallKind::None, LLVM::AsmDialectAttr(),
        mlir::ArrayAttr());
  });
}

} // namespace

SmallVector<Fragment, 2> DecodeWarp::weight_columns(Vals weights, ArrayRef<Vals> scales, Val& unit) const {
  const DType dtype = values_.product_type();
  if (values_.has_bytes()) {
    Vals scaled; // The order is by chunk, then by key, then by scale.
    for (int64_t i = 0; i < 4 * values_.chunks(); ++i) {
      const Val weight = weights[i / 2 % 2];
      const int64_t channel = (i / 4 * values_.chunk_width()) + (i % 2 * Cached::least_scaled_run);
      const Val product = weight * values_.scale_of(scales[i / 2 % 2], channel);
      scaled.push_back(a_.changes_scores() ? select(eq(weight, 0), 0, product) : product);
    }
    unit = fit_to_half(kernel_, scaled, heads, warp_size);
    SmallVector<Fragment, 2> chunks(values_.chunks());
    for (const Vals& term : split_into_terms(dtype, scaled, values_.passes))
      for (int64_t chunk = 0; chunk < values_.chunks(); ++chunk)
        chunks[chunk].push_back(transposed_8x8(values_.in_chunk(term, chunk)));
    return chunks;
  }
  unit = a_.number(dtype == DType::f16 ? std::ldexp(1.0, -half_top) : 1);
  for (Val& weight : weights) weight = weight / unit;
  const Fragment terms = split_into_terms(dtype, weights, 2 * values_.passes);
  Fragment passes(values_.passes);
  for (const auto [pass, words] : llvm::enumerate(passes)) {
    for (const auto [high, low] : llvm::zip_equal(terms[2 * pass], terms[(2 * pass) + 1])) {
      // `movmatrix` moves 16-bit elements, so a tf32 is transposed as two halves.
      const Vals transposed = transposed_8x8(interleaved(high, low));
      words.append(dtype == DType::f32 ? interleaved(transposed[0], transposed[1]) : transposed);
    }
  }
  return SmallVector<Fragment, 2>(values_.chunks(), passes);
}

/// Regroups the values so that each word holds one channel, of one key or of two adjacent keys.
Fragment DecodeWarp::by_channel(const DecodeOperand& operand, ArrayRef<Vals> values) {
  if (operand.product_type() == DType::f32) return Fragment(values.take_front(4));
  Fragment lines(2);
  for (const size_t i : {0, 1})
    for (const auto [even, odd] : llvm::zip_equal(values[2 * i], values[(2 * i) + 1]))
      lines[i].append(interleaved(even, odd, operand.has_bytes()));
  return lines;
}

Vals DecodeWarp::add_values(Vals sums, const Vals& weights, ArrayRef<Vals> values) const {
  const DType dtype = values_.product_type();
  const bool may_hide_poison = a_.changes_scores() && !values_.has_bytes();
  Val unit;
  const SmallVector<Fragment, 2> columns = weight_columns(weights, values.take_back(2), unit);
  Fragment lines = by_channel(values_, values);
  Fragment marks;
  SmallVector<Fragment, 2> terms;
  for (Vals& line : lines) {
    if (may_hide_poison) marks.push_back(take_poison(dtype, line));
    terms.push_back(terms_of(values_, line));
  }
  const Val has_first_scale = kernel_.indices.value(g) < lanes_on_a_value / 2;
  for (size_t i = 0; i < sums.size(); i += 2) {
    const Fragment& passes = columns[i / values_.run];
    Vals parts(4, a_.number(0));
    Vals seen = parts;
    for (size_t k = 0; k < lines.size(); k += 2) {
      const auto multiply = [&](const Vals& near, const Vals& far, const Vals& right, Vals& onto) {
        onto = multiply_fragments(dtype, {near[i], near[i + 1], far[i], far[i + 1]},
                                  ArrayRef(right).slice(k, 2), onto);
      };
      if (may_hide_poison) multiply(marks[k], marks[k + 1], passes[0], seen);
      for (const Vals& pass : llvm::reverse(passes))
        for (size_t term = terms[k].size(); term-- > 0;)
          multiply(terms[k][term], terms[k + 1][term], pass, parts);
    }
    for (const size_t e : {0, 2}) {
      const Val part =
          values_.has_bytes() ? select(has_first_scale, parts[e], parts[e + 1]) : parts[e] + parts[e + 1];
      sums[i + (e / 2)] = mul_add(poisoned_by(seen[e], part), unit, sums[i + (e / 2)]);
    }
  }
  return sums;
}

} // namespace fhc::cuda
