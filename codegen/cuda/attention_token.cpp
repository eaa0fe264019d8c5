#include "codegen/cuda/attention_token.h"

#include "codegen/cuda/warp_tile.h"

#include <mlir/Dialect/LLVMIR/NVVMDialect.h>

namespace fhc::cuda {
namespace {

constexpr int64_t lanes_on_a_key = 4;
constexpr int64_t lanes_on_a_value = 8;
constexpr int64_t most_to_lead_values = 80; // registers

/// The elements of `a` and `b` in turns. They are bytes, or else halves.
Vals interleaved(Val a, Val b, bool are_bytes = false) {
  Builder& code = a.builder();
  const auto pick = [&](int64_t bytes) {
    return code.emit<mlir::NVVM::PermuteOp>(a.type(), a.value(), b.value(),
                                            code.constant(a.type(), bytes).value(),
                                            mlir::NVVM::PermuteMode::DEFAULT);
  };
  return {pick(are_bytes ? 0x5140 : 0x5410), pick(are_bytes ? 0x7362 : 0x7632)};
}

/// As f16. Below the byte 0x64, a byte counts up from 1024.
Vals widened_bytes(ArrayRef<Val> words) {
  Vals halves;
  for (const Val word : words) {
    Builder& code = word.builder();
    for (const Val biased : interleaved(word ^ 0x80808080, code.constant(word.type(), 0x64646464), true))
      halves.push_back(reinterpret(word.type(), reinterpret(code.ops.getF16Type(), biased) - (1024 + 128)));
  }
  return halves;
}

/// Of the 8 x 8 halves that the warp holds.
Val turned_over(Val word) {
  namespace LLVM = mlir::LLVM;
  return word.builder().emit<LLVM::InlineAsmOp>(
      word.type(), word.value(), "movmatrix.sync.aligned.m8n8.trans.b16 $0, $1;", "=r,r",
      /*has_side_effects=*/true, /*is_align_stack=*/false, LLVM::TailCallKind::None, LLVM::AsmDialectAttr(),
      mlir::ArrayAttr());
}

Index number_in_lane(Kernel& kernel, const Index& number, const Index& from) {
  Builder& code = kernel.code;
  const auto word = [&](const Index& x) { return narrow_position(kernel, x).value(); };
  const Val copy =
      code.emit<mlir::NVVM::ShflOp>(code.ops.getI32Type(), word(-1), word(number), word(from),
                                    word(warp_size - 1), mlir::NVVM::ShflKind::idx, mlir::UnitAttr());
  return kernel.indices.of(cast_to<mlir::arith::ExtUIOp>(code.ops.getI64Type(), copy));
}

Vals each_turned_over(const Vals& words) { return llvm::map_to_vector(words, turned_over); }

Vals in_chunk(const TokenOperand& operand, ArrayRef<Val> all, int64_t chunk) {
  const size_t count = all.size() / operand.chunks();
  return Vals(all.slice(chunk * count, count));
}

} // namespace

TokenOperand::TokenOperand(Value tensor, int64_t lanes_across, const Target& target)
    : Cached(tensor), lanes_across(lanes_across),
      run(has_bytes() ? 2 * least_scaled_run / lanes_across : 4 * per_word(dtype())),
      passes(target.allows_tf32 ? 1
                                : llvm::divideCeilSigned(exact_terms(product_type()), has_bytes() ? 1 : 2)) {}

Seat::Seat(Kernel& kernel)
    : warp(number_in_lane(kernel, kernel.warp, 0)),
      lane(digit_of(kernel, number_in_lane(kernel, kernel.lane, kernel.lane), 1, warp_size)),
      g(digit_of(kernel, lane, 4, 8)), t(digit_of(kernel, lane, 1, 4)) {}

TokenWarp::TokenWarp(Kernel& kernel, const AttentionGeometry& geometry, const Spans::Task& task)
    : Seat(kernel), kernel_(kernel), a_(kernel, geometry), task_(task), group_(a_.group(task.group)),
      keys_(a_.keys, lanes_on_a_key, kernel.target), values_(a_.values, lanes_on_a_value, kernel.target) {}

int64_t TokenWarp::registers(const AttentionGeometry& a, const Target& target) {
  const TokenOperand keys(a.keys, lanes_on_a_key, target);
  const TokenOperand values(a.values, lanes_on_a_value, target);
  const auto fetched = [](const TokenOperand& x) {
    return (keys_at_once * x.chunks() * x.chunk_width() / per_word(x.dtype()) / warp_size) +
           (2 * x.scale_count());
  };
  const int64_t query = keys.passes * keys.chunks() * keys.run / per_word(keys.product_type());
  return fetched(keys) + fetched(values) + query + (values.chunks() * values.run);
}

Index TokenWarp::channel_of(const Seat& seat, const Index& sum) const {
  return (sum / values_.run * values_.chunk_width()) + (seat.g * values_.run) + (sum % values_.run);
}

/// One warp computes each head's terms for the block.
TokenWarp::Query TokenWarp::share_query() const {
  IndexBuilder& indices = kernel_.indices;
  const DType dtype = keys_.product_type();
  const int64_t width = keys_.chunks() * keys_.chunk_width();
  const int64_t terms = keys_.passes * (keys_.has_bytes() ? 1 : 2);
  const int64_t stride = (width / per_word(dtype)) | 16; // Two terms then lie in different banks.
  const Buffer words = kernel_.shared(DType::i32, heads * terms * stride);
  const Buffer units = kernel_.shared(DType::f32, heads);
  const auto place = [&](const Index& head, const Index& term, const Index& channel) {
    return (((head * terms) + term) * stride) + (channel / per_word(dtype));
  };
  kernel_.code.when(indices.value(warp) < heads, [&] {
    const auto read = [&](const Index& along, const Lanes& lanes) {
      const Coordinates at = a_.of_head(group_, 0, task_.heads.at(warp), along);
      return kernel_.elements.at(a_.queries, at, lanes) * a_.scale;
    };
    const Index own = lane * vector_lanes;
    const int64_t at_once = warp_size * vector_lanes;
    Vals values;
    for (int64_t first = 0; first < width; first += at_once)
      values.append(lanes_in(read_run(kernel_, {own + first, first + at_once - vector_lanes, vector_lanes},
                                      a_.key_width, read)));
    const Val unit = dtype == DType::f16 ? fit_to_half(kernel_, values, 1, warp_size) : a_.number(1);
    kernel_.code.when(eq(indices.value(lane), 0), [&] { units.store(warp, unit); });
    for (int64_t first = 0; first < width; first += at_once) {
      const Vals some(ArrayRef(values).slice(first / warp_size, vector_lanes));
      kernel_.code.when(indices.value(own + first) < width, [&] {
        for (const auto [term, parts] : llvm::enumerate(split_into_terms(dtype, some, terms)))
          words.store_vector(place(warp, term, own + first), as_vector(parts));
      });
    }
  });
  kernel_.barrier();

  const Index head = digit_of(kernel_, g, 2, heads);
  const Index side = digit_of(kernel_, g, 1, 2);
  const Val has_own_scale = eq(indices.value(side), indices.value(t) >> 1);
  Query query{Fragment(keys_.passes), units.load(t)};
  for (const auto [pass, own] : llvm::enumerate(query.passes)) {
    for (int64_t chunk = 0; chunk < keys_.chunks(); ++chunk) {
      const Index term = keys_.has_bytes() ? pass : side + (2 * pass);
      const Val some =
          words.load_vector(place(head, term, keys_.run_in(chunk, t).first), keys_.run / per_word(dtype));
      own.append(lanes_in(keys_.has_bytes() ? select(has_own_scale, some, 0) : some));
    }
  }
  return query;
}

Fragment TokenWarp::fetch(const TokenOperand& operand, const Index& first) const {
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

/// Words as they were fetched, for `mma`. Only f32 needs more than one term.
Fragment TokenWarp::terms_of(const TokenOperand& operand, const Vals& words) const {
  if (operand.dtype() != DType::f32) return {operand.has_bytes() ? widened_bytes(words) : words};
  const Vals numbers =
      llvm::map_to_vector(words, [&](Val word) { return reinterpret(kernel_.code.ops.getF32Type(), word); });
  return split_into_terms(DType::f32, numbers, kernel_.target.allows_tf32 ? 1 : exact_terms(DType::f32));
}

Vals TokenWarp::scores(const Query& query, ArrayRef<Vals> keys, const Index& first) const {
  Vals result(2, a_.number(-0.0));
  for (int64_t chunk = 0; chunk < keys_.chunks(); ++chunk) {
    const Fragment upper = terms_of(keys_, in_chunk(keys_, keys[0], chunk));
    const Fragment lower = terms_of(keys_, in_chunk(keys_, keys[1], chunk));
    Vals sums(4, a_.number(0));
    const size_t steps = upper[0].size() / 2;
    for (size_t step = 0; step < steps; ++step)
      for (const Vals& pass : llvm::reverse(query.passes))
        for (size_t term = upper.size(); term-- > 0;)
          sums = multiply_fragments(keys_.product_type(), left_fragment(upper[term], lower[term], step),
                                    ArrayRef(pass).slice(2 * ((chunk * steps) + step), 2), sums);
    for (int64_t e = 0; e < 4; ++e) {
      const int64_t channel = (chunk * keys_.chunk_width()) + (e % 2 * Cached::least_scaled_run);
      Val& score = result[e / 2];
      score = keys_.has_bytes() ? mul_add(sums[e], keys_.scale_of(keys[2 + (e / 2)], channel), score)
                                : sums[e] + score;
    }
  }
  for (const int64_t half : {0, 1}) {
    const Index key = first + g + (half * 8);
    const Index last = task_.keys.last();
    Val score = result[half] * query.unit;
    if (a_.mask)
      score = a_.masked(score, group_, 0, task_.heads.at(t), clamp_position(kernel_, key, last), {});
    result[half] =
        select(narrow_position(kernel_, key) <= narrow_position(kernel_, last), score, minus_infinity);
  }
  return result;
}

SmallVector<Fragment, 2> TokenWarp::weight_columns(Vals weights, ArrayRef<Vals> scales, Val& unit) const {
  const DType dtype = values_.product_type();
  if (values_.has_bytes()) {
    Vals scaled; // by chunk, by key and by side
    for (int64_t i = 0; i < 4 * values_.chunks(); ++i) {
      const Val weight = weights[i / 2 % 2];
      const int64_t channel = (i / 4 * values_.chunk_width()) + (i % 2 * Cached::least_scaled_run);
      const Val product = weight * values_.scale_of(scales[i / 2 % 2], channel);
      scaled.push_back(a_.mask ? select(eq(weight, 0), 0, product) : product);
    }
    unit = fit_to_half(kernel_, scaled, heads, warp_size);
    SmallVector<Fragment, 2> chunks(values_.chunks());
    for (const Vals& term : split_into_terms(dtype, scaled, values_.passes))
      for (int64_t chunk = 0; chunk < values_.chunks(); ++chunk)
        chunks[chunk].push_back(each_turned_over(in_chunk(values_, term, chunk)));
    return chunks;
  }
  unit = a_.number(dtype == DType::f16 ? std::ldexp(1.0, -half_top) : 1);
  for (Val& weight : weights) weight = weight / unit;
  const Fragment terms = split_into_terms(dtype, weights, 2 * values_.passes);
  Fragment passes(values_.passes);
  for (const auto [pass, words] : llvm::enumerate(passes)) {
    for (const auto [high, low] : llvm::zip_equal(terms[2 * pass], terms[(2 * pass) + 1])) {
      // A tf32 crosses as two halves.
      const Vals turned = each_turned_over(interleaved(high, low));
      words.append(dtype == DType::f32 ? interleaved(turned[0], turned[1]) : turned);
    }
  }
  return SmallVector<Fragment, 2>(values_.chunks(), passes);
}

Vals TokenWarp::add_values(Vals sums, const Vals& weights, ArrayRef<Vals> values) const {
  const DType dtype = values_.product_type();
  const bool may_hide_poison = a_.mask && !values_.has_bytes();
  Val unit;
  const SmallVector<Fragment, 2> columns = weight_columns(weights, values.take_back(2), unit);
  // Each word has one channel, of one key or of two neighbours.
  Fragment lines(values.take_front(4));
  if (dtype != DType::f32) {
    lines.assign(2, {});
    for (const size_t i : {0, 1})
      for (const auto [even, odd] : llvm::zip_equal(values[2 * i], values[(2 * i) + 1]))
        lines[i].append(interleaved(even, odd, values_.has_bytes()));
  }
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

Fragment TokenWarp::add_keys(const Query& query, const Index& first, const Fragment& so_far,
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

Spans::Partial TokenWarp::attend() const {
  const Fragment empty = {{a_.number(minus_infinity), a_.number(0)},
                          Vals(values_.chunks() * values_.run, a_.number(0))};
  const Index begin = task_.keys.first + (warp * keys_at_once);
  const Index end = task_.keys.first + task_.keys.count;
  const int64_t stride = kernel_.warps() * keys_at_once;
  // A turn's loads start in the turn before it, so that the first ones need not wait for the query. Where
  // registers are scarce that goes for the keys alone.
  const bool values_lead = registers(a_, kernel_.target) <= most_to_lead_values;
  const auto with_loads = [&](Fragment state, const Index& first) {
    state.append(fetch(keys_, first));
    if (values_lead) state.append(fetch(values_, first));
    return state;
  };
  const auto over_own_keys = [&] {
    const Fragment start = with_loads(empty, begin);
    const Query query = share_query();
    const auto turn = [&](const Index& first, const Vals& carried) {
      Fragment state = shaped_like(start, carried);
      if (!values_lead) state.append(fetch(values_, first));
      const ArrayRef<Vals> loaded = ArrayRef(state).drop_front(empty.size());
      return flattened(with_loads(add_keys(query, first, state, loaded.take_front(4), loaded.drop_front(4)),
                                  first + stride));
    };
    return flattened(shaped_like(empty, kernel_.fold_from(begin, end, stride, flattened(start), turn)));
  };
  const Val has_keys = kernel_.indices.value(task_.keys.count) > 0;
  const Fragment result =
      shaped_like(empty, kernel_.code.branch(has_keys, over_own_keys, [&] { return flattened(empty); }));
  return {result[0][0], kernel_.combine_lanes(result[0][1], std::plus<>(), heads), as_vector(result[1])};
}

} // namespace fhc::cuda
