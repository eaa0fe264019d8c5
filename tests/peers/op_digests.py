"""Runs the op cases of tests/codegen/cases in PyTorch, and records a digest of each output.

Usage: build/tests/bin/dump_cases | python op_digests.py [NEW_CASE...]

It records again the cases that tests/reference/digests.tsv has, and adds those that are named.

f32 is computed as f64, as the reference evaluator does it. Where fhc defines what PyTorch leaves open, such
as an integer division by zero, plain Python states the rule.
"""

import math
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F  # noqa: N812 (PyTorch's own convention)
from torch import Tensor

from op_signals import SIGNAL_BODIES

DTYPES = {
    "f64": torch.float64,
    "f32": torch.float64,
    "bf16": torch.bfloat16,
    "f16": torch.float16,
    "i8": torch.int8,
    "i32": torch.int32,
    "i64": torch.int64,
    "bool": torch.bool,
}


@dataclass
class Case:
    name: str
    parameters: dict[str, Tensor] = field(default_factory=dict)
    calls: list[tuple[dict[str, int], list[Tensor]]] = field(default_factory=list)
    sizes: dict[str, int] = field(default_factory=dict)  # of the call under way
    state: dict[str, Tensor] = field(default_factory=dict)


def read_cases() -> Iterator[Case]:
    stream, case = sys.stdin.buffer, Case("")
    while line := stream.readline():
        kind, *fields = line.decode().rstrip("\n").split("\t")
        if kind == "case":
            yield case
            case = Case(fields[0])
        elif kind == "call":
            case.calls.append(({name: int(value) for name, value in (f.split("=") for f in fields)}, []))
        else:
            dtype, shape = DTYPES[fields[1]], [int(extent) for extent in fields[2:]]
            wide = np.frombuffer(stream.read(8 * math.prod(shape)), "f8" if dtype.is_floating_point else "i8")
            tensor = torch.tensor(wide.reshape(shape))
            if kind == "parameter":
                case.parameters[fields[0]] = tensor
            else:
                case.calls[-1][1].append(tensor.to(dtype))
    yield case


def digest(parts: list[Tensor]) -> float:
    x = torch.cat([part.flatten() for part in parts])
    if x.is_floating_point():
        terms = x.double().asinh().nan_to_num(3.5, 7.25, -7.25)
    else:
        terms = x.long().fmod(1_000_003).double().sin()
    return float(terms @ torch.arange(1, len(terms) + 1, dtype=torch.float64).cos())


def float_arithmetic(_: Case, a: Tensor, b: Tensor) -> list[Tensor]:
    a = a[:, None]
    return [
        a + b,
        a - b,
        a * b,
        a / b,
        -b,
        b.abs(),
        b.floor(),
        b.round(),
        b.sqrt(),
        torch.where(a < b, a, b),
        a == b,
        a != b,
        a < b,
        a <= b,
        a > b,
        a >= b,
        b.isnan(),
    ]


def float_functions(_: Case, a: Tensor, b: Tensor) -> list[Tensor]:
    x, y = a.double()[:, None], b.double()
    results = [
        y.exp(),
        y.expm1(),
        y.log(),
        y.log1p(),
        y.tanh(),
        y.sigmoid(),
        y.erf(),
        y.sin(),
        y.cos(),
        x.pow(y),
        torch.maximum(x, y),
        torch.minimum(x, y),
    ]
    return [result.to(a.dtype) for result in results]


def integer_arithmetic(_: Case, a: Tensor, b: Tensor) -> list[Tensor]:
    a, bits = a[:, None], 8 * a.element_size()
    safe = torch.where((b == 0) | (b == -1), 1, b)
    quotient = torch.where(b == 0, 0, torch.where(b == -1, -a, a.div(safe, rounding_mode="trunc")))
    # NumPy shifts unsigned numbers to 0 when the count is too large.
    left, count = a.numpy().view(f"u{bits // 8}"), b.numpy().view(f"u{bits // 8}")
    shifts = [torch.tensor(shifted.view(f"i{bits // 8}")) for shifted in (left << count, left >> count)]
    return [
        a + b,
        a - b,
        a * b,
        quotient,
        a.fmod(safe),
        -b,
        b.abs(),
        torch.maximum(a, b),
        torch.minimum(a, b),
        a & b,
        a | b,
        a ^ b,
        ~b,
        *shifts,
        a == b,
        a != b,
        a < b,
        a <= b,
    ]


