"""GPT-2 and BERT as the peers run them: at fixed sizes, and with no more ops than they need.

`fused` puts ONNX Runtime's own attention into an export, as its optimizer for transformers would.
"""

from typing import Any

import torch
from torch.nn import functional


def attend(packed: Any, heads: int, cache: Any = (), **masks: Any) -> Any:
    """`packed` is [1, T, 3 width]. The last T rows of the cache's keys and values are written."""
    queries, keys, values = (x.unflatten(-1, (heads, -1)).transpose(1, 2) for x in packed.chunk(3, -1))
    if cache:
        for history, latest in zip(cache, (keys, values), strict=True):
            history[:, :, -latest.shape[2] :] = latest
        keys, values = cache
    return functional.scaled_dot_product_attention(queries, keys, values, **masks).transpose(1, 2).flatten(2)


class CachedAttention(torch.autograd.Function):  # type: ignore[misc]
    """An export takes only the shapes from `forward`."""

    @staticmethod
    def forward(_: Any, packed: Any, keys: Any, values: Any, heads: int, count: int) -> Any:
        return packed.chunk(3, -1)[0].clone(), keys.clone(), values.clone()

    @staticmethod
    def symbolic(graph: Any, packed: Any, keys: Any, values: Any, heads: int, count: int) -> Any:
        absent = graph.op("prim::Constant").setType(torch.OptionalType.ofTensor())
        sizes = [
            graph.op("Constant", value_t=torch.tensor(x, dtype=torch.int32)) for x in ([count - 1], count)
        ]
        operands = [packed, absent, absent, keys, values, *sizes]
        name = "com.microsoft::GroupQueryAttention"
        results = graph.op(name, *operands, num_heads_i=heads, kv_num_heads_i=heads, outputs=3)
        *rows, width = packed.type().sizes()
        types = [packed.type().with_sizes([*rows, width // 3]), keys.type(), values.type()]
        return tuple(x.setType(each) for x, each in zip(results, types, strict=True))


class MaskedAttention(torch.autograd.Function):  # type: ignore[misc]
    """With the projection before it."""

    @staticmethod
    def forward(_: Any, x: Any, weight: Any, bias: Any, mask: Any, heads: int) -> Any:
        return x.clone()

    @staticmethod
    def symbolic(graph: Any, x: Any, weight: Any, bias: Any, mask: Any, heads: int) -> Any:
        return graph.op("com.microsoft::Attention", x, weight, bias, mask, num_heads_i=heads).setType(
            x.type()
        )


class Gpt2(torch.nn.Module):  # type: ignore[misc]
    """Gives the last token's logits. The caches have a row for each token so far."""

    def __init__(self, model: Any, past: int, fused: bool = False) -> None:
        super().__init__()
        self.body, self.head, self.past, self.fused = model.transformer, model.lm_head, past, fused

    def forward(self, tokens: Any, *caches: Any) -> Any:
        heads, count = self.body.config.n_head, self.past + int(tokens.shape[1])
        x = self.body.wte(tokens) + self.body.wpe.weight[self.past : count]
        written = []
        for layer, keys, values in zip(self.body.h, caches[::2], caches[1::2], strict=True):
            packed = layer.attn.c_attn(layer.ln_1(x))
            if self.fused:
                mixed, *cache = CachedAttention.apply(packed, keys, values, heads, count)
                written += cache
            else:
                mixed = attend(packed, heads, (keys, values), is_causal=self.past == 0)
            x = x + layer.attn.c_proj(mixed)
            x = x + layer.mlp.c_proj(functional.gelu(layer.mlp.c_fc(layer.ln_2(x)), approximate="tanh"))
        return self.head(self.body.ln_f(x[:, -1])), *written


class Bert(torch.nn.Module):  # type: ignore[misc]
    """Gives the mean over the text's tokens, and the hidden states."""

    def __init__(self, model: Any, fused: bool = False) -> None:
        super().__init__()
        self.body, self.fused = model, fused
        own = [layer.attention.self for layer in model.encoder.layer]
        self.weights = torch.nn.ParameterList(
            torch.cat([x.query.weight, x.key.weight, x.value.weight]).T.contiguous() for x in own
        )
        self.biases = torch.nn.ParameterList(torch.cat([x.query.bias, x.key.bias, x.value.bias]) for x in own)

    def forward(self, tokens: Any, segments: Any, mask: Any) -> Any:
        heads, tables = self.body.config.num_attention_heads, self.body.embeddings
        x = tables.word_embeddings(tokens) + tables.token_type_embeddings(segments)
        x = tables.LayerNorm(x + tables.position_embeddings.weight[: int(tokens.shape[1])])
        for layer, weight, bias in zip(self.body.encoder.layer, self.weights, self.biases, strict=True):
            if self.fused:
                mixed = MaskedAttention.apply(x, weight, bias, mask, heads)
            else:
                mixed = attend(
                    functional.linear(x, weight.T, bias), heads, attn_mask=mask[:, None, None] != 0
                )
            x = layer.attention.output(mixed, x)
            x = layer.output(layer.intermediate(x), x)
        return (x * mask[..., None]).sum(1) / mask.sum(1, keepdim=True), x


class Classifier(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.body = model.to(memory_format=torch.channels_last)

    def forward(self, images: Any) -> Any:
        return (self.body(images),)
