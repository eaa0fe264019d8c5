"""Rebuilds real tokenizers from llama.cpp's test vocabularies, and records the peers' results on them.

It reads llama.cpp's source and SmolLM2 from the download cache, fetches Granite's tokenizer, and writes
text-reference/ in that cache.
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import gguf
from huggingface_hub import hf_hub_download
from tokenizers import AddedToken, Tokenizer, models, normalizers, processors

import text_suite as peers
from text_chats import CHATS
from text_suite import Json

sys.path.insert(0, str(Path(__file__).parents[1] / "benchmarks"))
import bench_llama_cpp

CACHE = Path(os.environ.get("FHC_CACHE", Path.home() / ".cache/fhc"))
VOCABULARIES = CACHE / "llama.cpp/models"
GRANITE = "ibm-granite/granite-3.1-1b-a400m-instruct"

# The form of Llama 2's conversations, in a template of our own.
LLAMA2_TEMPLATE = (
    "{% for m in messages %}{% if m.role == 'assistant' %}{{ ' ' + m.content.strip() + ' ' + eos_token }}"
    "{% else %}{{ bos_token + '[INST] ' + m.content.strip() + ' [/INST]' }}{% endif %}{% endfor %}"
)


def merges_from_scores(ids: dict[str, int], scores: list[float]) -> list[tuple[str, str]]:
    """SentencePiece merges any two tokens that make a third, the best-scored result first."""
    pairs = [(token[:cut], token[cut:]) for token in ids for cut in range(1, len(token))]
    merges = [(left, right) for left, right in pairs if left in ids and right in ids]
    return sorted(merges, key=lambda pair: -scores[ids[pair[0] + pair[1]]])


def from_gguf(name: str, **settings: object) -> Tokenizer:
    prefix = "tokenizer.ggml."
    reader = gguf.GGUFReader(VOCABULARIES / f"ggml-vocab-{name}.gguf")
    fields = {
        key.removeprefix(prefix): field.contents()
        for key, field in reader.fields.items()
        if key.startswith(prefix)
    }
    ids = {token: index for index, token in enumerate(fields["tokens"])}
    merges = [tuple(merge.split(" ")) for merge in fields.get("merges", [])] or merges_from_scores(
        ids, fields["scores"]
    )
    tokenizer = Tokenizer(models.BPE(ids, merges, **settings))
    kinds = zip(fields["tokens"], fields["token_type"], strict=True)
    tokenizer.add_special_tokens(
        [AddedToken(token, normalized=False) for token, kind in kinds if kind == gguf.TokenType.CONTROL]
    )
    return tokenizer


def config(template: str, **named_tokens: str) -> Json:
    return {"chat_template": (VOCABULARIES / "templates" / f"{template}.jinja").read_text(), **named_tokens}


def checkpoints() -> Iterator[tuple[str, Tokenizer, Json]]:
    folder = CACHE / "models/SmolLM2-135M-Instruct"
    yield (
        "smollm2",
        Tokenizer.from_file(str(folder / "tokenizer.json")),
        json.loads((folder / "tokenizer_config.json").read_text()),
    )

    tokenizer = from_gguf("gpt-2")
    peers.use_byte_level(tokenizer)
    yield "gpt-2", tokenizer, {}

    tokenizer = from_gguf("qwen2")
    peers.use_byte_level(tokenizer, peers.QWEN2_PATTERN)
    tokenizer.normalizer = normalizers.NFC()
    yield "qwen2", tokenizer, config("Qwen-Qwen2.5-7B-Instruct", eos_token="<|im_end|>")

    tokenizer = from_gguf("llama-bpe", ignore_merges=True)
    peers.use_byte_level(tokenizer, peers.LLAMA3_PATTERN)
    bos = "<|begin_of_text|>"
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), peers.add_bos(tokenizer, bos)])
    yield (
        "llama3.1",
        tokenizer,
        config("meta-llama-Llama-3.1-8B-Instruct", bos_token=bos, eos_token="<|end_of_text|>"),
    )
    yield (
        "llama3.2",
        tokenizer,
        config("meta-llama-Llama-3.2-3B-Instruct", bos_token=bos, eos_token="<|eot_id|>"),
    )

    tokenizer = from_gguf("llama-spm", unk_token="<unk>", fuse_unk=True, byte_fallback=True)
    for name, metaspace in (("llama2", False), ("llama2-metaspace", True)):
        peers.use_llama2(tokenizer, metaspace=metaspace)
        yield name, tokenizer, {"chat_template": LLAMA2_TEMPLATE, "bos_token": "<s>", "eos_token": "</s>"}

    try:
        vocabulary, settings = (hf_hub_download(GRANITE, f"tokenizer{end}.json") for end in ("", "_config"))
    except OSError as error:
        print(f"could not download {GRANITE}, so its test will be skipped: {error}")
        return
    yield "granite", Tokenizer.from_file(vocabulary), json.loads(Path(settings).read_text())


def record_templates() -> None:
    """Writes the text of each chat for each template of llama.cpp's that transformers renders at all."""
    sources = {path.stem: path.read_text() for path in sorted(VOCABULARIES.glob("templates/*.jinja"))}
    for folder in (CACHE / "text-reference").glob("granite"):
        sources["granite-3.1"] = json.loads((folder / "tokenizer_config.json").read_text())["chat_template"]
    templates = {}
    for name, source in sources.items():
        texts = {title: peers.rendered(source, chat) for title, chat in CHATS.items()}
        if any(text is not None for text in texts.values()):
            templates[name] = {"template": source, "rendered": texts}
        else:
            print(f"transformers renders no chat with {name}")
    (CACHE / "text-reference/templates.json").write_text(json.dumps({"chats": CHATS, "templates": templates}))


def main() -> None:
    if not VOCABULARIES.exists():
        bench_llama_cpp.download()
    for name, tokenizer, settings in checkpoints():
        control = [token.content for token in tokenizer.get_added_tokens_decoder().values()][:3]
        texts = peers.random_texts(2000, control) + [43_000 * unit for unit in "A \n"]
        suite = peers.suite(tokenizer, settings, texts)
        folder = CACHE / "text-reference" / name
        folder.mkdir(parents=True, exist_ok=True)
        for file in ("tokenizer.json", "tokenizer_config.json"):
            (folder / file).write_text(json.dumps(suite.pop(file), ensure_ascii=False), encoding="utf-8")
        (folder / "suite.json").write_text(json.dumps(suite))
        print(folder)
    record_templates()


if __name__ == "__main__":
    main()
