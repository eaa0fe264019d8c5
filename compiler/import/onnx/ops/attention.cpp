// Attention, its linear kinds, and rotary embeddings.
#include "compiler/import/onnx/call.h"

namespace fh::onnx {
namespace {

/// Gives [batch, T, heads, D] from [batch, heads, T, D], or from [batch, T, heads x D].
Tensor heads_of(const Call& c, int64_t input, std::string_view count) {
  const int64_t heads = c.integer(count, 0);
  require(c[input].rank() == 4 || (c[input].rank() == 3 && heads > 0), "it needs four axes, or three and ",
          count);
  return c[input].rank() == 4 ? swap_axes(c[input], 1, 2) : unflatten(c[input], 2, {heads, -1});
}

Tensor laid_out_as_input(const Call& c, const Tensor& heads) {
  return c[0].rank() == 4 ? swap_axes(heads, 1, 2) : flatten(heads, 2);
}

/// Gives the mask that is added to scores [batch, heads, T, S], or an unset tensor.
Tensor attention_bias(const Call& c, const Dim& queries, const Dim& keys,
                      const std::optional<Dim>& causal_from, DType dtype) {
  Tensor bias;
  const auto show_only = [&](const Tensor& visible) {
    bias = where(visible, bias.is_set() ? bias : c.model().full({}, 0, dtype), -infinity);
  };
  if (c.has(3)) {
    const bool chooses = c.element(3) == Element::boolean;
    const Tensor mask = pad(c[3], -1, 0, keys - c[3].extent(-1), chooses ? Literal(0) : Literal(-infinity));
    if (chooses)
      show_only(mask);
    else
      bias = convert(mask, dtype);
  }
  const Tensor places = c.model().range(0, keys);
  if (causal_from) show_only(places <= unsqueeze(c.model().range(*causal_from, *causal_from + queries), 1));
  if (c.has(6)) show_only(convert(places, i64) < along_axis(c[6], 0, 4));
  return bias;
}

/// Repeats each group of [batch, T, groups, D] for the heads that share it.
Tensor for_each_head(const Tensor& x, const Dim& heads) {
  const Tensor apart = unsqueeze(x, 3);
  return flatten(broadcast(apart, apart.type().with_extent(3, heads / x.extent(2).value()).shape), 2, 3);
}

Values attention_op(const Call& c) {
  c.ignore({"softmax_precision"});
  const Tensor queries = heads_of(c, 0, "q_num_heads");
  const auto with_past = [&](int64_t input, int64_t past) {
    const Tensor latest = heads_of(c, input, "kv_num_heads");
    return c.has(past) ? concat({swap_axes(c[past], 1, 2), latest}, 1) : latest;
  };
  const Tensor keys = with_past(1, 4);
  const Tensor values = with_past(2, 5);
  const double scale = c.real("scale", 1 / std::sqrt(static_cast<double>(queries.extent(-1).value())));
  const double cap = c.real("softcap", 0);
  const auto capped = [&](const Tensor& scores) { return cap > 0 ? cap * tanh(scores / cap) : scores; };
  std::optional<Dim> causal_from;
  if (c.flag("is_causal")) causal_from = c.has(4) ? c[4].extent(2) : Dim(0);
  const auto bias_with = [&](const std::optional<Dim>& from) {
    return attention_bias(c, queries.extent(1), keys.extent(1), from, queries.dtype());
  };

  // The DSL's causal queries are the last of the keys' positions. Other ones need a mask.
  const bool are_last = causal_from == keys.extent(1) - queries.extent(1);
  const Attention options{
      .causal = are_last, .mask = bias_with(are_last ? std::nullopt : causal_from), .scale = scale};
  const Tensor mixed =
      cap > 0 ? attention(queries, keys, values, options, capped) : attention(queries, keys, values, options);

  const int64_t mode = c.integer("qk_matmul_output_mode", 0);
  Tensor scores = einsum("bthd,bshd->bhts", queries, for_each_head(keys, queries.extent(2))) * scale;
  if (mode >= 1) scores = capped(scores);
  if (const Tensor bias = bias_with(causal_from); mode >= 2 && bias.is_set()) scores += bias;
  return {laid_out_as_input(c, mixed),
          swap_axes(keys, 1, 2),
          {swap_axes(values, 1, 2), c.element(2)},
          mode == 3 ? softmax(scores) : scores};
}

/// The state is a matrix [K, V] for each head. A step decays it, if the rule is gated, and adds the outer
/// product of the key and the value. The delta rule first subtracts what the state already gives for that
/// key.
Values linear_attention(const Call& c) {
  c.ignore({"chunk_size"});
  const std::string_view rule = c.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  const int64_t groups = c.integer("kv_num_heads");
  const auto by_step = [&](int64_t input, const Shape& heads) {
    return swap_axes(unflatten(c[input], 2, heads), 0, 1);
  };
  const Tensor keys = by_step(1, {groups, -1, 1});
  const Tensor values = by_step(2, {groups, 1, -1});
  const Tensor queries = by_step(0, {groups, Dim(c.integer("q_num_heads")) / groups, -1});
  const Tensor ones = c.model().full({keys.extent(0)}, 1, keys.dtype());
  const Tensor decays = rule.starts_with("gated") ? exp(by_step(4, {groups, -1, 1})) : ones;
  const Tensor rates = rule.ends_with("delta") ? by_step(5, {-1, 1, 1}) : ones;
  const Tensor initial =
      c.has(3) ? c[3]
               : c.model().full({keys.extent(1), groups, keys.extent(3), values.extent(4)}, 0, keys.dtype());
  const Step last =
      scan({initial}, {queries, keys, values, decays, rates}, [&](const Tensors& old, const Tensors& now) {
        const Tensor kept = old[0] * now[3];
        const Tensor news =
            rule.ends_with("delta") ? now[4] * (now[2] - sum(kept * now[1], -2, keep_axes)) : now[2];
        const Tensor state = kept + (now[1] * news);
        return Step{{state}, {matmul(now[0], state)}};
      });
  const double scale = c.real("scale", 0);
  const double factor = scale != 0 ? scale : 1 / std::sqrt(static_cast<double>(keys.extent(3).value()));
  return {flatten(swap_axes(last.outputs[0], 0, 1), 2) * factor,
          {last.carry[0], c.element(c.has(3) ? 3 : 0)}};
}

Tensor rotary_embedding(const Call& c) {
  const Tensor x = heads_of(c, 0, "num_heads");
  const int64_t stated = c.integer("rotary_embedding_dim", 0);
  const Dim rotated = stated != 0 ? Dim(stated) : x.extent(-1);
  const auto table = [&](int64_t input) {
    return unsqueeze(c.has(3) ? gather(c[input], c[3]) : c[input], -2);
  };
  const bool pairs_neighbours = c.flag("interleaved");
  const auto regrouped = [&](const Tensor& part, const Shape& from) {
    return pairs_neighbours ? flatten(swap_axes(unflatten(part, -1, from), -1, -2), -2) : part;
  };
  const Tensors parts = split(x, -1, {rotated, x.extent(-1) - rotated});
  const Tensor turned = nn::rope(regrouped(parts[0], {-1, 2}), {table(1), table(2)});
  return laid_out_as_input(c, concat({regrouped(turned, {2, -1}), parts[1]}, -1));
}

} // namespace

Definitions attention_ops() {
  return {{"Attention", attention_op},
          {"LinearAttention", linear_attention},
          {"RotaryEmbedding", rotary_embedding}};
}

} // namespace fh::onnx
