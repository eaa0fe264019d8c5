"""What the pack holds: calls whose outputs must match the CPU's, and the workloads that are timed."""

import math
import random
import struct
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from checkpoints import Config
from families import GRANITE_HYBRID, QWEN3_5_TEXT
from harness import MODEL, ROOT, TOLERANCE, Call, assignments
from sequences_test import settings as assignments_of
from subjects import FORECASTER, TFT, Subject
from tensors import Tensor, Tensors, integers

MODELS = ROOT / "models"
STORIES = ROOT.parent / "shared/data/models/stories260K.gguf"
STORY_PROMPT = "Once upon a time"
STORY = (
    ", there was a little girl named Lily. She loved to play outside in the park."
    " One day, she saw a big, red ball."
)

# Where values are rounded to 8 bits on the way, a difference in the last bit can move one by a whole step.
ROUNDED_TOLERANCE = 1 / 127
# The timed programs round to tf32, 16 or 8 bits in every layer.
TIMED_TOLERANCE = 0.05
# A race may spoil only one call in many.
SMOKE_REPEATS = 200


@dataclass(frozen=True)
class Case:
    """Calls on one state, with seeded weights. `tolerance` is a share of each output's largest magnitude.

    With `repeats`, the calls are made so many times, and must give the same bits each time.
    With `texts`, so many also run together in the slots, and each must get the logits that it gets alone.
    """

    name: str
    build: Sequence[object]
    calls: Sequence[Call]
    tolerance: float = TOLERANCE
    repeats: int = 1
    gpu_options: Sequence[str] = ()
    texts: int = 0


@dataclass(frozen=True)
class Workload:
    """`check` is a call on which the timed program must agree with the CPU."""

    name: str
    build: Sequence[object]
    check: Call
    bench: Sequence[str] = ()
    peer: Sequence[str] = ()


def preset(name: str, **settings: object) -> list[object]:
    model = next((MODELS / f"{x}.cpp" for x in ("mamba2", "tft") if name.startswith(x)), MODEL)
    return [model, "--config", MODELS / f"{name}.toml", *assignments(settings)]


def normal(*shape: int) -> Tensor:
    draw = random.Random(str(shape))
    return Tensor.of("F32", shape, [draw.gauss(0, 1) for _ in range(math.prod(shape))])


def tokens(count: int, first: int = 0) -> Tensors:
    return {"tokens": integers([(first + i) * 89 % 251 for i in range(count)])}


def prefill_and_steps(prefill: int, steps: int) -> list[Call]:
    chunks = [(0, prefill), *((prefill + step, 1) for step in range(steps))]
    return [("next", tokens(count, past) | {"past": Tensor.of("I32", [], [past])}) for past, count in chunks]


def three_steps(name: str, subject: Subject) -> Case:
    return Case(name, subject.build_arguments(), [("train", subject.batch(step)) for step in range(3)])


def smaller_tft() -> Subject:
    """Without static inputs and categories, the TFT has far fewer kernels to compile."""
    data = {key: x for key, x in TFT.config["data"].items() if key != "static" and "categories" not in key}
    inputs = {name: TFT.inputs[name] for name in ("past", "known", "target")}
    return replace(TFT, config=TFT.config | {"data": data}, inputs=inputs)


def attention(queries: int, keys: int) -> Tensors:
    both = normal(2 * keys, 1, 32)
    return {"q": normal(queries, 4, 32), "k": both.rows(range(keys)), "v": both.rows(range(keys, 2 * keys))}


def family_calls() -> list[Call]:
    """Calls each entry of families.cpp."""
    return [
        *((entry, {"x": normal(1, 1024)}) for entry in ("gemv_f16", "gemv_q4_0")),
        *((entry, {"x": normal(37, 64)}) for entry in ("gemm_f32", "shallow_f16", "shallow_q4_0")),
        *((entry, {"x": normal(19, 4096)}) for entry in ("deep_f16", "deep_q4_k")),
        *(("decode_attention", attention(1, keys)) for keys in (100, 600)),
        *((entry, attention(70, 70)) for entry in ("prefill_attention", "attention_gradient")),
        ("lines", {"x": normal(6, 1000)}),
        ("backward", {"x": normal(3, 64, 8)}),
    ]


def layer_calls() -> list[Call]:
    """Calls each entry of layers.cpp."""
    draw = random.Random(1)
    # A block of IQ2_XXS is an f16 scale and 64 bytes, which may hold any bits.
    blocks = Tensor("I8", (40, 66), b"".join(struct.pack("<e", 0.01) + draw.randbytes(64) for _ in range(40)))
    return [
        *(
            (entry, {"x": normal(count, 64), "scores": normal(count, 5)})
            for entry in ("experts_f16", "experts_q4_0", "mixture")
            for count in (1, 37)
        ),
        *((f"decode_{dtype}", attention(1, keys)) for dtype in ("bf16", "f32", "f64") for keys in (100, 600)),
        *((entry, attention(70, 70)) for entry in ("prefill_bf16", "scores_gradient")),
        ("sorts", {"x": normal(600, 8), "rows": integers([draw.randrange(37) for _ in range(600)])}),
        ("convolutions", {"x": normal(2, 10, 10, 3)}),
        ("launched_scan", {"x": normal(5, 50)}),
        *((entry, {"x": normal(rows, 4096)}) for entry in ("bf16", "iq4_nl") for rows in (1, 19)),
        ("transposed", {"x": normal(19, 4096)}),
        *(("grid", {"x": normal(rows, 256), "blocks": blocks}) for rows in (1, 19)),
        *(("doubles", {"x": normal(rows, 64)}) for rows in (1, 19)),
    ]


