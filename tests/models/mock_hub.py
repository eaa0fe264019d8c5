"""A server on 127.0.0.1 that answers as the Hugging Face Hub does, for one repository, and can misbehave."""

import hashlib
import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

REPOSITORY = "org/tiny"
PAGE = 4


def git_hash(data: bytes) -> str:
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


def blob_name(name: str, data: bytes) -> str:
    return hashlib.sha256(data).hexdigest() if name.endswith((".safetensors", ".gguf")) else git_hash(data)


@dataclass(frozen=True)
class Request:
    path: str
    authorization: str | None
    offset: int


class MockHub(ThreadingHTTPServer):
    def __init__(self, files: dict[str, bytes]) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = files
        self.revisions = {"main"}
        self.is_gated = False
        self.requests: list[Request] = []
        self.refusals: dict[str, tuple[int, str]] = {}  # a status and the Hub's code, by a part of the path
        self.redirects: dict[str, str] = {}  # by a file's name
        self.redirect_body = b"moved"
        self.sent_instead: dict[str, bytes] = {}
        self.listed_instead: dict[str, str] = {}  # hashes
        self.sizes_instead: dict[str, int] = {}
        self.cuts: dict[str, list[int]] = {}  # the bytes after which each attempt is cut
        self.takes_ranges = True
        self.false_commit = ""
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self) -> None:
        self.shutdown()
        self.server_close()

    @property
    def commit(self) -> str:
        return self.false_commit or git_hash(repr(self.files).encode())

    def downloads(self) -> list[tuple[str, int]]:
        """The name and the first byte of each request for a file."""
        return [(one.path.split("/", 5)[5], one.offset) for one in self.requests if "/resolve/" in one.path]

    def entry(self, name: str) -> dict[str, Any]:
        data = self.files[name]
        size = self.sizes_instead.get(name, len(data))
        entry = {"type": "file", "path": name, "size": size, "oid": git_hash(data)}
        if (stored := self.listed_instead.get(name, blob_name(name, data))) != entry["oid"]:
            entry["lfs"] = {"oid": stored, "size": size, "pointerSize": 130}
        return entry


class Handler(BaseHTTPRequestHandler):
    server: MockHub

    def log_message(self, format: str, *args: object) -> None:
        pass

    def answer(self, status: int, headers: dict[str, str], body: bytes = b"", cut: int | None = None) -> None:
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[:cut])

    def refuse(self, status: int, code: str) -> None:
        """The error message repeats the token, which fhc must not print."""
        words = f"refused {self.headers['Authorization']}"
        self.answer(status, {"X-Error-Code": code, "X-Error-Message": words}, words.encode())

    def send_page(self, path: str, start: int) -> None:
        hub = self.server
        entries = [{"type": "directory", "path": "onnx"}, *map(hub.entry, hub.files)]
        more = {"Link": f'<{hub.url}{path}?cursor={start + PAGE}>; rel="next"'}
        body = json.dumps(entries[start : start + PAGE]).encode()
        self.answer(200, more if start + PAGE < len(entries) else {}, body)

    def send_file(self, name: str, offset: int) -> None:
        hub = self.server
        if name in hub.redirects:
            return self.answer(302, {"Location": hub.redirects[name]}, hub.redirect_body)
        data = hub.sent_instead.get(name, hub.files[name])
        cut = hub.cuts[name].pop(0) if hub.cuts.get(name) else None
        if offset and hub.takes_ranges:
            part = {"Content-Range": f"bytes {offset}-{len(data) - 1}/{len(data)}"}
            return self.answer(206, part, data[offset:], cut)
        return self.answer(200, {}, data, cut)

    def do_GET(self) -> None:
        hub, url = self.server, urlsplit(self.path)
        path, api = unquote(url.path), f"/api/models/{REPOSITORY}"
        offset = int(self.headers.get("Range", "0").removeprefix("bytes=").removesuffix("-"))
        hub.requests.append(Request(path, self.headers["Authorization"], offset))
        if refusal := next((refusal for part, refusal in hub.refusals.items() if part in path), None):
            self.refuse(*refusal)
        elif url.path.startswith(f"{api}/revision/"):
            if unquote(url.path.rpartition("/")[2]) in hub.revisions | {hub.commit}:
                self.answer(200, {}, json.dumps({"sha": hub.commit, "gated": hub.is_gated}).encode())
            else:
                self.refuse(404, "RevisionNotFound")
        elif path == f"{api}/tree/{hub.commit}":
            self.send_page(path, int(parse_qs(url.query).get("cursor", ["0"])[0]))
        elif path.startswith(f"/{REPOSITORY}/resolve/{hub.commit}/"):
            self.send_file(path.split("/", 5)[5], offset)
        else:
            self.refuse(401, "RepoNotFound")
