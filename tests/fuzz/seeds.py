"""Small inputs that each target accepts, written by the tests' own writers."""

import json
import struct
import tempfile
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from typing import Any

import gguf_files
import hct_files
import tensors
from tensors import Tensor

TEXT_TESTS = Path(__file__).parents[1] / "runtime/text"
TEXT = "<s>It's 12 345  ab\u00e9 e\u0301\u0323 \u6b6a\n [l] [r] <tool>s\u1100\u1161</s>"
TEMPLATE = "{% for m in messages %}<s>{{ m.role + m['content'] | trim }}</s>{% endfor %}"


def joined(*parts: bytes | str) -> bytes:
    return b"\n~~~\n".join(part.encode() if isinstance(part, str) else part for part in parts)


def written(save: Callable[..., object], *arguments: object) -> bytes:
    with tempfile.NamedTemporaryFile() as file:
        save(Path(file.name), *arguments)
        return file.read()


def counting(dtype: str, *shape: int) -> Tensor:
    return Tensor.of(dtype, shape, range(1, len(list(product(*map(range, shape)))) + 1))


def recorded(name: str) -> list[Any]:
    return [json.loads(line) for line in (TEXT_TESTS / name).read_text().splitlines()]


def with_notes(file: bytes, notes: dict[str, Any]) -> bytes:
    end = 8 + int.from_bytes(file[:8], "little")
    header = json.dumps(json.loads(file[8:end]) | {"__metadata__": notes}).encode()
    return struct.pack("<Q", len(header)) + header + file[end:]


def safetensors() -> Iterator[bytes]:
    plain = written(
        tensors.save, {"w": counting("BF16", 2, 3), "b": counting("F64"), "e": counting("I32", 0)}
    )
    yield plain
    yield joined(plain, json.dumps({"weight_map": {"w": "shard", "b": "shard"}}))
    yield with_notes(plain, {"fhc.version": "1", "fhc.base": "base", "list": [1.5, float("inf")]})
    yield written(tensors.save, {"training.file.config.json": Tensor("U8", (9,), b'{"a":[1]}')})
    for shape, scales in [((2, 3), (2,)), ((2, 1, 3), ()), ((6,), (1,))]:
        int8 = {"w": Tensor("I8", shape, bytes(range(6))), "w_scale": counting("F16", *scales)}
        yield written(tensors.save, int8)
        file = written(tensors.save, int8 | {"w_zero_point": counting("I32", *scales)})
        yield from (file, with_notes(file, {"fhc.base": "base"}))


def gguf() -> Iterator[bytes]:
    metadata: gguf_files.Metadata = {"general.alignment": 32, "a": [0.5, 2.0], "b": True, "c": ["x", "y"]}
    rows = {"q": counting("F16", 4, 2), "v": Tensor("Q8_0", (1, 32), bytes(34))}
    yield written(gguf_files.save, metadata, rows)
    yield written(gguf_files.save, {"tokenizer.ggml.tokens": ["a"], "d": [[1], [2, 3]]}, {})
    split = {"split.count": 2, "split.tensors.count": 2}
    yield joined(
        *(
            written(gguf_files.save, split | {"split.no": i}, {name: rows[name]})
            for i, name in enumerate(rows)
        )
    )


def hct() -> Iterator[bytes]:
    noise = Tensor("F32", (6,), bytes(range(7, 247, 10)))  # which zstd leaves raw
    for tensor, flags in product([noise, Tensor("F32", (4, 8), bytes(128))], [0, 3]):
        yield from (hct_files.fragment(tensor, zstd=zstd, flags=flags) for zstd in (False, True))
        for codec, version in product(["lz4", "zstd"], [1, 2]):
            yield hct_files.blocks(tensor, codec, version, 48, flags)
    yield hct_files.blocks(counting("F16", 2, 1, 3), flags=4)


