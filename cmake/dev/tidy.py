"""Runs clang-tidy on each source file, unless it has passed with the same contents before.

usage: tidy.py BUILD_DIR CACHE_DIR SOURCE...
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

TIDY = "clang-tidy-22"
ROOT = Path(__file__).resolve().parents[2]
# This file includes llama.cpp's header, which only the benchmark downloads.
EXCLUDED = "tests/benchmarks/llama_probe.c"
# The static analyzer doubles the time, so it is kept for the C code and the readers of binary files.
ANALYZED = [ROOT / "runtime/core", ROOT / "runtime/checkpoints"]
# Walking the DSL's headers takes most of a file's time, so it is done only for these folders.
LINTS_DSL = [ROOT / "tests/dsl", ROOT / "tests/codegen/cases", ROOT / "runtime/quantize"]


def digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()


def read_dependencies(rule: Path) -> list[str]:
    """The files that a Make rule depends on."""
    words = re.findall(r"(?:\\.|[^\s\\])+", rule.read_text().split(": ", 1)[1])
    return [re.sub(r"\\(.)", r"\1", word) for word in words]


def sources_of(compiled: Path) -> list[Path]:
    """CMake compiles a group of sources through a file that includes them."""
    if compiled.parent.name != "Unity":
        return [compiled]
    return [Path(name) for name in re.findall(r'#include "(.*)"', compiled.read_text())]


class Tidy:
    def __init__(self, build: Path, results: Path) -> None:
        self.build = build
        self.results = results
        self.version = subprocess.check_output([TIDY, "--version"], text=True)
        self.commands = {
            source: shlex.split(entry["command"])
            for entry in json.loads((build / "compile_commands.json").read_text())
            for source in sources_of(Path(entry["file"]))
        }
        self.file_digest = cache(self.read_digest)

    def portable(self, text: str) -> str:
        """Leaves out where the checkout lies, so that clones share their results."""
        return text.replace(str(self.build), "{build}").replace(str(ROOT), "{root}")

    def read_digest(self, portable_path: str) -> str:
        path = Path(portable_path.replace("{build}", str(self.build)).replace("{root}", str(ROOT)))
        return digest(self.portable(path.read_text("latin-1"))) if path.is_file() else "absent"

    def flags(self, source: Path) -> list[str]:
        if source in self.commands:
            words = self.commands[source]
            return words[1 : words.index("-o")]
        # Models and examples are compiled by fhc, not by CMake.
        language = ["-std=c11", "-D_GNU_SOURCE="] if source.suffix == ".c" else ["-std=c++20"]
        warnings = ["-Wall", "-Wextra", "-Wno-missing-field-initializers"]
        folders = [f"-I{folder}" for folder in (ROOT, ROOT / "dsl", source.parent / "include")]
        return [*language, *warnings, *folders, f"-isystem{self.build}/lint-headers"]

    def command(self, source: Path) -> list[str]:
        left_out = [] if source.parent in ANALYZED else ["-clang-analyzer-*"]
        # In a model this check takes 17 s to walk the whole DSL, whose errors `fh::describe` catches.
        if source not in self.commands and "describe(" in source.read_text():
            left_out.append("-bugprone-exception-escape")
        flags = self.flags(source)
        if source.parent not in LINTS_DSL and "-include-pch" not in flags:
            flags = [*flags, f"-isystem{ROOT}/dsl"]
        return [TIDY, "--quiet", f"--checks={','.join(left_out)}", str(source), "--", *flags]

    def record_of(self, source: Path) -> Path:
        """The file that lists what the source's last clean run read, with the digest of each."""
        configurations = [
            self.file_digest(str(ROOT / up / ".clang-tidy")) for up in source.relative_to(ROOT).parents
        ]
        command = self.portable(" ".join(self.command(source)))
        return self.results / digest(self.version, command, *configurations)

    def has_passed(self, source: Path) -> bool:
        try:
            inputs = json.loads(self.record_of(source).read_text())
        except (OSError, ValueError):
            return False
        return all(self.file_digest(path) == known for path, known in inputs.items())

    def batches(self, sources: list[Path]) -> list[list[Path]]:
        """Walking the headers dominates a run of clang-tidy, so the C++ files of one target share a run."""
        batches: dict[object, list[Path]] = {}
        for source in sources:
            key: object = source
            if source in self.commands and source.suffix == ".cpp" and source.parent not in ANALYZED:
                words = self.commands[source]
                key = (words[words.index("-o") + 1].partition(".dir/")[0], *self.flags(source))
            batches.setdefault(key, []).append(source)
        return sorted(batches.values(), key=len, reverse=True)

    def check(self, batch: list[Path]) -> str:
        """The findings; empty if there are none."""
        source = batch[0]
        others = [word for other in batch[1:] for word in ("-Xclang", "-include", "-Xclang", str(other))]
        started = time.time()
        with tempfile.NamedTemporaryFile() as rule:
            # clang-tidy drops a plain -MD.
            command = [*self.command(source), *others, f"-Wp,-MD,{rule.name}"]
            run = subprocess.run(command, cwd=self.build, capture_output=True, text=True, check=False)
            if others and "[clang-diagnostic-" in run.stdout:
                # Names that are private to their files may clash.
                half = len(batch) // 2
                return self.check(batch[:half]) + self.check(batch[half:])
            if run.returncode != 0:
                return run.stdout or run.stderr or f"{source}: {TIDY} ended with {run.returncode}\n"
            read = [self.build / path for path in read_dependencies(Path(rule.name))]
        # A precompiled header differs with the folder it was built in; its sources are listed too.
        read = [path for path in read if path.suffix != ".pch"]
        if all(path.stat().st_mtime < started for path in read):
            names = [self.portable(str(path)) for path in read]
            record = json.dumps({name: self.read_digest(name) for name in names})
            for member in batch:
                self.record_of(member).write_text(record)
        return ""


def main(build: str, results: str, *names: str) -> int:
    tidy = Tidy(Path(build).resolve(), Path(results))
    tidy.results.mkdir(parents=True, exist_ok=True)
    sources = [ROOT / name for name in names if ROOT / name != ROOT / EXCLUDED]
    changed = [source for source in sources if not tidy.has_passed(source)]
    print(f"clang-tidy: checking {len(changed)} of {len(sources)} files; the rest have passed", flush=True)

    # A header's finding comes back from every file that includes it.
    shown: set[str] = set()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for findings in pool.map(tidy.check, tidy.batches(changed)):
            for finding in re.split(r"(?m)^(?=.*:\d+:\d+: error: )", findings):
                if finding and finding not in shown:
                    shown.add(finding)
                    print(finding, end="", flush=True)
    return 1 if shown else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
