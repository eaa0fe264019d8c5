"""Runs the libFuzzer targets in turn, up to the first finding. Each keeps its corpus for the next run."""

import argparse
import os
import re
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import seeds

RUNTIME = Path(__file__).parents[2] / "runtime"
# The sources whose short string literals make each target's dictionary.
TARGETS = {
    "safetensors": [
        "checkpoints/safetensors.cpp",
        "support/json.cpp",
        "checkpoints/int8.*",
        "checkpoints/checkpoint.h",
    ],
    "gguf": ["checkpoints/gguf*", "checkpoints/int8.h", "checkpoints/checkpoint.h"],
    "hct": ["checkpoints/hct.cpp"],
    "onnx": ["onnx/*.cpp", "../compiler/import/onnx/ops/*"],
    "tokenizer": ["text/tokenizer_*", "text/gguf_*", "text/codec_files.cpp"],
    "csv": ["data/csv*", "support/text_file.cpp"],
    "template": ["text/jinja/*", "text/chat_template.cpp"],
    "schema": ["text/schema/keywords.cpp", "text/schema/string_formats.cpp"],
    "request": ["serve/request.cpp", "serve/reply_plan.cpp", "text/tools/*", "text/schema/keywords.cpp"],
    "jsonl": ["data/examples.cpp", "data/json_lines.cpp", "text/tools/chat_request.cpp"],
    "settings": ["support/json.cpp", "settings/settings*"],
    "packed": ["core/packed.c", "weights/packed_file.cpp"],
}
LIMITS = ["-max_len=4096", "-malloc_limit_mb=256", "-rss_limit_mb=2048", "-timeout=0"]


def write_seeds(name: str, folder: Path) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    files = {folder / f"seed-{number}": seed for number, seed in enumerate(getattr(seeds, name)())}
    for file, seed in files.items():
        file.write_bytes(seed)
    return list(files)


def dictionary(name: str) -> str:
    text = b"".join(file.read_bytes() for pattern in TARGETS[name] for file in RUNTIME.glob(pattern))
    literals = re.findall(rb'"((?:[^"\\\n]|\\.)*)"', text)
    words = {word for word in literals if re.fullmatch(rb"(?:[^ /\\]|\\x\w\w){1,30}", word)}
    escaped = (re.sub(rb"[\x80-\xff]", lambda byte: b"\\x" + byte[0].hex().encode(), word) for word in words)
    return "".join(f'"{word.decode()}"\n' for word in sorted(escaped))


def fuzz(program: Path, name: str, seconds: int) -> int:
    folder = program.with_name(name)
    write_seeds(name, folder / "corpus")
    (folder / "dictionary").write_text(dictionary(name))
    log = folder / "log"
    print(f"{name}: {seconds} s of processor time; the log is {log}", flush=True)
    options = ["-dict=dictionary", "-print_final_stats=1", "-entropic_scale_per_exec_time=1"]
    # Most targets write each input to a file.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch, log.open("w") as output:
        status = subprocess.call(
            [program, *LIMITS, *options, f"-artifact_prefix={folder}/", "corpus"],
            cwd=folder,
            env=os.environ | {"TMPDIR": scratch},
            stderr=output,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds + 60)),
        )
    text = log.read_text(errors="replace")
    if status != 0:
        print(re.split(r"(?m)^#\d+\t.*\n", text)[-1], f"To see it again: {program} FILE", sep="\n")
        return 1
    inputs, edges = re.findall(r"executed_units: (\d+)", text)[-1], re.findall(r" cov: (\d+)", text)[-1]
    print(f"{name}: no finding in {int(inputs):,} inputs, which reached {int(edges):,} edges")
    return 0


def replay(program: Path, name: str) -> int:
    with tempfile.TemporaryDirectory() as folder:
        files = write_seeds(name, Path(folder) / name)
        return subprocess.call([program, *files]) if files else 1


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("name", nargs="?", choices=TARGETS, help="one target; by default, all")
    parser.add_argument(
        "--seconds", type=int, default=600, metavar="N", help="of processor time for each (600)"
    )
    parser.add_argument("--replay", action="store_true", help="run the seeds alone")
    parser.add_argument("--programs", type=Path, required=True, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.seconds < 1:
        parser.error("--seconds must be at least 1")
    for name in [options.name] if options.name else TARGETS:
        program = options.programs / f"fuzz_{name}"
        if (replay(program, name) if options.replay else fuzz(program, name, options.seconds)) != 0:
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
