"""Records what transformers and PEFT make of checkpoints and tokenizers in their less usual forms.

It rewrites tests/models/conventions.safetensors and tests/runtime/text/side_files.jsonl, and needs torch,
transformers 5 and peft.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer, models
from transformers import AutoModelForCausalLM, AutoTokenizer

import text_suite

sys.path.insert(0, str(Path(__file__).parents[1] / "models"))
import conventions
import tensors
from harness import ROOT, new_folder
from tensors import Tensor

Files = dict[str, Any]

TEXTS = ["ab a", " a<s>b</s> a", "a <|x|> b<|y|>ab<|endoftext|>"]
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}<|x|>{{ m.content }}{{ eos_token }}{{ eot_token }}{% endfor %}b"
)


def last_logits(folder: Path) -> Tensor:
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    with torch.no_grad():
        row = model(torch.tensor([conventions.TOKENS])).logits[0, -1]
    return Tensor("F32", tuple(row.shape), row.numpy().tobytes())


def tiny_tokenizer(tokenizer_class: str) -> Any:
    """Its special tokens are in the vocabulary, but are not added tokens."""
    byte_level = "Llama" not in tokenizer_class
    space = "\u0120" if byte_level else text_suite.SPACE_MARKER
    pieces = ["<unk>", "<s>", "</s>", "<|endoftext|>", space, *"ab<>|/sxyendoft", "ab", f"{space}a"]
    vocabulary = {piece: index for index, piece in enumerate(pieces)}
    tokenizer = Tokenizer(models.BPE(vocabulary, [("a", "b"), (space, "a")]))
    if byte_level:
        text_suite.use_byte_level(tokenizer, text_suite.QWEN2_PATTERN if "Qwen2" in tokenizer_class else None)
    else:
        text_suite.use_llama2(tokenizer, metaspace=False)
    return json.loads(tokenizer.to_str())


def side_files() -> Iterator[tuple[str, Files]]:
    def files(tokenizer_class: str | None, **config: Any) -> Files:
        named = {"tokenizer_class": tokenizer_class} if tokenizer_class else {}
        return {
            "tokenizer.json": tiny_tokenizer(tokenizer_class or ""),
            "tokenizer_config.json": {"chat_template": TEMPLATE, **named, **config},
        }

    generic = "PreTrainedTokenizerFast"
    decoder = {
        "1": {"content": "<s>", "special": True},
        "100": {"content": "<|y|>", "special": False},
        "22": {"content": "<|x|>", "special": True, "lstrip": True, "rstrip": True},
    }
    old_files = {
        "special_tokens_map.json": {"bos_token": {"content": "<s>", "rstrip": True}, "eos_token": "</s>"},
        "added_tokens.json": {"<|y|>": 22, "<|x|>": 23},
    }
    yield "added_tokens_decoder", files(generic, added_tokens_decoder=decoder, eos_token="</s>")
    yield "the older files", files(generic, eos_token="<unk>") | old_files
    yield (
        "the older files beside added_tokens_decoder",
        files(generic, added_tokens_decoder=decoder) | old_files,
    )
    yield "tokens by their roles", files(generic, eot_token="<|y|>", additional_special_tokens=["<|x|>"])
    yield "extra tokens by name", files(generic, extra_special_tokens={"eot_token": "<|x|>"})
    yield "add_bos_token", files(generic, bos_token="<s>", add_bos_token=True)
    for name in (generic, "GPT2TokenizerFast", "Qwen2Tokenizer"):
        yield f"{name} with a prefix space", files(name, add_prefix_space=True)
    yield (
        "a class from the model",
        files(None, add_prefix_space=True) | {"config.json": {"model_type": "gpt2"}},
    )
    spaced = files("GPT2Tokenizer", bos_token=None)
    spaced["tokenizer.json"]["pre_tokenizer"]["pretokenizers"][0]["add_prefix_space"] = True
    spaced["tokenizer.json"]["model"]["dropout"] = 0.0
    yield "GPT-2's defaults", spaced
    yield "Llama's defaults", files("LlamaTokenizer")
    yield "Llama's legacy", files("LlamaTokenizerFast", legacy=True)
    yield "Llama without a prefix space", files("LlamaTokenizer", add_prefix_space=False, add_bos_token=False)
    for family, name in (
        ("mistral", "LlamaTokenizer"),
        ("phi3", "LlamaTokenizer"),
        ("granitemoe", "GPT2Tokenizer"),
        ("qwen3_moe", "Qwen2Tokenizer"),
        ("qwen3_5_text", "Qwen2Tokenizer"),
    ):
        yield (
            f"the class of {family}",
            files(name, eos_token="</s>") | {"config.json": {"model_type": family}},
        )


def text_case(name: str, files: Files) -> str:
    folder = new_folder()
    for file, contents in files.items():
        (folder / file).write_text(json.dumps(contents))
    tokenizer = AutoTokenizer.from_pretrained(folder)
    chat = tokenizer.apply_chat_template([{"role": "user", "content": "a b"}], return_dict=False)
    prompts = {text: tokenizer.encode(text) for text in TEXTS}
    return json.dumps({"name": name, "files": files, "prompts": prompts, "chat": chat}, separators=(",", ":"))


def main() -> None:
    tensors.save(
        conventions.RECORDED, {name: last_logits(write()) for name, write in conventions.cases().items()}
    )
    lines = [text_case(name, files) + "\n" for name, files in side_files()]
    (ROOT / "tests/runtime/text/side_files.jsonl").write_text("".join(lines))


if __name__ == "__main__":
    main()