def tokenizer() -> Iterator[bytes]:
    for suite in recorded("tokenizers.jsonl"):
        description = suite["tokenizer.json"]
        # With a whole vocabulary, nearly every mutation would fall within that.
        model = description["model"]
        model["merges"] = model["merges"][:3]
        pairs = [merge.split(" ") if isinstance(merge, str) else merge for merge in model["merges"]]
        kept = {*"as12\u0120\u2581", "<0x0A>", model["unk_token"]}.union(*pairs, map("".join, pairs))
        model["vocab"] = {token: i for token, i in model["vocab"].items() if token in kept}
        description["added_tokens"] = description["added_tokens"][::2]
        config = suite["tokenizer_config.json"] | {"chat_template": TEMPLATE}
        compact = json.dumps(description, ensure_ascii=False, separators=(",", ":"))
        yield joined(compact, TEXT, json.dumps(config))
        yield joined(compact, TEXT, "", '{"bos_token_id": 1, "eos_token_id": [2, -1]}')
    vocabulary: gguf_files.Metadata = {
        "tokens": ["<unk>", "<s>", "</s>", "a", "b", "ab", "\u2581", "<0x0A>", "[l]"],
        "token_type": [2, 3, 3, 1, 1, 1, 1, 6, 4],
        "bos_token_id": 1,
        "add_bos_token": True,
    }
    kinds: list[gguf_files.Metadata] = [{"model": "llama", "scores": [0.5] * 9}]
    kinds += [{"model": "gpt2", "merges": ["a b"], "pre": pre} for pre in ("default", "llama-bpe", "qwen2")]
    for kind in kinds:
        metadata = {f"tokenizer.ggml.{key}": value for key, value in (vocabulary | kind).items()}
        yield joined(written(gguf_files.save, metadata | {"tokenizer.chat_template": TEMPLATE}, {}), TEXT)


def csv() -> Iterator[bytes]:
    yield joined("0", "t,y\n1,0.5\n2,1e3\n4,-2\n5,\n")
    yield joined("1", "y\n1\n2\n".encode("utf-16"))
    yield joined("0122002", 'Title\r\nid;t;y;c\r\n"a ""b""";31.01.2024;1.000,5;a\r\nb;29.02.2024;2;3,0\r\n')
    yield joined("2022001", "t,h,y\n20240301,0,1\n20240301,1,NA\n20240301,4,3\n")
    yield joined("0031", "t|y\nMon, 3rd March 2024 1:30:05.25 pm +01:00|1\n2024-03-31T13:30Z|2\n")
    yield joined("00203", b"t\ty\t\xe9\n45000.5\t1'000\t\n45001\t2\t\n45002\t3\t\n")
    yield joined("0", "t,y\n12/31/99,1\n1/1/00,2\n")
    yield joined("0", "t,y\n0.25,1\n0.5,2\n")


def template() -> Iterator[bytes]:
    cases = [case for case in recorded("templates.jsonl") if case["rendered"] is not None]
    yield from (joined(source, TEXT) for source in [TEMPLATE, *(case["template"] for case in cases)])
    tools = '[{"name": "f", "parameters": {"b": [1, -2.5e-7, null], "a": {"\\u00e9": true}}}]'
    yield joined("{{ tools|tojson(indent=1) }}{{ tools[0].parameters|dictsort }}", TEXT, tools)


def schema() -> Iterator[bytes]:
    example = (Path(__file__).parents[2] / "examples/city.schema.json").read_text()
    yield joined(example, '{"name": "Paris", "population": 2100000, "sights": ["a"], "size": "large"}')
    yield joined(r'{"pattern": "^(a|[^\\d\\u00e9]{2,})+$", "maxLength": 9}', r'"a\n\u00e8"')
    tree = (
        '{"anyOf": [{"items": {"$ref": "#"}, "type": "array"}, {"enum": [{"a": 1.5}]}, {"multipleOf": 0.25}]}'
    )
    yield joined(tree, '[[-2.75], {"a": 1.5}]')


def conversation() -> dict[str, Any]:
    call = {"id": "1", "type": "function", "function": {"name": "find", "arguments": '{"city": "Oslo"}'}}
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": TEXT}]},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "cold"},
        {"role": "assistant", "content": "It is cold.", "weight": 1},
    ]
    parameters = {"type": "object", "properties": {"city": {"type": "string"}}}
    tool = {"type": "function", "function": {"name": "find", "parameters": parameters}}
    return {"messages": messages, "tools": [tool]}


