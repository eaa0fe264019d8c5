"""The pages of the manual, taken apart."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from harness import ROOT

README = ROOT / "README.md"
PAGES = [README, *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("tests/*/README.md"))]
# A block of code, with the name that the text before it asks to save it as.
BLOCK = re.compile(
    r"(?:as `(?P<file>[\w.]+)`:\n\n)?^ *```(?P<language>\w*)\n(?P<code>.*?)^ *```", re.DOTALL | re.MULTILINE
)


@dataclass(frozen=True)
class File:
    name: str
    contents: str


def steps_of(page: Path) -> Iterator[File | str]:
    """The files to save and the commands to run, in order. A command is a line, or several joined by `\\`."""
    for block in BLOCK.finditer(page.read_text()):
        if block["file"]:
            yield File(block["file"], block["code"])
        elif block["language"] == "sh":
            for line in block["code"].replace("\\\n", "").splitlines():
                if command := re.sub(r"(^|\s)#.*", "", line).strip():
                    yield command


def prose_of(page: Path) -> str:
    return BLOCK.sub("", page.read_text())


def anchors_of(page: Path) -> set[str]:
    """The anchors that GitHub makes from the page's headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