def conversions(_: Case, x: Tensor) -> list[Tensor]:
    def to_integer(dtype: torch.dtype) -> Tensor:
        if not x.is_floating_point():
            return x.to(dtype)
        low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
        return torch.tensor([0 if math.isnan(v) else int(max(low, min(high, v))) for v in x.tolist()])

    return [
        x.double(),
        x.float(),
        x.bfloat16(),
        x.half(),
        *map(to_integer, (torch.int8, torch.int32, torch.int64)),
        x.bool(),
    ]


def scatters(x: Tensor, indices: Tensor, updates: Tensor) -> list[Tensor]:
    indices, updates = indices.flatten(), updates.reshape(indices.numel(), *x.shape[1:])
    written = x.numpy().copy()
    written[indices.numpy()] = updates.numpy()  # NumPy lets the last of repeated indices win.
    return [torch.tensor(written), x.index_add(0, indices, updates)]


def batched_scatters(_: Case, x: Tensor, i: Tensor, u: Tensor) -> list[Tensor]:
    places = i.long()[:, None].expand_as(u)
    return [x.scatter(2, places, u), (x * 2).scatter_add(2, places, -u) + x]


def updated(x: Tensor, patch: Tensor, axis: int, start: int) -> Tensor:
    return x.slice_scatter(patch, axis, start, start + patch.shape[axis])


def reductions(axis: int) -> Callable[..., list[Tensor]]:
    def of(_: Case, x: Tensor) -> list[Tensor]:
        low, high = (-math.inf, math.inf) if x.is_floating_point() else (-(2**31), 2**31 - 1)
        extremes = [x.numpy().max(axis, initial=low), x.numpy().min(axis, initial=high)]
        return [x.sum(axis), *map(torch.tensor, extremes)]

    return of


def ranks(_: Case, x: Tensor) -> list[Tensor]:
    values, indices = x.sort(descending=True, stable=True)
    return [values[..., :5], indices[..., :5], x.argmax(-1), x.argmax(0)]


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None = None,
    *,
    causal: bool = False,
    window: int = 0,
    scale: float | None = None,
) -> Tensor:
    q, k, v = (x.double().transpose(-3, -2) for x in (q, k, v))
    queries, keys = q.shape[-2], k.shape[-2]
    visible = torch.ones(queries, keys, dtype=torch.bool)
    if causal:
        visible = visible.tril(keys - queries).triu(keys - queries - window + 1 if window else -queries)
    if mask is not None and mask.dtype == torch.bool:
        visible, mask = visible & mask, None
    bias = torch.where(visible, 0.0, -math.inf).double() + (0 if mask is None else mask)
    return F.scaled_dot_product_attention(q, k, v, bias, scale=scale, enable_gqa=True).transpose(-3, -2)


def attend(**options: Any) -> Callable[..., Tensor]:
    return lambda _, *operands: attention(*operands, **options)


def linear(case: Case, name: str, x: Tensor) -> Tensor:
    return F.linear(x.double(), case.parameters[f"{name}.weight"], case.parameters.get(f"{name}.bias"))


def rms_norm(case: Case, name: str, x: Tensor) -> Tensor:
    return F.rms_norm(x.double(), x.shape[-1:], case.parameters[f"{name}.weight"], 1e-6)


def norms(case: Case, x: Tensor) -> list[Tensor]:
    affine = case.parameters["layer.weight"], case.parameters["layer.bias"]
    return [rms_norm(case, "rms", x), F.layer_norm(x.double(), x.shape[-1:], *affine)]


