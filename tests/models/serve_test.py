"""The server's guards and limits, its queue and its shutdown."""

import json
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from http.client import HTTPResponse
from pathlib import Path

import families
import harness
from harness import FHC, new_folder, run, succeed
from servers import CHAT, COMPLETIONS, Answer, Json, Server, build_parrot, events_of, eventually, parrot, say

HELLO = {"messages": say("Hello")}
# This request keeps slow_parrot() busy for minutes, until its context is full.
ENDLESS = HELLO | {"ignore_eos": True, "stream": True}


@cache
def slow_parrot() -> Path:
    return build_parrot("--context", 1_000_000)


def answer_on(connection: socket.socket) -> Answer:
    with HTTPResponse(connection) as response:
        response.begin()
        return Answer(response.status, dict(response.headers), response.read().decode())


def request_bytes(body: Json, *headers: str) -> bytes:
    data = json.dumps(body).encode()
    return (
        "\r\n".join(
            [f"POST {CHAT} HTTP/1.1", "Host: localhost", f"Content-Length: {len(data)}", *headers, "", ""]
        ).encode()
        + data
    )


class Case(harness.TestCase):
    def assert_error(self, answer: Answer, status: int, phrase: str) -> None:
        self.assertEqual(answer.status, status, answer.text)
        self.assertEqual(set(answer.json()["error"]), {"message", "type", "param", "code"})
        self.assertIn(phrase, answer.json()["error"]["message"])


class Guards(Case):
    def test_another_address_needs_a_key_or_a_flag(self) -> None:
        self.assert_refused(
            run(parrot(), "serve", "--host", "0.0.0.0"), "--api-key", "--no-api-key", status=2
        )
        self.assert_refused(run(parrot(), "serve", "--api-key", ""), "the API key is empty", status=2)
        with Server(parrot()) as server:
            self.assertIn(f"0100007F:{server.port:04X} 00000000:0000", Path("/proc/net/tcp").read_text())
            self.assert_refused(
                run(parrot(), "serve", "--port", server.port), f"cannot listen on 127.0.0.1:{server.port}"
            )

    def test_a_key(self) -> None:
        for options, wrapper in [(("--api-key", "sesame"), ()), ((), ("env", "FHC_API_KEY=sesame"))]:
            with Server(parrot(), *options, wrapper=wrapper) as server:
                for wrong in ("", "Bearer ", "Bearer sesam", "Bearer sesamesesame", "sesame"):
                    self.assert_error(server.ask(CHAT, HELLO, Authorization=wrong), 401, "API key")
                paths = ("/", "/health", "/metrics", "/v1/models")
                self.assertEqual([server.ask(path).status for path in paths], [200, 200, 401, 401])
                self.assertEqual(server.ask(CHAT, HELLO, Authorization="Bearer sesame").status, 200)

    def test_foreign_hosts_and_origins(self) -> None:
        with Server(
            parrot(), "--allow-host", "LLM.example", "--allow-origin", "https://app.example/"
        ) as server:
            for host in ("evil.example", "localhost.evil.example", "127.0.0.1.evil.example", "192.0.2.1"):
                self.assert_error(server.ask("/health", Host=host), 403, "--allow-host")
            for origin in ("http://evil.example", "null", "http://127.0.0.1:1", "https://app.example.evil"):
                self.assert_error(server.ask(CHAT, HELLO, Origin=origin), 403, "--allow-origin")
            for host in ("localhost", f"[::1]:{server.port}", "llm.example:443"):
                self.assertEqual(server.ask(CHAT, HELLO, Host=host, Origin=f"http://{host}").status, 200)
            for method in ("OPTIONS", "POST"):
                answer = server.ask(CHAT, HELLO, method, Origin="https://app.example")
                self.assertEqual(
                    (answer.status, answer.headers["Access-Control-Allow-Origin"]),
                    (200, "https://app.example"),
                )

    def test_the_page_can_run_only_its_own_script(self) -> None:
        with Server(parrot()) as server:
            self.assertIn(
                "default-src 'none'; script-src 'self'", server.ask("/").headers["Content-Security-Policy"]
            )
            self.assertNotRegex(
                server.ask("/page.js").text, "innerHTML|outerHTML|insertAdjacentHTML|document.write"
            )


