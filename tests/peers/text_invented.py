"""Writes tests/runtime/text/*.jsonl: the peers' results on invented vocabularies and templates."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

import text_suite as peers
from text_snippets import SNIPPETS
from text_suite import Json

CORPUS = ["the cat sat on the mat.\n\nThe cat's 1234567  aaaaaaa!? caf\xe9 \u6b6a", "Why is the sky blue?"]
ADDED = ["<s>", "</s>", "<tool>", "<tool>s", "[l]", "[r]", "\u0439t", "\u0438\u0306t"]
CHAT_TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}{{ m.role + '\\n' + m.content + eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}assistant {% endif %}"
)

TEMPLATES = [
    "a\n  {% if true %}\n  b\n  {% endif %}\nc\n",
    "a  {% if true %} b {% endif %}  \n  {{ 'c' }}\n\n",
    "a \n {%- if true -%} \n b \u3000{{- ' c ' -}} \n {%- endif %}\r\nd\re",
    "  {%+ if true +%}\na{% endif %}\n  {% if true %}\n\t{% endif %}|{{ 1 }}  {% if true %}{% endif %}|",
    "a\n  {# one\n {{ two #}\nb {#- three -#} c{##}d{#-#} e",
    "{ {{ '}}' }} {{ \"%}\" }} %} #} }} {",
    r"""{{ 'a\n\t\\\'\"\q\x41\u00e9\U0001F999\101\0' "b" '\
c' }}""",
    "{{ 1 + 2 * 3 - 4 }} {{ -7 // 2 }} {{ -7 % 3 }} {{ 7 % -3 }} "
    "{{ (1 + 2) * -3 }} {{ 1 ~ 2 * 3 }} {{ true + 1 }}",
    "{{ 1 < 2 }} {{ 2 <= 2 }} {{ 2 > 2 }} {{ 1 >= 2 }} {{ 3 > 2 }} "
    "{{ 1 == true }} {{ 'a' != 'a' }} {{ none == x }}",
    "{{ '' or 'b' }} {{ 'a' and 0 }} {{ 'a' or x.y }} {{ false and x.y }} "
    "{{ not 1 == 2 }} {{ 1 or 0 and 0 }}",
    "{{ 'a' if 0 else 'b' if 1 else 'c' }}|{{ 'a' if [] }}|{{ None }}|{{ missing }}|{{ tools }}",
    "{{ 'at' in 'cat' }} {{ 'role' in messages[0] }} "
    "{{ 'x' not in messages[0] }} {{ 2 in [1, 2,] }} {{ 1 in x }}",
    "{{ 'a' in ('a', 'b') }} {{ [1, 'a'] == [1, 'a'] }} {{ messages[0] == messages[1] }} {{ 1 in () }}",
    "{{ messages[-1].role }} {{ messages.0['role'] }} "
    "{{ messages[9] is defined }} {{ messages[0].x is undefined }}",
    "{{ messages[1:]|length }} {{ messages[:-1]|length }} "
    "{{ messages[2:1]|length }} {{ messages[-9:9]|length }}",
    "[{{ 'a' + messages[0].content|trim + 'b' }}] [{{ messages[1].content.strip() }}] [{{ ' \x1c'|trim }}]",
    "{{ messages[2].content|length }} {{ x|length }} {{ x|default('d') }} "
    "{{ 0|default(1) }} {{ 5|string + 'a' }}",
    "{{ 'cat'.startswith('ca') }} {{ 'cat'.endswith('ca') }} {{ not messages|length == 3 }}",
    "{{ tools is none }} {{ not x is defined }} {{ x is not none and 1 is true }} {{ false is false }}",
    "{{ '' is string }} {{ messages[0] is mapping }} {{ '' is iterable }} "
    "{{ 1 is iterable }} {{ x is iterable }}",
    "{% for m in messages %}{{ loop.index0 }}{{ loop.index }}"
    "{{ loop.revindex0 }}{{ loop.revindex }}{{ loop.first }}"
    "{{ loop.last }}{{ loop.length }}{{ loop.previtem is defined }}"
    "{{ loop.nextitem is defined }};{% endfor %}",
    "{% set a = 1 %}{% for i in [1, 2] %}{{ a }}{% set a = a + i %}{{ a }}{% endfor %}{{ a }}{{ i }}",
    "{% if true %}{% set messages = messages[1:] %}{% endif %}{{ messages[0].role }}",
    "{% for i in [1, 2] %}{% for j in [3] %}{{ loop.index }}{% endfor %}{{ loop.index }}{% endfor %}",
    "{% for i in [1, 2, 3] %}{% if i == 1 %}a{% elif i == 2 %}b{% else %}c{% endif %}{% endfor %}",
    "{% for m in messages %}{{ (m['role'] == 'user') != (loop.index0 % 2 == 0) }}{% endfor %}",
    "{% for i in missing %}a{% endfor %}{{ bos_token }}{{ eos_token }}{{ add_generation_prompt }}",
    "{% if strftime_now is defined %}{{ strftime_now('%d %b %Y') }}{{ strftime_now('') }}{% endif %}",
    "{% if tools %}{% macro f(a, b=1) %}{{ a }}{% endmacro %}{% set n = namespace(a={'b': {'c': 1.5}}) %}"
    "{% set n.a = 1 %}{% set t %}x{% endset %}"
    "{% for k, v in tools.items() if k %}{% break %}{% else %}{% endfor %}"
    "{{ tools|tojson(indent=4) }}{{ tools[::-1] }}{{ 1 is eq 2 }}{{ 1 < 2 < 3 / 4 ** 5 }}{% endif %}ok",
]


def trained(
    splitter: pre_tokenizers.PreTokenizer, extra_tokens: Iterable[str], **settings: object
) -> Tokenizer:
    """A vocabulary of about 100 tokens. It lacks most bytes, on purpose."""
    learner = Tokenizer(models.BPE())
    learner.pre_tokenizer = splitter
    learner.train_from_iterator(CORPUS, trainers.BpeTrainer(vocab_size=75, show_progress=False))
    model = json.loads(learner.to_str())["model"]
    for token in extra_tokens:
        model["vocab"].setdefault(token, len(model["vocab"]))
    tokenizer = Tokenizer(models.BPE(model["vocab"], [tuple(pair) for pair in model["merges"]], **settings))
    tokenizer.add_special_tokens(["<s>", "</s>"])
    tokenizer.add_tokens(
        [
            AddedToken("<tool>", normalized=False),
            AddedToken("<tool>s", normalized=False),
            AddedToken("[l]", lstrip=True, normalized=False),
            AddedToken("[r]", rstrip=True, normalized=False),
            AddedToken("\u0439t", normalized=True),
        ]
    )
    return tokenizer


def byte_level(pattern: str | None = None, **settings: object) -> Tokenizer:
    # Trained on whole lines, so that merges cross the places where a pattern must cut.
    splitter = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer = trained(splitter, ["mat", "\u0120cat", *"LRrv<>|/"], **settings)
    peers.use_byte_level(tokenizer, pattern)
    return tokenizer


def tokenizers() -> Iterator[tuple[str, Tokenizer]]:
    tokenizer = byte_level()
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Digits(individual_digits=True), tokenizer.pre_tokenizer]
    )
    yield "like SmolLM2", tokenizer

    tokenizer = byte_level(peers.QWEN2_PATTERN)
    tokenizer.normalizer = normalizers.NFC()
    yield "like Qwen2", tokenizer

    tokenizer = byte_level(peers.LLAMA3_PATTERN, ignore_merges=True)
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), peers.add_bos(tokenizer, "<s>")])
    yield "like Llama 3", tokenizer

    tokenizer = byte_level(unk_token="?")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(".", "isolated"),
            pre_tokenizers.Split(Regex("(?=s)"), "isolated"),
            pre_tokenizers.Digits(),
            pre_tokenizers.ByteLevel(add_prefix_space=True),
        ]
    )
    yield "rarer steps", tokenizer

    byte_tokens = [f"<0x{byte:02X}>" for byte in range(256)]
    for name, metaspace in (("like Llama 2", False), ("like Llama 2, with Metaspace", True)):
        tokenizer = trained(
            pre_tokenizers.Metaspace(split=False),
            ["<unk>", *byte_tokens],
            unk_token="<unk>",
            fuse_unk=True,
            byte_fallback=True,
        )
        peers.use_llama2(tokenizer, metaspace=metaspace)
        yield name, tokenizer

    tokenizer = trained(pre_tokenizers.Metaspace(split=False), ["<unk>"], unk_token="<unk>", fuse_unk=True)
    peers.use_llama2(tokenizer, metaspace=True)
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="always", split=True)
    yield "Metaspace that splits, and no byte tokens", tokenizer

    tokenizer = byte_level()
    words = pre_tokenizers.Split(Regex(r" ?\p{L}+|\p{N}{1,3}|\n"), "removed", invert=True)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [words, pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)]
    )
    yield "like Granite 4, but with gaps to drop", tokenizer

    tokenizer = trained(
        pre_tokenizers.Metaspace(prepend_scheme="never", split=False),
        ["<unk>", *byte_tokens],
        unk_token="<unk>",
        fuse_unk=True,
        byte_fallback=True,
    )
    tokenizer.normalizer = normalizers.Replace(" ", peers.SPACE_MARKER)
    tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
    tokenizer.decoder = decoders.Sequence(
        [decoders.Replace(peers.SPACE_MARKER, " "), decoders.ByteFallback(), decoders.Fuse()]
    )
    yield "like Gemma", tokenizer


def template_case(source: str) -> Json:
    messages = peers.conversation("system: Be brief.\n", "user:\u3000Hi\xa0", "assistant:\u6b6a!")
    chat = {"messages": messages}
    return {"template": source, **chat, "rendered": peers.rendered(source, chat)}


def write_lines(name: str, rows: Iterable[Json]) -> None:
    path = Path(__file__).parents[1] / "runtime/text" / name
    path.write_text("".join(json.dumps(row, separators=(",", ":")) + "\n" for row in rows))


def main() -> None:
    texts = [
        "",
        *CORPUS,
        "a  1",
        "mat cat",
        "a [l] [r] b",
        "<tool>s<tool>",
        "<s> the</s>the",
        *peers.random_texts(40, ADDED),
    ]
    config = {"bos_token": "<s>", "eos_token": "</s>", "chat_template": CHAT_TEMPLATE}
    write_lines(
        "tokenizers.jsonl",
        ({"name": name, **peers.suite(tokenizer, config, texts)} for name, tokenizer in tokenizers()),
    )
    write_lines("templates.jsonl", map(template_case, TEMPLATES + SNIPPETS))


if __name__ == "__main__":
    main()