def rope(x: Tensor, past: int = 0) -> Tensor:
    half = x.shape[-1] // 2
    frequencies = 10_000 ** -(torch.arange(half, dtype=torch.float64) / half)
    angles = torch.arange(past, past + x.shape[-3])[:, None, None] * frequencies
    turned = torch.complex(x[..., :half], x[..., half:]) * torch.exp(1j * angles)
    return torch.cat([turned.real, turned.imag], -1)


def remember(case: Case, name: str, x: Tensor) -> Tensor:
    case.state[name] = torch.cat([case.state.get(name, x)[: case.sizes["past"]], x])
    return case.state[name]


def decoder(case: Case, tokens: Tensor) -> Tensor:
    x, past = F.embedding(tokens, case.parameters["table.weight"]), case.sizes["past"]
    for s in ("0.", "1."):
        h = rms_norm(case, s + "before", x)
        q, k, v = (linear(case, s + name, h).unflatten(-1, (-1, x.shape[-1] // 4)) for name in "qkv")
        k, v = remember(case, s + "k", rope(k, past)), remember(case, s + "v", v)
        x = x + linear(case, s + "o", attention(rope(q, past), k, v, causal=True).flatten(-2))
        h = rms_norm(case, s + "after", x)
        x = x + linear(case, s + "down", F.silu(linear(case, s + "gate", h)) * linear(case, s + "up", h))
    return linear(case, "table", rms_norm(case, "norm", x[-1]))


def convolutions(case: Case, x: Tensor) -> list[Tensor]:
    padded = F.pad(x.transpose(1, 2), (3, 0))
    depthwise = F.conv1d(padded, case.parameters["depthwise"][:, None], groups=11)
    full = F.conv1d(padded, case.parameters["full.weight"].unflatten(1, (11, 4)))
    return [F.silu(depthwise).transpose(1, 2), full.transpose(1, 2)]


def tables(at: Tensor, x: Tensor) -> list[Tensor]:
    reals = 1 / (torch.arange(300, dtype=torch.float64) - 100.5)
    integers = torch.arange(300) * 7 % 200 - 100
    flags, large = torch.tensor([True, False, True]), torch.tensor([1 << 40])
    return [x * reals.float(), reals.bfloat16()[at], integers[at], reals, flags, large]


# Each key is the part of a case's name before the colon.
BODIES: dict[str, Callable[..., Tensor | list[Tensor]]] = {
    "float arithmetic": float_arithmetic,
    "float functions": float_functions,
    "integer arithmetic": integer_arithmetic,
    "convert": conversions,
    "logic": lambda _, a, b: torch.stack(
        [a & b, a | b, a ^ b, ~a, ~a, a == b, a != b, torch.where(a, b, ~b)]
    ),
    "transpose": lambda _, x: [x.permute(2, 0, 3, 1), x.transpose(0, 1), x.transpose(-1, -2)],
    "reshape": lambda _, x: [x, x, x.transpose(1, 2), x.reshape(6, -1).T],
    "broadcast": lambda _, x: [x.expand(3, -1, 17), x.expand(-1, 3), x],
    "slice": lambda _, x: [x[:, 3:36], x[:, 1:-1:3], x[1:], x[::2], x[-1], x[:, 20], x[:, 5:5]],
    "reverse": lambda _, x: [x.flip(0), x.flip(1), x.flatten().flip(0), x.flip(1)[:, 2:35:2]],
    "split": lambda _, x: list(x.split([16, 1, 0, 20], 1)),
    "windows": lambda _, x: [
        x.unfold(0, 4, 1),
        x.unfold(0, 7, 2)[..., ::3],
        x.unfold(1, 5, 3),
        x.unfold(0, 2, 1).unfold(1, 3, 2),
    ],
    "concat": lambda _, a, b, c: [
        torch.cat([a, b, a], 1),
        torch.cat([c, a, c]),
        torch.stack([a, -a], -1),
        torch.stack([b, b * 2]),
    ],
    "pad": lambda _, x: [
        F.pad(x, (2, 9)),
        F.pad(x, (0, 0, 3, 0), value=-math.inf),
        F.pad(F.pad(x, (0, 0, 1, 1)), (1, 1), value=5),
        F.pad(x, (0, 0, 0, -len(x) % 8)),
    ],
    "update": lambda c, x, rows, columns: [
        updated(x, rows, 0, c.sizes["N"]),
        updated(x * 2, columns, 1, 3),
        updated(updated(x, rows, 0, 0), -rows, 0, 7) + x,
    ],
    "gather": lambda _, x, i: x[i.long()],
    "gather along inner axes": lambda _, x, i: [x[:, i], x[:, :, i] * 2],
    "gather in batches": lambda _, x, i, j: [
        x.take_along_dim(i.long()[..., None], 1),
        x.take_along_dim(i.long()[:, None], 2),
        x.take_along_dim(j.long()[..., None], 2),
    ],
    "gather clamps computed indices": lambda _, x, i, j: [
        torch.tensor(x.numpy().take(at.numpy(), axis, mode="clip"))
        for at, axis in ((i - 1, 0), (j - 1, 0), (i, 1), (j, 1))
    ],
    "scatter": lambda _, x, i, u: scatters(x, i, u),
    "scatter in batches": batched_scatters,
    "reduce rows": reductions(1),
    "reduce columns": reductions(0),
    "reduce several axes": lambda _, x: [
        x.sum(),
        x.sum((0, 2)),
        x.amax((1, 3)),
        x.mean((2, 3)),
        x.amin((0, 1)),
    ],
    "softmax": lambda _, x: [x.double().softmax(-1), x.double().log_softmax(-1)],
    "cross entropy": lambda _, x, labels: F.cross_entropy(x, labels.long()),
    "top k": ranks,
    "cumsum": lambda _, x: [x.cumsum(0), x.cumsum(1), x.flip(1).cumsum(1).flip(1)],
    "linear": lambda c, x: linear(c, "a", x),
    "matmul": lambda _, a, b: a.double() @ b.double(),
    "einsum": lambda _, a, b: [
        torch.einsum(e, a, b)
        for e in ("bthd,bshd->bhts", "bthd,bshd->st", "bthd,bsgd->gtb", "bthd,bshd->dbths")
    ],
    "attention": attend(),
    "causal": attend(causal=True),
    "a window of 1": attend(causal=True, window=1),
    "a window of 37": attend(causal=True, window=37),
    "a negative scale": attend(causal=True, scale=-0.3),
    "masked": attend(),
    "masked and windowed": attend(causal=True, window=20),
    "activations": lambda _, x: [
        F.relu(x),
        F.silu(x),
        F.gelu(x),
        F.gelu(x, approximate="tanh"),
        F.softplus(x),
        F.elu(x),
    ],
    "tables of constants": lambda _, at, x: tables(at.long(), x),
    "norms": norms,
    "rope": lambda _, x: rope(x),
    "causal convolution": convolutions,
    "decoder": decoder,
    **SIGNAL_BODIES,
}

# Some cases cannot be recorded, since PyTorch differs by design. It lets a masked NaN spoil the result,
# rounds twice on the way to 16 bits, and does not round after each addition of a scatter.
DIGESTS = Path(__file__).parents[1] / "reference/digests.tsv"


def main() -> None:
    torch.set_num_threads(1)
    wanted = {line.partition("\t")[0] for line in DIGESTS.read_text().splitlines()} | set(sys.argv[1:])
    lines = []
    for case in (case for case in read_cases() if case.name in wanted):
        calls = []
        for sizes, inputs in case.calls:
            case.sizes = sizes
            outputs = BODIES[case.name.split(":")[0]](case, *inputs)
            calls.append(outputs if isinstance(outputs, list) else [outputs])
        digests = " ".join(f"{digest(list(parts)):.12g}" for parts in zip(*calls, strict=True))
        lines.append(f"{case.name}\t{digests}\n")
    DIGESTS.write_text("".join(lines))


if __name__ == "__main__":
    main()
