"""Times generated programs and their peers in turns. Only a ratio from one run counts."""

import argparse
import os
import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import bench_cliffs
import bench_language
import bench_lora
import bench_networks
import bench_onnx
import bench_serving
import bench_speculation
import bench_speech
import bench_training
from bench_report import Report, note

sys.path.insert(0, str(Path(__file__).parents[1] / "models"))
from harness import FHC, Failure, cpu_info, succeed

ROWS: dict[str, Callable[[argparse.Namespace, Report], None]] = {
    **{str(work): partial(bench_language.measure, work) for work in bench_language.WORKLOADS},
    "sequences": bench_serving.measure_sequences,
    "speculation": bench_speculation.measure,
    "serve": bench_serving.measure_server,
    **{name: partial(bench_training.measure, name) for name in bench_training.WORKLOADS},
    "lora-train": bench_lora.measure,
    **{name: partial(bench_networks.measure, name) for name in bench_networks.WORKLOADS},
    **{name: partial(bench_speech.measure, name) for name in bench_speech.WORKLOADS},
    **{name: partial(bench_onnx.measure, name) for name in bench_onnx.WORKLOADS},
    **{f"cliffs: {name}": group for name, group in bench_cliffs.GROUPS.items()},
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    names = ", ".join(ROWS)
    parser.add_argument("filter", nargs="?", default="", help=f"a regular expression, found in: {names}")
    counts = {"rounds": 5, "threads": 2, "prompt-tokens": 512, "new-tokens": 64}
    for name, default in counts.items():
        parser.add_argument(f"--{name}", type=int, default=default, metavar="N", help="default: %(default)s")
    parser.add_argument("--depth", type=int, default=0, metavar="N", help="tokens already in the cache")
    folder = FHC.parents[1] / "bench"
    parser.add_argument("--out", type=Path, default=folder, metavar="DIR", help="default: %(default)s")
    options = parser.parse_args()
    if min(options.rounds, options.threads, options.prompt_tokens, options.new_tokens, options.depth + 1) < 1:
        parser.error("counts must be at least 1, and the depth at least 0")
    try:
        wanted = re.compile(options.filter, re.IGNORECASE)
    except re.error as error:
        parser.error(f"'{options.filter}' is no regular expression: {error}")
    options.rows = [name for name in ROWS if wanted.search(name)]
    if not options.rows:
        parser.error(f"'{options.filter}' matches none of {names}")
    return options


def main() -> None:
    options = parse_options()
    processor = (
        f"{cpu_info('model name') or os.uname().machine}, family {cpu_info('cpu family') or 'unknown'}"
    )
    sizes = f"prefill {options.prompt_tokens}, decode {options.new_tokens}, depth {options.depth}"
    report = Report(options.out, f"{processor}; {options.threads} threads; {options.rounds} rounds; {sizes}")
    report.facts["fhc"] = succeed(FHC, "--version").stdout.strip()
    for name in options.rows:
        ROWS[name](options, report)
        report.save()
    print(report.markdown(), end="")
    note(f"These tables and their chart are in {options.out}.")
    if options.rounds < 5:
        note("Fewer than 5 rounds are too few to quote.")


if __name__ == "__main__":
    try:
        main()
    except Failure as failure:
        sys.exit(f"bench: {failure}")