def smoke_cases() -> list[Case]:
    """--tf32 chooses other kernels, so each case is there with it and without."""
    families, calls = [Path(__file__).with_name("families.cpp")], family_calls()
    layers = [Path(__file__).with_name("layers.cpp")]
    # The tiles of gate and up fill an H100, and each goes around its pipeline of stages twice or more.
    layer = [*preset("qwen2.5-0.5b", num_hidden_layers=1, vocab_size=320, context=128), "--quantize", "q4_0"]
    prefill: list[Call] = [("logits", tokens(128))]
    return [
        Case("families", families, calls),
        Case("families-tf32", families, calls, ROUNDED_TOLERANCE, gpu_options=["--tf32"]),
        Case("layers", layers, layer_calls()),
        Case("layers-tf32", layers, layer_calls(), ROUNDED_TOLERANCE, gpu_options=["--tf32"]),
        Case("prefill", layer, prefill, TIMED_TOLERANCE, SMOKE_REPEATS),
        Case("prefill-tf32", layer, prefill, TIMED_TOLERANCE, SMOKE_REPEATS, ["--tf32"]),
    ]


def hybrid_cases() -> list[Case]:
    """Each tiny model has a recurrent layer and an attention layer. Granite also has experts and slots."""

    def build(source: str, config: Config) -> list[object]:
        return [MODELS / source, *assignments_of(config | {"vocab_size": 256, "chunk": 16})]

    whole: Call = ("logits", tokens(20))
    steps = prefill_and_steps(11, 2)
    in_a_slot = [(entry, inputs | {"slot": Tensor.of("I32", [], [1])}) for entry, inputs in steps]
    return [
        Case("granite-hybrid", [*build("granite.cpp", GRANITE_HYBRID), "--slots", 3], in_a_slot, texts=4),
        Case("qwen3.5", build("qwen3_5.cpp", QWEN3_5_TEXT), [whole, *steps]),
    ]


def mixed_precision() -> Case:
    """With bf16, attention's gradient and the matmuls keep their operands in 16 bits."""
    shape = {"num_hidden_layers": 1, "vocab_size": 256, "hidden_size": 96, "intermediate_size": 64}
    batch = {"train.batch": 2, "train.length": 40, "train.precision": "bf16"}
    text = {"tokens": Tensor("I32", (2, 40), tokens(2 * 40)["tokens"].data)}
    return Case(
        "llama-bf16", preset("llama-tiny", **shape, **batch), [("train", text)] * 2, ROUNDED_TOLERANCE
    )


def encoder_decoder() -> Case:
    config = {"vocab_size": 256, "d_model": 24, "d_ff": 40, "num_heads": 3, "d_kv": 8, "num_layers": 1}
    build = [MODELS / "t5.cpp", *assignments_of(config | {"context": 48})]
    return Case("t5", build, [("encode_source", tokens(21, 100)), *prefill_and_steps(5, 2)])


def parity_cases() -> list[Case]:
    widths = {"rms_norm": 896, "q4_0": 896, "q5_0": 896, "q8_0": 896, "q4_k": 4864, "q6_k": 4864}
    operations = [(entry, {"x": normal(rows, width)}) for entry, width in widths.items() for rows in (1, 5)]
    layer = preset("qwen2.5-0.5b", num_hidden_layers=1, vocab_size=320, context=64)
    # Qwen's heads, and little else. The steps cross a multiple of 64 keys.
    heads = preset(
        "qwen2.5-0.5b",
        num_hidden_layers=1,
        vocab_size=320,
        context=128,
        head_dim=64,
        hidden_size=64,
        intermediate_size=64,
    )
    return [
        Case("operations", [Path(__file__).with_name("operations.cpp")], operations),
        Case(
            "qwen-layer",
            [*layer, "--kv-cache", "f32"],
            [("logits", tokens(5)), *prefill_and_steps(9, 2), ("state", {})],
        ),
        Case("int8-cache", [*heads, "--kv-cache", "int8"], prefill_and_steps(59, 10), ROUNDED_TOLERANCE),
        three_steps("mamba2", FORECASTER),
        three_steps("tft", smaller_tft()),
        mixed_precision(),
        *hybrid_cases(),
        encoder_decoder(),
    ]


def workloads() -> list[Workload]:
    prompt: Call = ("next", tokens(4))
    result = []
    for name, peer in (("qwen2.5-0.5b", "qwen"), ("llama-3.2-1b", "1b"), ("llama-3-8b", "8b")):
        build = [*preset(name), "--kv-cache", "f16"]
        result.append(Workload(name, build, prompt, peer=["llama_peer.py", peer]))
        result.append(Workload(f"{name}-q4_0", [*build, "--quantize", "q4_0"], prompt))
    deep = [*preset("llama-3-8b", context=16384 + 64), "--quantize", "q4_0", "--kv-cache", "int8"]
    result.append(
        Workload("llama-3-8b-q4_0-deep", deep, prompt, ["--prompt-tokens", "0", "--depth", "16384"])
    )

    text = {"tokens": Tensor("I32", (4, 256), tokens(4 * 256)["tokens"].data)}
    for name, config, batch in (
        ("mamba2", "mamba2-hft", {"past": normal(32, 128, 7), "target": normal(32, 1, 1)}),
        ("tft", "tft", {"past": normal(32, 96, 3), "known": normal(32, 120, 4), "target": normal(32, 24, 1)}),
        ("llama", "llama-tiny", text),
    ):
        script = ["train_peers.py", "--cuda", name]
        result.append(
            Workload(f"{name}-train", preset(config), ("train", batch), ["--entry", "train"], script)
        )
    return result
