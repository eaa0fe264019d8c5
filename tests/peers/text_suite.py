"""What `tokenizers` and `transformers` make of a checkpoint's text files, for the tests to replay."""

from __future__ import annotations

import json
import random
from datetime import datetime
from functools import cache
from typing import Any
from unittest.mock import patch

from jinja2 import TemplateError
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors
from transformers import PreTrainedTokenizerFast

Json = dict[str, Any]
Conversation = list[dict[str, str]]

# The tests set their clock to the same local day.
TODAY = datetime(2025, 3, 9, 12)

LLAMA3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
QWEN2_PATTERN = LLAMA3_PATTERN.replace("{1,3}", "")
SPACE_MARKER = "\u2581"

FRAGMENTS = [
    *("the", " the", "The", " cat", "sat", " on", "mat", "aaaa", "'s", "'LL", "'re", "1", "23", "4567"),
    *(" ", "  ", "\n", "\n\n", "\r\n", "\t", ".", "!?", "<", "|>", "\x00", "\x04", "\x1c", "\x85", "\xa0"),
    *("\u180e", "\u2028", "\u3000", "\ufeff", SPACE_MARKER, "\xe9", "e\u0301", "\u0323", "\u0307", "\u212b"),
    *("\u017f", "\xbd", "\u0663", "\u2167", "\u6b6a", "\uac00", "\u1100\u1161", "\u11a7", "\u11a8"),
    *("\u0958", "\U0001f999", " Vi\u1ec7t", "\u043c\u0438\u0440"),
]


def conversation(*turns: str) -> Conversation:
    """Each turn is written as 'role:content'."""
    return [dict(zip(("role", "content"), turn.split(":", 1), strict=True)) for turn in turns]


CONVERSATIONS = [
    conversation("user:Why is the sky blue?"),
    conversation("system:Be brief.", "user:the cat"),
    conversation("user:\n the mat \n", "assistant: sat\u3000", "user:e\u0301 \u6b6a 123"),
    conversation("system:", "user:", "assistant:{{ 1 }}", "user:\r\n"),
]


def random_texts(count: int, extra: list[str]) -> list[str]:
    generator = random.Random(1)
    fragments = FRAGMENTS + 2 * extra
    return ["".join(generator.choices(fragments, k=generator.randint(1, 12))) for _ in range(count)]


def add_bos(tokenizer: Tokenizer, bos: str) -> processors.PostProcessor:
    return processors.TemplateProcessing(
        single=f"{bos} $A", special_tokens=[(bos, tokenizer.token_to_id(bos))]
    )


def use_byte_level(tokenizer: Tokenizer, pattern: str | None = None) -> None:
    """GPT-2's pipeline, or with a pattern that of Qwen2 and Llama 3."""
    steps = [pre_tokenizers.Split(Regex(pattern), "isolated")] if pattern else []
    steps.append(pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=not pattern))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    tokenizer.decoder = decoders.ByteLevel()


def use_llama2(tokenizer: Tokenizer, *, metaspace: bool) -> None:
    """Llama 2's pipeline in its newer or its older spelling."""
    if metaspace:
        tokenizer.normalizer = None
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    else:
        tokenizer.normalizer = normalizers.Sequence(
            [normalizers.Prepend(SPACE_MARKER), normalizers.Replace(" ", SPACE_MARKER)]
        )
        tokenizer.pre_tokenizer = None
    tokenizer.decoder = decoders.Sequence(
        [
            decoders.Replace(SPACE_MARKER, " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", left=1),
        ]
    )
    tokenizer.post_processor = add_bos(tokenizer, "<s>")


def text_case(tokenizer: Tokenizer, text: str) -> Json:
    ids = tokenizer.encode(text, add_special_tokens=False).ids
    case: Json = {"text": text, "ids": ids}
    if (decoded := tokenizer.decode(ids, skip_special_tokens=False)) != text:
        case["decoded"] = decoded
    tokenizer.encode_special_tokens = True
    if (plain := tokenizer.encode(text, add_special_tokens=False).ids) != ids:
        case["plain_ids"] = plain
    tokenizer.encode_special_tokens = False
    return case


def chat_cases(tokenizer: Tokenizer, config: Json) -> list[Json]:
    names = {key: config[key] for key in ("bos_token", "eos_token", "chat_template") if key in config}
    peer = PreTrainedTokenizerFast(tokenizer_object=Tokenizer.from_str(tokenizer.to_str()), **names)
    with patch("transformers.utils.chat_template_utils.datetime", now=lambda: TODAY):
        return [
            {
                "messages": messages,
                "add_generation_prompt": prompt,
                "ids": peer.apply_chat_template(messages, add_generation_prompt=prompt, return_dict=False),
            }
            for messages in CONVERSATIONS
            for prompt in (True, False)
        ]


@cache
def template_runner() -> PreTrainedTokenizerFast:
    return PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer(models.BPE()), bos_token="<s>", eos_token="</s>"
    )


def rendered(source: str, chat: Json) -> str | None:
    """The text of a chat's `messages`, `tools` and `variables`, or None if transformers refuses them."""
    try:
        with patch("transformers.utils.chat_template_utils.datetime", now=lambda: TODAY):
            text: str = template_runner().apply_chat_template(
                chat["messages"],
                tools=chat.get("tools"),
                chat_template=source,
                add_generation_prompt=chat.get("add_generation_prompt", True),
                tokenize=False,
                **chat.get("variables", {}),
            )
    except (
        TemplateError,
        ArithmeticError,
        AttributeError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
    ):
        return None
    return text


def suite(tokenizer: Tokenizer, config: Json, texts: list[str]) -> Json:
    saved = tokenizer.to_str()
    tokenizer = Tokenizer.from_str(saved)
    return {
        "tokenizer.json": json.loads(saved),
        "tokenizer_config.json": config,
        "prompt_prefix": tokenizer.encode("").ids,
        "texts": [text_case(tokenizer, text) for text in texts],
        "chats": chat_cases(tokenizer, config) if "chat_template" in config else [],
    }
