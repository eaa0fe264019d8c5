"""Many sequences at once, beside llama-batched-bench and llama-server."""

import argparse
import json
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from random import Random
from statistics import median

import gguf

import bench_llama_cpp as peer
import bench_weights
from bench_report import OtherLoad, Report, Speed, note

sys.path.insert(0, str(Path(__file__).parents[1] / "models"))
from harness import FHC, Failure, succeed
from servers import COMPLETIONS, Client, Server, events_of, eventually

PRESET, SLOTS, DEPTH, LONG = "qwen2.5-0.5b", 16, 128, 2000
# These are llama-server's defaults.
SAMPLING = {"temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0.05, "ignore_eos": True}


def weights() -> Path:
    """The Q4_0 file with Qwen's vocabulary, which a server needs."""
    plain = peer.quantized(bench_weights.prepare(PRESET) / bench_weights.GGUF_NAME, "Q4_0")
    path = plain.with_name("q4_0-with-vocabulary.gguf")
    if path.exists():
        return path
    model, vocabulary = gguf.GGUFReader(plain), gguf.GGUFReader(peer.SOURCE / "models/ggml-vocab-qwen2.gguf")
    writer = gguf.GGUFWriter(path.with_suffix(".partial"), "qwen2")
    for reader, prefix in [(model, "qwen2."), (vocabulary, "tokenizer.")]:
        for name, field in reader.fields.items():
            if name.startswith(prefix):
                writer.add_key_value(name, field.contents(), *field.types)
    for tensor in model.tensors:
        writer.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path.with_suffix(".partial").rename(path)


@contextmanager
def built(report: Report) -> Iterator[Path]:
    report.facts["language peer"] = peer.prepare()
    with tempfile.TemporaryDirectory(dir=peer.SOURCE.parent) as scratch:
        program = Path(scratch) / PRESET
        succeed(FHC, "build", "--weights", weights(), "--kv-cache", "f16", "--slots", SLOTS, "-o", program)
        yield program


def our_rate(program: Path, sequences: int, depths: object, options: argparse.Namespace) -> float:
    sizes = (
        "--sequences",
        sequences,
        "--depth",
        depths,
        "--prompt-tokens",
        0,
        "--new-tokens",
        options.new_tokens,
    )
    output = succeed(program, "bench", *sizes, "--threads", options.threads, "--repeat", 1, "--json").stdout
    return float(json.loads(output)["decode_tokens_per_s"])


def their_rate(sequences: int, options: argparse.Namespace) -> float:
    sizes = (
        "-npp",
        DEPTH,
        "-ntg",
        options.new_tokens,
        "-npl",
        sequences,
        "-c",
        SLOTS * (DEPTH + options.new_tokens),
    )
    threads = ("-t", options.threads, "-tb", options.threads)
    output = succeed(peer.BATCHED_BENCH, "-m", weights(), *sizes, *threads, "--output-format", "jsonl").stdout
    return float(next(json.loads(line) for line in output.splitlines() if line.startswith("{"))["speed_tg"])


def measure_sequences(options: argparse.Namespace, report: Report) -> None:
    with built(report) as program:
        for sequences, target in [(4, 2.2), (SLOTS, 3.0)]:
            speed, load = Speed("tokens/s", "llama-batched-bench", target, ""), OtherLoad()
            for _ in range(options.rounds):
                speed.ours.append(our_rate(program, sequences, DEPTH, options))
                speed.theirs.append(their_rate(sequences, options))
                note(f"{sequences} sequences: {speed.ours[-1]:.1f} against {speed.theirs[-1]:.1f}")
            speed.other_load = load.cores()
            report.speeds[f"{PRESET} Q4_0, {sequences} sequences decoding"] = speed

        def step(sequences: int, depths: object) -> float:
            return 1000 * sequences / our_rate(program, sequences, depths, options)

        # The cost of the long sequence's attention is the time that its depth adds when it runs alone.
        speed = Speed("ms", "eight short ones, plus its attention", round(1 / 1.3, 2), "")
        for _ in range(options.rounds):
            speed.ours.append(step(8, f"{LONG},16"))
            speed.theirs.append(step(8, 16) + step(1, LONG) - step(1, 16))
        report.speeds[f"{PRESET} Q4_0, a step of seven short sequences and one of {LONG}"] = speed


@contextmanager
def llama_server(threads: int, model: Path, *further: object) -> Iterator[Client]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        client = Client(probe.getsockname()[1])
    sizes = ("-np", SLOTS, "-c", SLOTS * 1024, "-t", threads, "-tb", threads, "--threads-http", SLOTS + 2)
    command = [str(word) for word in (peer.SERVER, "-m", model, "--port", client.port, *sizes, *further)]

    def is_ready() -> bool:
        with suppress(ConnectionError):
            return client.ask("/health").status == 200
        return False

    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            eventually(is_ready, 120)
            yield client
        finally:
            process.terminate()


def serve_clients(client: Client, seed: int, new_tokens: int) -> tuple[float, float, float]:
    """Sends a request for each slot at once.

    Returns the new tokens a second, and the median and the longest time to the first token in ms.
    """
    random = Random(seed)
    prompts = [[random.randrange(1000, 100_000) for _ in range(random.randint(32, 96))] for _ in range(SLOTS)]
    started = time.monotonic()

    def ask(prompt: list[int]) -> float:
        body = {
            "prompt": prompt,
            "max_tokens": new_tokens,
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        with client.open(COMPLETIONS, body | SAMPLING) as response:
            events = [(time.monotonic(), event) for event in events_of(response)]
        if events[-1][1]["usage"]["completion_tokens"] != new_tokens:
            raise Failure(f"a reply was cut short: {events[-1][1]}")
        return 1000 * (events[0][0] - started)

    with ThreadPoolExecutor(SLOTS) as pool:
        firsts = list(pool.map(ask, prompts))
    return SLOTS * new_tokens / (time.monotonic() - started), median(firsts), max(firsts)


def measure_server(options: argparse.Namespace, report: Report) -> None:
    speeds = {
        f"served to {SLOTS} clients": Speed("tokens/s", "llama-server", 2, ""),
        "their median first token": Speed("ms", "llama-server", 1, ""),
        "their last first token": Speed("ms", "llama-server", 1, ""),
    }
    with (
        built(report) as program,
        Server(program, "--threads", options.threads) as ours,
        llama_server(options.threads, weights()) as theirs,
    ):
        for client in (ours, theirs):
            serve_clients(client, 0, 2)
        for seed in range(1, options.rounds + 1):
            results = [serve_clients(client, seed, 2 * options.new_tokens) for client in (ours, theirs)]
            note(f"served: {results[0][0]:.1f} against {results[1][0]:.1f}")
            for speed, own, other in zip(speeds.values(), *results, strict=True):
                speed.ours.append(own)
                speed.theirs.append(other)
    report.speeds |= {f"{PRESET} Q4_0, {name}": speed for name, speed in speeds.items()}
