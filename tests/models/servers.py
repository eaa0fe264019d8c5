"""Runs `serve` on a port of its own choice, and talks to it."""

import json
import re
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from http.client import HTTPConnection, HTTPResponse
from pathlib import Path
from typing import Any, Self

import tensors
from harness import FHC, ROOT, Failure, new_folder, succeed
from tensors import Tensor

Json = Any
CHAT, COMPLETIONS = "/v1/chat/completions", "/v1/completions"
PARROT = ROOT / "tests/models/parrot.cpp"
# In a script these stand for the control tokens, the first of which is the end.
STAND_INS = "\x03\x04\x05\x06\x07\x08"
PLAIN_TEMPLATE = (
    "{% for m in messages %}{{ m.role }}: {{ m.content }}<end>{% endfor %}"
    "{% if add_generation_prompt %}assistant:\x0b{% endif %}"
)


def script(text: str, controls: Sequence[str] = ()) -> str:
    """The message that makes parrot.cpp say `text`, and end."""
    for stand_in, spelling in zip(STAND_INS[1:], controls, strict=False):
        text = text.replace(spelling, stand_in)
    return f"\x02{text}\x03"


def say(text: str, controls: Sequence[str] = ()) -> list[Json]:
    return [{"role": "user", "content": script(text, controls)}]


def parrot_weights(template: str = PLAIN_TEMPLATE, controls: Sequence[str] = ()) -> Path:
    """Each byte is a token. If a schema forbids the script, the parrot prefers what ends a JSON value."""
    folder = new_folder()
    vocabulary = {chr(byte) if byte < 128 else f"<0x{byte:02X}>": byte for byte in range(256)}
    added = [{"id": 256 + i, "content": text, "special": True} for i, text in enumerate(["<end>", *controls])]
    model = {"type": "BPE", "merges": [], "vocab": vocabulary, "byte_fallback": True}
    decoder = {"type": "Sequence", "decoders": [{"type": "ByteFallback"}, {"type": "Fuse"}]}
    (folder / "tokenizer.json").write_text(
        json.dumps({"added_tokens": added, "decoder": decoder, "model": model})
    )
    (folder / "generation_config.json").write_text('{"eos_token_id": 256}')
    (folder / "chat_template.jinja").write_text(template)
    liking = {"}": 9, "]": 8, '"': 7, ",": 6, "1": 5, " ": -9, "\n": -9, "\t": -9, "\\": -9}
    others = [liking.get(chr(token), 0) for token in range(264)]
    tensors.save(folder / "model.safetensors", {"others": Tensor.of("F32", [264], others)})
    return folder


def build_parrot(*options: object) -> Path:
    path = new_folder() / "parrot"
    succeed(FHC, "build", PARROT, "--weights", parrot_weights(), "-o", path, *options)
    return path


@cache
def parrot() -> Path:
    return build_parrot("--slots", 4, "--context", 8192)


def eventually(holds: Callable[[], object], seconds: float = 20) -> None:
    deadline = time.monotonic() + seconds
    while not holds():
        if time.monotonic() > deadline:
            raise Failure(f"the condition did not come true within {seconds} s")
        time.sleep(0.01)


def events_of(response: HTTPResponse) -> Iterator[Json]:
    for line in response:
        if line == b"data: [DONE]\n":
            response.read()
            return
        if line.startswith(b"data: "):
            yield json.loads(line[6:])
    raise Failure("the stream has no end")


@dataclass
class Answer:
    status: int
    headers: dict[str, str]
    text: str

    def json(self) -> Json:
        return json.loads(self.text)


class Client:
    def __init__(self, port: int) -> None:
        self.port = port
        self.url = f"http://127.0.0.1:{port}"

    def connect(self) -> socket.socket:
        return socket.create_connection(("127.0.0.1", self.port), timeout=120)

    def open(self, path: str, body: Json = None, method: str = "", **headers: str) -> HTTPResponse:
        """Closing the response closes the connection."""
        connection = HTTPConnection("127.0.0.1", self.port, timeout=600)
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        own = {"Content-Type": "application/json", "Connection": "close"}
        connection.request(method or ("GET" if data is None else "POST"), path, data, own | headers)
        return connection.getresponse()

    def ask(self, path: str, body: Json = None, method: str = "", **headers: str) -> Answer:
        with self.open(path, body, method, **headers) as response:
            return Answer(response.status, dict(response.headers), response.read().decode())

    def post(self, path: str, **body: Json) -> Json:
        answer = self.ask(path, body)
        if answer.status != 200:
            raise Failure(answer.text)
        return answer.json()

    def metrics(self) -> dict[str, float]:
        lines = self.ask("/metrics").text.splitlines()
        return {
            name.removeprefix("fhc_"): float(value)
            for name, value in (x.split() for x in lines if x[0] != "#")
        }


class Server(Client):
    """`wrapper` goes before the program. At the end of `with`, the server must exit with 0, silently."""

    def __init__(self, program: Path, *options: object, wrapper: Sequence[object] = ()) -> None:
        command = [str(word) for word in (*wrapper, program, "serve", "--port", 0, *options)]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        assert self.process.stdout is not None
        printed = ""
        while not (found := re.search(r"^listening on http://.*:(\d+)\n", printed, re.MULTILINE)):
            line = self.process.stdout.readline()
            if not line:
                raise Failure(f"the server did not start:\n{printed}")
            printed += line
        super().__init__(int(found[1]))

    def resident_bytes(self) -> int:
        return int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]) * 4096

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.terminate()
        try:
            printed = self.process.communicate(timeout=30)[0]
        finally:
            self.process.kill()
        if self.process.returncode != 0 or printed:
            raise Failure(f"the server ended with {self.process.returncode}:\n{printed}")
