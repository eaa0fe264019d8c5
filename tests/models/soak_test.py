"""64 clients, of which many misbehave, get only their own text from a server whose memory does not grow.

It runs briefly under ThreadSanitizer. With FHC_SOAK_SECONDS=600 it runs that long on the usual build, and
only such a run can show growth in memory.
"""

import os
import shlex
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from random import Random
from unittest.mock import patch

import harness
from harness import FHC, ROOT, new_folder
from serve_test import request_bytes
from servers import CHAT, Server, build_parrot, events_of, eventually, say

CLIENTS = 64
SECONDS = int(os.environ.get("FHC_SOAK_SECONDS", "0"))
SHARED = "All clients begin with this, so that their slots copy from one another. " * 2


def instrumented_parrot() -> Path:
    """A wrapper in $CXX links instrumented copies of the threaded code before the runtime's archives."""
    folder, flags = (
        new_folder(),
        ["-fsanitize=thread", "-g1", f"-I{ROOT}", f"-I{ROOT}/dsl", f"-I{FHC.parents[1]}/generated"],
    )
    groups = {
        "serve.cpp": ["serve/*.cpp"],
        "generate.cpp": [
            "generate/[!t]*.cpp",
            "text/tools/chat_guide.cpp",
            "text/schema/constraint.cpp",
            "cli/serving_part.cpp",
        ],
        "team.c": ["core/team.c"],
    }
    compilations = []
    for name, patterns in groups.items():
        sources = [path for pattern in patterns for path in sorted((ROOT / "runtime").glob(pattern))]
        (folder / name).write_text("".join(f'#include "{path}"\n' for path in sources))
        compiler = ["cc", "-D_GNU_SOURCE"] if name.endswith(".c") else ["c++", "-std=c++20", "-w"]
        compilations.append(
            subprocess.Popen([*compiler, *flags, "-c", folder / name, "-o", folder / f"{name}.o"])
        )
    assert [compilation.wait() for compilation in compilations] == [0] * len(groups)
    objects = shlex.join(str(folder / f"{name}.o") for name in groups)
    (folder / "c++").write_text(
        '#!/bin/sh\ncase "$*" in *libfh_main*) '
        f'set -- -fsanitize=thread -Wl,-z,muldefs {objects} "$@";; esac\nexec c++ "$@"\n'
    )
    (folder / "c++").chmod(0o755)
    with patch.dict(os.environ, CXX=str(folder / "c++")):
        return build_parrot("--slots", 16)


class Visitor:
    """Each method is one kind of visit."""

    def __init__(self, server: Server, number: int) -> None:
        self.server, self.number, self.random = server, number, Random(number)

    def request(self) -> tuple[str, dict[str, object]]:
        text = f"client {self.number} says {self.random.randbytes(self.random.randrange(1, 60)).hex()}"
        return text, {"messages": [{"role": "system", "content": SHARED}, *say(text)], "temperature": 0}

    def whole(self) -> None:
        text, body = self.request()
        assert [x["message"]["content"] for x in self.server.post(CHAT, **body, n=2)["choices"]] == [text] * 2

    def streamed(self) -> None:
        text, body = self.request()
        with self.server.open(CHAT, body | {"stream": True, "logprobs": True}) as response:
            assert "".join(x["choices"][0]["delta"].get("content", "") for x in events_of(response)) == text

    def constrained(self) -> None:
        text = f'"{self.request()[0]}"'
        schema = {"type": "json_schema", "json_schema": {"schema": {"type": "string"}}}
        answer = self.server.post(CHAT, messages=say(text), response_format=schema, top_k=1)
        assert answer["choices"][0]["message"]["content"] == text

    def leaving(self) -> None:
        with self.server.connect() as connection:
            data = request_bytes(
                self.request()[1] | {"stream": self.random.random() < 0.5, "ignore_eos": True}
            )
            connection.sendall(data[: self.random.choice([len(data), self.random.randrange(len(data))])])
            time.sleep(self.random.random() / 10)

    def stalling(self) -> None:
        with self.server.connect() as connection:
            data = request_bytes(self.request()[1] | {"stream": True, "logprobs": True, "top_logprobs": 20})
            connection.sendall(data[: self.random.choice([len(data), 40])])
            time.sleep(3)

    def malformed(self) -> None:
        data = bytearray(request_bytes(self.request()[1] | {"max_tokens": 9}, "Connection: close"))
        for _ in range(3):
            data[self.random.randrange(len(data))] = self.random.randrange(256)
        with self.server.connect() as connection, suppress(ConnectionError):
            connection.sendall(data)
            assert not connection.recv(12).startswith(b"HTTP/1.1 5")

    def oversized(self) -> None:
        with suppress(ConnectionError):
            assert self.server.ask(CHAT, b" " * 1_100_000).status == 413
        assert self.server.ask(CHAT, {"messages": say("a" * 3000)}).status == 400

    def watching(self) -> None:
        assert self.server.metrics()["replies_running"] <= 16

    def visit_until(self, deadline: float) -> Counter[str]:
        visits = [
            self.whole,
            self.streamed,
            self.constrained,
            self.leaving,
            self.stalling,
            self.malformed,
            self.oversized,
            self.watching,
        ]
        counts: Counter[str] = Counter()
        while time.monotonic() < deadline:
            (visit,) = self.random.choices(visits, [8, 8, 2, 3, 0.3, 3, 0.5, 1])
            visit()
            counts[visit.__name__] += 1
        return counts


def crowd(server: Server, seconds: float) -> Counter[str]:
    deadline = time.monotonic() + seconds
    with ThreadPoolExecutor(CLIENTS) as pool:
        counts = list(pool.map(lambda number: Visitor(server, number).visit_until(deadline), range(CLIENTS)))
    eventually(
        lambda: (
            [server.metrics()[name] for name in ("replies_running", "replies_waiting", "connections")]
            == [0, 0, 1]
        )
    )
    return sum(counts, Counter())


class Soak(harness.TestCase):
    def test_many_clients(self) -> None:
        program = build_parrot("--slots", 16) if SECONDS else instrumented_parrot()
        self.assertEqual("__tsan_read8" in harness.succeed("nm", program).stdout, not SECONDS)
        with Server(
            program, "--timeout", 2, "--threads", 2, wrapper=harness.under_thread_sanitizer()
        ) as server:
            sizes, counts = [], Counter[str]()
            for _ in range(10 if SECONDS else 1):
                counts += crowd(server, SECONDS / 10 or 6)
                sizes.append(server.resident_bytes())
        print(dict(counts), "resident MB:", [round(size / 1e6, 1) for size in sizes])
        self.assertGreater(min(counts[kind] for kind in ("whole", "streamed", "leaving", "malformed")), 0)
        if SECONDS:
            self.assertLessEqual(sizes[-1], 1.1 * max(sizes[:3]))


if __name__ == "__main__":
    harness.main()