def request() -> Iterator[bytes]:
    chat = conversation()
    chat["messages"].pop()
    call = '{"name": "find", "arguments": {"city": "Rome"}}'
    replies = [
        f"<tool_call>{call}</tool_call>",
        f"<think>Hm.</think> So<tool_call>{call}</tool_call>",
        '<|channel>thought Hm.<channel|><|tool_call>call:find{city:<|"|>Rome<|"|>}<tool_call|>',
        f"<|tool_call|>[{call}]",
        call.replace("arguments", "parameters"),
    ]
    for letter, reply in enumerate(replies):
        yield joined(str(letter), json.dumps(chat | {"tool_choice": ("auto", "required")[letter % 2]}), reply)
    form = {"type": "json_schema", "json_schema": {"name": "a", "schema": {"enum": [1]}}}
    options = {"response_format": form, "stream": True, "logprobs": True, "top_logprobs": 2}
    yield joined("1", json.dumps({"messages": chat["messages"][:2]} | options), "1")
    sampling = {"n": 2, "temperature": 0.5, "logit_bias": {"5": -1}, "stop": ["."], "max_tokens": 9}
    yield from (joined("0", json.dumps(sampling | {"prompt": prompt})) for prompt in (TEXT, [[1, 2], [257]]))


def jsonl() -> Iterator[bytes]:
    records = [conversation(), {"prompt": "1 + 1 =", "completion": " 2"}, {"text": TEXT}]
    lines = "\r\n".join(map(json.dumps, records))
    yield from (joined(letter, lines) for letter in "01")
    yield joined("2", json.dumps(records, indent=1).encode("utf-16"))


def settings() -> Iterator[bytes]:
    config = '{"a": {"b": [1, 2.5e3, null, "\\u00e9"]}, "c": -Infinity, "d": {"__float__": "NaN"}}'
    yield joined(config, "[a]\nb = 0x1F", "a.b=[1, {x = 'y'}]")
    yield joined(config.encode("utf-16"), "", "c = text")
    yield joined(
        "", 'a."b".c = 1979-05-27T07:32:00.5-07:00 # note\n[[t]]\ns = """\n\\tx"""\nn = [inf, 1_0.5]'
    )


def message(*fields: tuple[int, int | str | bytes]) -> bytes:
    """Gives protobuf's encoding, for numbers and lengths below 2^14."""
    encoded = b""
    for number, value in fields:
        body = value.encode() if isinstance(value, str) else value
        count = body if isinstance(body, int) else len(body)
        varint = bytes([count & 127 | 128, count >> 7] if count > 127 else [count])
        encoded += (
            bytes([number << 3]) + varint
            if isinstance(body, int)
            else bytes([number << 3 | 2]) + varint + body
        )
    return encoded


def onnx() -> Iterator[bytes]:
    x = message(
        (1, "x"),
        (2, message((1, message((1, 1), (2, message((1, message((2, "n"))), (1, message((1, 2))))))))),
    )
    node = message((1, "x"), (1, "w"), (2, "y"), (4, "Gemm"), (5, message((1, "transB"), (3, 1))))
    for number, place in {9: bytes(24), 13: message((1, "location"), (2, "data"))}.items():
        weight = message((1, 3), (1, 2), (2, 1), (8, "w"), (number, place), (14, int(number == 13)))
        graph = message((1, node), (5, weight), (11, x), (12, message((1, "y"))))
        yield joined(message((7, graph), (8, message((2, 20)))), bytes(24))


def packed() -> Iterator[bytes]:
    records = b"".join(gguf_files.encoded(text) for text in ["source", "model", "config.json", "{}"])
    yield struct.pack("<8s5Q", b"FHWEIGHT", 1, 7, len(records), 1 << 16, 8) + records
    yield struct.pack("<8s4Q", b"FHSTATE", 1, 7, 8, 0)
