#include "codegen/cuda/attention/decode.h"

#include <mlir/Dialect/LLVMIR/NVVMDialect.h>

namespace fhc::cuda {
namespace {

/// Converts signed bytes to f16. The f16 whose high byte is 0x64 and whose low byte is b equals 1024 + b.
Vals widened_bytes(ArrayRef<Val> words) {
  Vals halves;
  for (const Val word : words) {
    Builder& code = word.builder();
    for (const Val biased : interleaved(word ^ 0x80808080, code.constant(word.type(), 0x64646464), true))
      halves.push_back(reinterpret(word.type(), reinterpret(code.ops.getF16Type(), biased) - (1024 + 128)));
  }
  return halves;
}

/// Gives the value that `number` has in the lane `from`, by a shuffle.
Index number_in_lane(Kernel& kernel, const Index& number, const Index& from) {
  Builder& code = kernel.code;
  const auto word = [&](const Index& x) { return narrow(kernel.indices, x).value(); };
  const Val copy =
      code.emit<mlir::NVVM::ShflOp>(code.ops.getI32Type(), word(-1), word(number), word(from),
                                    word(warp_size - 1), mlir::NVVM::ShflKind::idx, mlir::UnitAttr());
  return widen(kernel.indices, copy);
}

} // namespace

DecodeOperand::DecodeOperand(Value tensor, int64_t lanes_across, bool may_round)
    : Cached(tensor), lanes_across(lanes_across),
      run(has_bytes() ? 2 * least_scaled_run / lanes_across : 4 * per_word(dtype())),
      passes(may_round ? 1 : llvm::divideCeilSigned(exact_terms(product_type()), has_bytes() ? 1 : 2)) {}

ThreadIds::ThreadIds(Kernel& kernel)
    : warp(number_in_lane(kernel, kernel.warp, 0)),
      lane(digit_of(kernel, number_in_lane(kernel, kernel.lane, kernel.lane), 1, warp_size)),
      g(digit_of(kernel, lane, 4, 8)), t(digit_of(kernel, lane, 1, 4)) {}

DecodeWarp::DecodeWarp(Kernel& kernel, const AttentionGeometry& geometry, const SplitKV::Task& task)
    : ThreadIds(kernel), kernel_(kernel), a_(kernel, geometry), task_(task), group_(a_.group(task.group)),
      keys_(a_.keys, lanes_on_a_key, a_.may_round), values_(a_.values, lanes_on_a_value, a_.may_round) {}

DecodeWarp::Budget DecodeWarp::budget(const AttentionGeometry& a) {
  const DecodeOperand keys(a.keys, lanes_on_a_key, a.may_round);
  const DecodeOperand values(a.values, lanes_on_a_value, a.may_round);
  const auto fetched = [](const DecodeOperand& x) {
    return (keys_at_once * x.chunks() * x.chunk_width() / per_word(x.dtype()) / warp_size) +
           (2 * x.scale_count());
  };
  const int64_t query = keys.passes * keys.chunks() * keys.run / per_word(keys.product_type());
  const int64_t kept = fetched(keys) + fetched(values) + query + (values.chunks() * values.run);
  // A thread has 128 registers with two resident blocks, and 255 with one. Computing an operand, or splitting
  // it into terms, takes many more than loading it does.
  const bool is_plain = keys.dtype() != a.dtype && values.dtype() != a.dtype && !a.changes_scores();
  if (is_plain && kept <= 80) return {2, true};
  if (is_plain && kept <= 96 && values.has_bytes()) return {2, false};
  return {kept <= 192 ? 1 : 0, kept <= 128};
}

Index DecodeWarp::channel_of(const ThreadIds& ids, const Index& sum) const {
  return (sum / values_.run * values_.chunk_width()) + (ids.g * values_.run) + (sum % values_.run);
}

Fragment DecodeWarp::fetch(const DecodeOperand& operand, const Index& first) const {
  const auto key_at = [&](const Index& offset) {
    return clamp_position(kernel_, first + offset, task_.keys.last());
  };
  const bool are_keys = &operand == &keys_;
  const SmallVector<Index> rows = {key_at(g), key_at(g + 8)};
  SmallVector<Index> lines = rows;
  if (!are_keys) lines = {key_at(t * 2), key_at((t * 2) + 1), key_at((t * 2) + 8), key_at((t * 2) + 9)};
  Fragment fetched;
  for (const Index& key : lines) {
    const auto read = [&](const Index& along, const Lanes& lanes) {
      return operand.bits(kernel_, Attention::of_key(group_, key, along), lanes);
    };
    Vals& words = fetched.emplace_back();
    for (int64_t chunk = 0; chunk < operand.chunks(); ++chunk)
      words.append(
          words_in(read_run(kernel_, operand.run_in(chunk, are_keys ? t : g), operand.width(), read)));
  }
  for (const Index& key : rows) fetched.push_back(operand.scales(kernel_, Attention::of_key(group_, key, 0)));
  return fetched;
}

/// Converts fetched words to operands of `mma`. Only f32 needs more than one term.
Fragment DecodeWarp::terms_of(const DecodeOperand& operand, const Vals& words) const {
  if (operand.dtype() != DType::f32) return {operand.has_bytes() ? widened_bytes(words) : words};
  const Vals numbers =
      llvm::map_to_vector(words, [&](Val word) { return reinterpret(kernel_.code.ops.getF32Type(), word); });
  return split_into_terms(DType::f32, numbers, a_.may_round ? 1 : exact_terms(DType::f32));
}

Fragment DecodeWarp::add_keys(const Query& query, const Index& first, const Fragment& so_far,
                              ArrayRef<Vals> keys, ArrayRef<Vals> values) const {
  Vals weights = scores(query, keys, first);
  const Val own = larger_number(so_far[0][0], larger_number(weights[0], weights[1]));
  const Val maximum = kernel_.combine_lanes(own, larger_number, heads);
  const Val shift = softmax_shift(maximum);
  const Val decay = quick_exp(so_far[0][0] - shift);
  for (Val& weight : weights) weight = quick_exp(weight - shift);
  const Vals decayed = llvm::map_to_vector(so_far[1], [&](Val sum) { return sum * decay; });
  return {{maximum, mul_add(so_far[0][1], decay, weights[0] + weights[1])},
          add_values(decayed, weights, values)};
}

SplitKV::Partial DecodeWarp::attend() const {
  const Fragment empty = {{a_.number(minus_infinity), a_.number(0)},
                          Vals(values_.chunks() * values_.run, a_.number(0))};
  const Index begin = task_.keys.first + (warp * keys_at_once);
  const Index end = task_.keys.first + task_.keys.count;
  const int64_t stride = kernel_.warps() * keys_at_once;
  // Loads are prefetched one iteration ahead, so the first ones need not wait for the query.
  const bool values_lead = budget(a_).values_lead;
  const auto with_loads = [&](Fragment state, const Index& first) {
    state.append(fetch(keys_, first));
    if (values_lead) state.append(fetch(values_, first));
    return state;
  };
  const auto over_own_keys = [&] {
    const Fragment start = with_loads(empty, begin);
    const Query query = share_query();
    const auto iteration = [&](const Index& first, const Vals& carried) {
      Fragment state = shaped_like(start, carried);
      if (!values_lead) state.append(fetch(values_, first));
      const ArrayRef<Vals> loaded = ArrayRef(state).drop_front(empty.size());
      return flattened(with_loads(add_keys(query, first, state, loaded.take_front(4), loaded.drop_front(4)),
                                  first + stride));
    };
    return flattened(shaped_like(empty, kernel_.fold_from(begin, end, stride, flattened(start), iteration)));
  };
  const Val has_keys = kernel_.indices.value(task_.keys.count) > 0;
  const Fragment result =
      shaped_like(empty, kernel_.code.branch(has_keys, over_own_keys, [&] { return flattened(empty); }));
  return {result[0][0], kernel_.combine_lanes(result[0][1], std::plus<>(), heads), vector_from(result[1])};
}

} // namespace fhc::cuda
