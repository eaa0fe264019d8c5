"""A tiny Llama whose tokens are bytes, with a chat template, and the program that tunes it."""

import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from checkpoints import LLAMA
from harness import FHC, Program, Result, build, new_folder, run, sets, succeed

START, END = 256, 257
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
BASE = LLAMA.with_config(
    vocab_size=258,
    num_hidden_layers=2,
    hidden_size=64,
    intermediate_size=96,
    num_attention_heads=2,
    head_dim=32,
    attention_bias=False,
    mlp_bias=False,
    max_position_embeddings=512,
    tie_word_embeddings=True,
)
LENGTH = 96
SETTINGS = [
    "training=true",
    "lora.rank=4",
    "lora.targets=all-linear",
    "train.batch=2",
    "train.accumulate=3",
    f"train.length={LENGTH}",
    "train.rate=0.01",
]


def byte_alphabet() -> list[str]:
    """GPT-2 spells a byte as itself if that is printable, and otherwise counts on from 256."""
    others = [byte for byte in range(256) if not (33 <= byte <= 126 or byte >= 161) or byte == 173]
    return [chr(256 + others.index(byte) if byte in others else byte) for byte in range(256)]


def write_tokenizer(folder: Path, template: str = CHATML) -> Path:
    level = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}
    added = [
        {"id": id, "content": text, "special": True}
        for id, text in [(START, "<|im_start|>"), (END, "<|im_end|>")]
    ]
    model = {
        "type": "BPE",
        "merges": [],
        "vocab": {letter: byte for byte, letter in enumerate(byte_alphabet())},
    }
    tokenizer = {"added_tokens": added, "pre_tokenizer": level, "decoder": level, "model": model}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text('{"eos_token": "<|im_end|>"}')
    (folder / "chat_template.jinja").write_text(template.replace("\n", "{{ '\\n' }}"))
    return folder


@cache
def floats() -> Path:
    return write_tokenizer(BASE.write(new_folder()))


@cache
def quantized() -> Path:
    path = new_folder() / "base.gguf"
    succeed(FHC, "quantize", floats(), "--type", "q4_0", "-o", path)
    return path


@cache
def tuner() -> Program:
    """The program keeps its activations in floats, so that its logits are close to a merged model's."""
    return build(quantized(), new_folder() / "tuner", "--float-activations", *sets(*SETTINGS))


def chat(*texts: str) -> dict[str, Any]:
    return {
        "messages": [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(texts)]
    }


def jsonl(records: Sequence[object], name: str = "chats.jsonl") -> Path:
    path = new_folder() / name
    path.write_text("".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records))
    return path


def train(data: Path, *options: object) -> Result:
    return run(tuner().path, "train", "--data", data, *options)


@cache
def sums() -> Path:
    return jsonl([chat(f"{a} + {b}?", str(a + b)) for a in range(8) for b in range(8)])
