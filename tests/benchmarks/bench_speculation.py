"""Times SmolLM2's decoding with speculation and without: where it gains, and where it can only cost."""

import argparse
import sys
import time
from pathlib import Path

import bench_networks
from bench_report import OtherLoad, Report, Speed

sys.path.insert(0, str(Path(__file__).parents[1] / "models"))
from harness import FHC, Failure, new_folder, succeed

EDIT = """Rewrite this text with its spelling mistakes corrected. Change nothing else.

The lighthouse stood at the end of a narow road, where the cliffs met the sea. Every evening the keeper \
climbed the stairs, cleaned the great lens and lit the lamp. He wrote the wether in a book, and counted the \
ships that passed. In winter the storms were so strong that the windows shook, but the light never went out. \
When the keeper grew old, his daugter took over the work, and she kept the same book for another forty \
years. Today the lamp is automatic, and the house is a small museum that is open on Sundays."""
# Each task has its prompt, its temperature and its target.
TASKS = {"editing a text": (EDIT, 0, 1.5), "a story": ("Tell a long story about a fox.", 0.8, 0.97)}


def measure(options: argparse.Namespace, report: Report) -> None:
    files = ("tokenizer.json", "tokenizer_config.json", "generation_config.json")
    weights = bench_networks.download("HuggingFaceTB/SmolLM2-135M-Instruct", *files)
    succeed(FHC, "build", "--weights", weights, "-o", program := new_folder() / "smol")
    for name, (prompt, temperature, target) in TASKS.items():
        command = [program, "generate", "--chat", "--ids", "--prompt", prompt, "--temperature", temperature]
        command += ["--seed", 1, "--threads", options.threads]
        speed, load = Speed("tokens/s", "--no-speculation", target, ""), OtherLoad()
        for _ in range(options.rounds):
            _, to_first_token = timed(*command, "--max-tokens", 1)
            replies = set()
            for rates, flags in ((speed.ours, []), (speed.theirs, ["--no-speculation"])):
                reply, seconds = timed(*command, "--max-tokens", 300, *flags)
                rates.append((len(reply.split()) - 1) / (seconds - to_first_token))
                replies.add(reply)
            if len(replies) > 1:
                raise Failure(f"speculation changed the reply to {name}")
        speed.other_load = load.cores()
        report.speeds[f"speculation, {name}"] = speed


def timed(*command: object) -> tuple[str, float]:
    started = time.monotonic()
    return succeed(*command).stdout, time.monotonic() - started