class Limits(Case):
    def test_malformed_and_oversized_requests(self) -> None:
        with Server(parrot()) as server:
            self.assert_error(server.ask(CHAT, b" " * (1 << 21)), 413, "1048576 bytes")
            self.assert_error(server.ask("/health", Cookie="a" * 20_000), 431, "16384 bytes")
            self.assert_error(server.ask(CHAT, b'{"a":' + b"[" * 100_000), 400, "128")
            self.assert_error(server.ask(CHAT, b'{"messages": [}'), 400, "the request:1:15")
            self.assert_error(server.ask(CHAT, b'{"messages": "\xff"}'), 400, "UTF-8")
            self.assert_error(server.ask(CHAT, []), 400, "JSON object")
            self.assert_error(server.ask(CHAT, {}), 400, "'messages'")
            self.assert_error(server.ask(COMPLETIONS, {"prompt": [1, 264]}), 400, "'prompt[1]'")
            self.assert_error(server.ask(COMPLETIONS, {"prompt": ["a"] * 129}), 400, "128 choices")
            self.assert_error(server.ask(CHAT), 405, "POST")
            self.assert_error(server.ask("/v2"), 404, "/v2")
            head = f"POST {CHAT} HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n".encode()
            for data, status, phrase in [
                (b"\x16\x03\x01 hello\r\n\r\n", 400, "not valid HTTP"),
                (head + (b"10000\r\n" + b" " * 0x10000 + b"\r\n") * 20, 413, "limit"),
                (head + b"1;" + b"a" * (1 << 21), 413, "limit"),
                (head + b"0\r\na: " + b"b" * 70_000 + b"\r\n\r\n", 413, "trailer"),
                (head + b"100000\r\n{}" + b" " * 0xFFFFE + b"\r\n0\r\n\r\n", 400, "'messages'"),
                (b"GET /health HTTP/1.1\r\n" + b"a: b\r\n" * 2800 + b"\r\n", 431, "16384 bytes"),
                (head + b"7fffffffff\r\n" + b" " * (1 << 21), 413, "limit"),
            ]:
                with server.connect() as connection:
                    connection.sendall(data)
                    self.assert_error(answer_on(connection), status, phrase)

    def test_one_connection_serves_several_requests(self) -> None:
        with Server(parrot()) as server, server.connect() as connection:
            for body in (HELLO | {"stream": True}, {}, HELLO):
                head, data = request_bytes(body, "Expect: 100-continue").split(b"\r\n\r\n")
                connection.sendall(head + b"\r\n\r\n")
                self.assertEqual(connection.recv(100), b"HTTP/1.1 100 Continue\r\n\r\n")
                connection.sendall(data)
                self.assertEqual(answer_on(connection).status, 200 if body else 400)

    def test_slow_clients_and_too_many(self) -> None:
        with (
            Server(parrot(), "--timeout", 1, "--connections", 2) as server,
            server.connect() as idle,
            server.connect() as slow,
        ):
            slow.sendall(request_bytes(HELLO)[:-1])
            self.assert_error(server.ask("/health"), 503, "too many connections")
            self.assert_error(answer_on(slow), 408, "1 seconds")
            self.assertEqual(idle.recv(1), b"")
            eventually(lambda: server.ask("/health").status == 200)

    def test_a_full_queue_and_clients_that_leave_or_stop_reading(self) -> None:
        with Server(slow_parrot(), "--queue", 1, "--timeout", 1) as server:
            with server.connect() as running, server.connect() as waiting:
                running.sendall(request_bytes(ENDLESS | {"stream": False}))
                eventually(lambda: server.metrics()["replies_running"] == 1)
                waiting.sendall(request_bytes(ENDLESS))
                eventually(lambda: server.metrics()["replies_waiting"] == 1)
                self.assert_error(server.ask(CHAT, HELLO), 429, "the queue is full")
            eventually(lambda: server.metrics().get('responses_total{status="499"}') == 2)
            with server.connect() as stalled:
                stalled.sendall(request_bytes(ENDLESS | {"logprobs": True, "top_logprobs": 20}))
                eventually(lambda: server.metrics()["replies_running"] == 1)
                self.assertEqual(server.post(CHAT, **HELLO)["choices"][0]["message"]["content"], "Hello")
            self.assertLess(server.metrics()["generated_tokens_total"], 900_000)


class Stopping(Case):
    def test_sigterm_lets_requests_finish(self) -> None:
        with Server(slow_parrot()) as server, server.connect() as idle, ThreadPoolExecutor() as pool:
            answers = [
                pool.submit(server.post, CHAT, **HELLO, ignore_eos=True, max_tokens=30_000) for _ in "ab"
            ]
            eventually(lambda: server.metrics()["replies_waiting"] == 1)
            server.process.send_signal(signal.SIGTERM)
            self.assertEqual(idle.recv(1), b"")
            self.assertEqual([one.result()["usage"]["completion_tokens"] for one in answers], [30_000] * 2)
            self.assertEqual(server.process.wait(10), 0)

    def test_but_not_for_ever(self) -> None:
        with Server(slow_parrot(), "--drain", 1) as server, server.open(CHAT, ENDLESS) as response:
            server.process.send_signal(signal.SIGTERM)
            started = time.monotonic()
            error = next(event for event in events_of(response) if "error" in event)
            self.assertEqual(error["error"]["message"], "the server is stopping")
            self.assertEqual(server.process.wait(10), 0)
            self.assertLess(time.monotonic() - started, 10)


class Hybrids(Case):
    def test_a_second_turn_reads_few_old_tokens_again(self) -> None:
        family, program = families.FAMILIES["qwen3_5"], new_folder() / "hybrid"
        weights = family.write(families.shapes_of(family.name))
        vocabulary = {token: i for i, token in enumerate(families.VOCABULARY)}
        tokenizer = {"decoder": {"type": "Fuse"}, "model": {"type": "BPE", "merges": [], "vocab": vocabulary}}
        (weights / "tokenizer.json").write_text(json.dumps(tokenizer))
        (weights / "chat_template.jinja").write_text(families.TEMPLATE)
        succeed(FHC, "build", "--weights", weights, "--context", 6000, "--slots", 2, "-o", program)
        first = {"role": "user", "content": "".join(families.LETTERS[i % 26] for i in family.tokens(2000))}
        # The template drops the long reply, as real ones drop the reasoning.
        second = [first, {"role": "assistant", "content": "a"}, {"role": "user", "content": "more"}]
        options: Json = {"temperature": 0, "logprobs": True, "ignore_eos": True}
        with Server(program) as server:
            server.post(CHAT, messages=[first], max_tokens=3000, **options)
            before = server.metrics()["fed_tokens_total"]
            warm = server.post(CHAT, messages=second, max_tokens=1, **options)
            self.assertLessEqual(server.metrics()["fed_tokens_total"] - before, 256 + len("more"))
            cold = server.post(CHAT, messages=second, max_tokens=1, cache_prompt=False, **options)
            self.assertEqual(warm["choices"], cold["choices"])


if __name__ == "__main__":
    harness.main()
