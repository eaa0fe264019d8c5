"""Packs generated programs, their expected outputs and a script, for a machine with a GPU."""

import argparse
import gzip
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import tensors
from gpu_cases import (
    STORIES,
    STORY,
    STORY_PROMPT,
    TIMED_TOLERANCE,
    Case,
    Workload,
    parity_cases,
    smoke_cases,
    workloads,
)
from harness import FHC, MODEL, ROOT, Failure, Library, new_folder, succeed

MAX_BYTES = 60_000_000
PEERS = [ROOT / "tests/benchmarks/peers" / name for name in ("llama_peer.py", "train_peers.py")]
Entry = dict[str, Any]


def compress(binary: Path, target: Path) -> None:
    """Strips the binary in place and stores it with gzip, which pays since much of it is PTX text."""
    succeed("strip", binary)
    target.with_name(f"{target.name}.gz").write_bytes(gzip.compress(binary.read_bytes(), 6, mtime=0))


def build_program(target: Path, *arguments: object) -> None:
    program = new_folder() / "program"
    succeed(FHC, "build", *arguments, "-o", program)
    compress(program, target)


@cache
def library(model: object, *options: object) -> Path:
    return Library(Path(str(model)), *options).path


class Pack:
    def __init__(self, folder: Path, target: str) -> None:
        self.folder, self.target = folder, ["--target", target]
        self.manifest: dict[str, dict[str, Entry]] = {"smoke": {}, "parity": {}, "timings": {}}
        succeed("strip", os.environ["FHC_CALLER"], "-o", folder / "caller")
        shutil.copy(Path(__file__).with_name("gpu_check.py"), folder / "check.py")
        shutil.copy(tensors.__file__, folder)

    def add(self, part: str, name: str, entry: Entry) -> Path:
        print(f"packing {part} {name}", file=sys.stderr)
        self.manifest[part][name] = entry
        (self.folder / "manifest.json").write_text(json.dumps(self.manifest, indent=1))
        (self.folder / part / name).mkdir(parents=True)
        return self.folder / part / name

    def add_case(self, part: str, case: Case) -> None:
        entries = [entry for entry, _ in case.calls]
        facts = {
            "entries": entries,
            "tolerance": case.tolerance,
            "repeats": case.repeats,
            "texts": case.texts,
        }
        home = self.add(part, case.name, facts)
        inputs, expected = home / "inputs.safetensors", home / "expected.safetensors"
        tensors.save(
            inputs, {f"{i}/{name}": x for i, (_, xs) in enumerate(case.calls) for name, x in xs.items()}
        )
        if refusals := succeed(
            self.folder / "caller", library(*case.build), "-", inputs, expected, 1, *entries
        ).stdout:
            raise Failure(f"{case.name}: {refusals}")
        compress(library(*case.build, *self.target, *case.gpu_options), home / "model.so")
        if case.texts:
            batcher = shutil.copy(Path(os.environ["FHC_CALLER"]).with_name("batcher"), new_folder())
            compress(Path(batcher), home / "batcher")

    def add_story(self) -> None:
        home = self.add("parity", "stories", {"prompt": STORY_PROMPT, "text": STORY})
        shutil.copyfile(STORIES, home / "weights.gguf")
        build_program(home / "program", MODEL, "--weights", STORIES, *self.target)

    def add_workload(self, workload: Workload) -> None:
        """The largest do not fit on a small machine, so the CPU's build travels instead of its outputs."""
        entry, inputs = workload.check
        facts = {"entry": entry, "tolerance": TIMED_TOLERANCE, "bench": workload.bench, "peer": workload.peer}
        home = self.add("timings", workload.name, facts)
        tensors.save(home / "inputs.safetensors", inputs)
        build_program(home / "program", *workload.build, *self.target, "--tf32")
        compress(library(*workload.build, "--target", "x86-64-v3"), home / "cpu.so")
        for script in PEERS:
            if script.name in workload.peer:
                shutil.copyfile(script, home / script.name)


def fill(folder: Path, target: str, names: Sequence[str]) -> None:
    cases = [*(("smoke", case) for case in smoke_cases()), *(("parity", case) for case in parity_cases())]
    timed = workloads()
    known = [*(case.name for _, case in cases), "stories", *(workload.name for workload in timed)]
    if unknown := [name for name in names if name not in known]:
        raise Failure(f"there is no case '{unknown[0]}'; there are {', '.join(known)}")
    wanted = names or known
    pack = Pack(folder, target)
    for part, case in cases:
        if case.name in wanted:
            pack.add_case(part, case)
    if "stories" in wanted and STORIES.exists():
        pack.add_story()
    elif "stories" in wanted:
        print(f"SKIPPED: stories, as {STORIES} is absent", file=sys.stderr)
    for workload in timed:
        if workload.name in wanted:
            pack.add_workload(workload)


def write_pack(folder: Path, target: str, names: Sequence[str]) -> int:
    """Returns the pack's size in bytes. Only an earlier pack is replaced, and only by a whole one."""
    is_pack = all((folder / name).exists() for name in ("manifest.json", "check.py", "caller"))
    if folder.exists() and not is_pack and any(folder.iterdir()):
        raise Failure(f"{folder} holds something other than a pack; choose another folder")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        draft = Path(scratch) / "pack"
        draft.mkdir()
        fill(draft, target, names)
        size = sum(file.stat().st_size for file in draft.rglob("*"))
        if size > MAX_BYTES:
            raise Failure(f"the pack would take {size / 1e6:.0f} MB, and the limit is {MAX_BYTES / 1e6:.0f}")
        if folder.exists():
            folder.rename(Path(scratch) / "earlier")
        draft.rename(folder)
    return size


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev gpu-pack", description=__doc__)
    parser.add_argument(
        "folder", nargs="?", type=Path, default=FHC.parents[1] / "gpu-pack", help="default: build/gpu-pack"
    )
    parser.add_argument("--target", default="cuda", choices=["cuda", "cuda:sm_80", "cuda:sm_90"])
    parser.add_argument(
        "--only", nargs="+", default=[], metavar="NAME", help="these cases and workloads alone"
    )
    options = parser.parse_args()
    try:
        size = write_pack(options.folder.resolve(), options.target, options.only)
    except (Failure, OSError) as error:
        sys.exit(f"gpu-pack: {error}")
    print(f"{options.folder} holds {size / 1e6:.1f} MB. Copy it to the GPU's machine and run its check.py.")


if __name__ == "__main__":
    main()
