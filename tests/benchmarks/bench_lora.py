"""A step of LoRA on SmolLM2: fhc on Q4_0, beside PEFT in f32. The peers' Python runs this file too."""

import argparse
import json
import resource
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path
from statistics import median

import bench_peers
from bench_report import OtherLoad, Report, Speed, note

sys.path.insert(0, str(Path(__file__).parents[1] / "models"))
from harness import FHC, new_folder, sets, succeed, with_peak_memory
from smollm2 import FOLDER, TEXT

RANK, ROWS, LENGTH = 8, 4, 256
TARGETS = ["q_proj", "k_proj", "v_proj", "o_proj"]


def measure(options: argparse.Namespace, report: Report) -> None:
    if reason := bench_peers.prepare() or ("" if FOLDER.exists() else f"{FOLDER} is absent"):
        note(f"SKIPPED: lora-train: {reason}")
        return
    folder = new_folder()
    base, program, text = folder / "base.gguf", folder / "tuner", folder / "text.txt"
    succeed(FHC, "quantize", FOLDER, "--type", "q4_0", "-o", base)
    settings = ["training=true", f"lora.rank={RANK}", f"train.batch={ROWS}", f"train.length={LENGTH}"]
    started = time.monotonic()
    succeed(FHC, "build", "--weights", base, *sets(*settings), "-o", program)
    build_seconds = time.monotonic() - started

    speed, load = Speed("ms", "PEFT in f32", 2, ""), OtherLoad()
    turns = [
        str(word) for word in (bench_peers.PYTHON, "-B", __file__, program, options.rounds, options.threads)
    ]
    output = subprocess.run(
        turns, env=bench_peers.environment(), check=True, stdout=subprocess.PIPE, text=True
    )
    speed.ours, speed.theirs, their_peak = json.loads(output.stdout.splitlines()[-1])
    speed.other_load = load.cores()
    report.speeds["lora-train"] = speed
    text.write_text(TEXT * 10)
    peak = with_peak_memory(
        program, "train", "--data", text, "--out", folder / "out.safetensors", "--steps", 3
    )[1]
    report.rows["training"]["lora-train"] = [
        f"{build_seconds:.1f} s",
        f"{peak / 1e6:.0f} MB",
        f"{their_peak / 1e6:.0f} MB",
    ]


def take_turns(program: str, rounds: int, threads: int) -> None:
    torch, transformers, peft = (import_module(name) for name in ("torch", "transformers", "peft"))
    torch.set_num_threads(threads)
    base = transformers.AutoModelForCausalLM.from_pretrained(FOLDER, dtype=torch.float32)
    model = peft.get_peft_model(base, peft.LoraConfig(r=RANK, lora_alpha=2 * RANK, target_modules=TARGETS))
    optimizer = torch.optim.AdamW([x for x in model.parameters() if x.requires_grad], fused=True)
    tokens = torch.randint(base.config.vocab_size, (ROWS, LENGTH))

    def step() -> float:
        started = time.perf_counter()
        model(tokens, labels=tokens, use_cache=False).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return (time.perf_counter() - started) * 1e3

    step()
    ours, theirs = [], []
    for _ in range(rounds):
        theirs.append(median(step() for _ in range(3)))
        time.sleep(0.5)  # for the peer's threads to stop spinning
        output = succeed(
            program, "bench", "--entry", "train", "--threads", threads, "--repeat", 3, "--json"
        ).stdout
        ours.append(json.loads(output)["entries"]["train"]["median_us"] / 1e3)
    print(json.dumps([ours, theirs, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024]))


if __name__ == "__main__":
    take_turns(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
