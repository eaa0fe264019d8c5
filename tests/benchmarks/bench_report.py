"""What `./dev bench` has measured, as Markdown tables and a chart."""

import json
import math
import os
import sys
import time
from dataclasses import asdict, dataclass, field
from html import escape
from pathlib import Path
from statistics import median


def note(text: str) -> None:
    print(text, file=sys.stderr)


def summary(values: list[float]) -> str:
    digits = max(0, 2 - math.floor(math.log10(median(values))))
    return f"{median(values):.{digits}f} ({min(values):.{digits}f}-{max(values):.{digits}f})"


def table(heading: list[str], rows: list[list[str]]) -> str:
    lines = [heading, ["---"] * len(heading), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines) + "\n" if rows else ""


class OtherLoad:
    """Measures how many cores other processes and the hypervisor took while a benchmark ran.

    Peers whose threads spin can slow down tenfold under any such load.
    """

    def __init__(self) -> None:
        self.started, self.seconds = time.monotonic(), self.since_boot()

    @staticmethod
    def since_boot() -> float:
        user, nice, system, _, _, _, _, stolen = map(int, Path("/proc/stat").read_text().split()[1:9])
        return (user + nice + system + stolen) / os.sysconf("SC_CLK_TCK") - sum(os.times()[:4])

    def cores(self) -> float:
        return max(0, self.since_boot() - self.seconds) / (time.monotonic() - self.started)


@dataclass
class Speed:
    """Holds fhc's and a peer's measurements of one workload, one for each of the alternating rounds."""

    unit: str  # "tokens/s", or a unit of time
    peer: str
    target: float | None
    ceiling: str
    ours: list[float] = field(default_factory=list)
    theirs: list[float] = field(default_factory=list)
    shares: list[float] = field(default_factory=list)  # of the ceiling
    other_load: float | None = None

    @property
    def ratios(self) -> list[float]:
        pairs = zip(self.ours, self.theirs, strict=True)
        return [ours / theirs if self.unit == "tokens/s" else theirs / ours for ours, theirs in pairs]

    def cells(self) -> list[str]:
        verdict = (
            f"{self.target:g}" + ("" if median(self.ratios) >= (self.target or 0) else ", **missed**")
            if self.target
            else ""
        )
        return [
            f"{summary(self.ours)} {self.unit}",
            f"{summary(self.theirs)}, {self.peer}",
            summary(self.ratios),
            verdict,
            f"{median(self.shares):.0%} of {self.ceiling}" if self.shares else "",
            "" if self.other_load is None else f"{self.other_load:.2f}",
        ]


HEADINGS = {
    "inference": [
        "model",
        "`fhc build`",
        "peak memory",
        "limit",
        "first token",
        "llama.cpp's",
        "logit error",
    ],
    "training": ["workload", "`fhc build`", "peak memory", "PyTorch's"],
    "networks": ["workload", "error against PyTorch", "the other peers"],
    "imports": ["workload", "error against ONNX Runtime", "the others"],
    "jitter": ["workload", "p99.9 over the median", "that of a bare loop"],
    "cliffs": ["case", "time", "for each unit of work", "against the first of its group"],
}


class Report:
    """Keeps its rows in a folder, so that a run with a filter replaces only those that it measures."""

    def __init__(self, folder: Path, machine: str) -> None:
        self.folder, self.machine = folder, machine
        self.facts: dict[str, str] = {}
        self.speeds: dict[str, Speed] = {}
        self.rows: dict[str, dict[str, list[str]]] = {kind: {} for kind in HEADINGS}
        stored = json.loads(self.file.read_text()) if self.file.exists() else {}
        if stored.get("machine") == machine:
            self.facts = stored["facts"]
            self.speeds = {name: Speed(**fields) for name, fields in stored["speeds"].items()}
            self.rows |= stored["rows"]

    @property
    def file(self) -> Path:
        return self.folder / "rows.json"

    def markdown(self) -> str:
        facts = "".join(
            f"- {name}: {text}\n" for name, text in {"machine": self.machine, **self.facts}.items()
        )
        heading = [
            "workload",
            "fhc",
            "the best peer",
            "ratio",
            "target",
            "fhc's share",
            "other load, in cores",
        ]
        text = f"{facts}\n" + table(heading, [[name, *row.cells()] for name, row in self.speeds.items()])
        for kind, rows in self.rows.items():
            text += table(HEADINGS[kind], [[name, *cells] for name, cells in rows.items()])
        return text

    def save(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        speeds = {name: asdict(row) for name, row in self.speeds.items()}
        stored = {"machine": self.machine, "facts": self.facts, "speeds": speeds, "rows": self.rows}
        files = {
            self.file.name: json.dumps(stored),
            "benchmarks.md": self.markdown(),
            "benchmarks.svg": chart(self.speeds),
        }
        for name, text in files.items():
            partial = self.folder / f"{name}.partial"
            partial.write_text(text)
            partial.replace(self.folder / name)


def chart(speeds: dict[str, Speed]) -> str:
    """A bar for each ratio, from 1 on a logarithmic scale, with its spread."""
    left, width, top, step = 290, 470, 44, 24
    every = [ratio for row in speeds.values() for ratio in [*row.ratios, 1]]
    least, most = min([1, *every]), max([2, *every]) * 1.25
    bottom = top + step * len(speeds)

    def x(ratio: float) -> float:
        return round(left + width * math.log(ratio / least) / math.log(most / least), 1)

    def text(at: float, y: float, words: str, anchor: str = "start") -> str:
        return f'<text x="{at}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'

    def line(x1: float, y1: float, x2: float, y2: float, color: str, thickness: int = 1) -> str:
        return f'<path d="M{x1} {y1}L{x2} {y2}" stroke="{color}" stroke-width="{thickness}"/>'

    parts = [text(12, 22, "Times as fast as the best peer. Thin lines span the rounds.")]
    for tick in (tick for tick in (0.5, 1, 1.5, 2, 3, 5, 10, 20) if least <= tick <= most):
        parts += [
            line(x(tick), top - 6, x(tick), bottom, "#ddd"),
            text(x(tick), bottom + 16, f"{tick:g}", "middle"),
        ]
    for number, (name, row) in enumerate(speeds.items()):
        y, ratio = top + step * number + step // 2, median(row.ratios)
        parts += [text(left - 10, y + 4, name, "end"), line(x(1), y, x(ratio), y, "#8db4dc", 15)]
        parts.append(line(x(min(row.ratios)), y, x(max(row.ratios)), y, "#17324d"))
        parts.append(text(x(max(*row.ratios, 1)) + 8, y + 4, f"{ratio:.3g}"))
    size = f'width="{left + width + 30}" height="{bottom + 28}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])
