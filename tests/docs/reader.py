"""Does what a page says, as a reader would: in a scratch checkout, after the commands of the README."""

import json
import os
import re
import shutil
import subprocess
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import smollm2
from guide import DUMP, TINY
from harness import CACHE, FHC, ROOT, Failure, new_folder, present_or_skip
from omissions import DOWNLOADS, PEERS, WHOLE, reason_to_omit
from pages import README, File, steps_of

BUILD = FHC.parents[1]


@dataclass
class Reading:
    folder: Path
    printed: dict[str, str] = field(default_factory=dict)  # by command
    omitted: dict[str, str] = field(default_factory=dict)  # the reason, by command


def write_stand_in(folder: Path) -> None:
    """A checkpoint with all the files of SmolLM2, whose tokenizer drops what is no small letter or space."""
    folder.parent.mkdir(parents=True)
    TINY.with_config(max_position_embeddings=256).write(folder)
    level = {"type": "ByteLevel", "add_prefix_space": False}
    vocabulary = {letter: i for i, letter in enumerate("abcdefghijklmnopqrstuvwxyzĠ.,:?")}
    model = {"type": "BPE", "merges": [], "vocab": vocabulary}
    (folder / "tokenizer.json").write_text(
        json.dumps({"pre_tokenizer": level, "decoder": level, "model": model})
    )
    (folder / "chat_template.jinja").write_text(
        "{% for m in messages %}{{ m.role }}:{{ m.content }}.{% endfor %}"
    )


@cache
def environment() -> dict[str, str]:
    """The commands get a scratch home folder, because the pages read models from it and install into it."""
    home = new_folder()
    if WHOLE:
        present_or_skip(smollm2.FOLDER)
        present_or_skip(PEERS)
        (home / ".cache").mkdir()
        (home / ".cache/fhc").symlink_to(CACHE)
    else:
        write_stand_in(home / ".cache/fhc/models" / smollm2.FOLDER.name)
    return os.environ | {
        "HOME": str(home),
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache")),  # for fhc's cache
        "PATH": f"{FHC.parent}:{os.environ['PATH']}",
        "FHC_BUILD_DIR": str(BUILD),
        "LD_LIBRARY_PATH": str(BUILD / "tests/ptxsim"),
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_rmaps_base_oversubscribe": "1",
    }


def checkout() -> Path:
    folder = new_folder()
    links = {name: ROOT / name for name in ("LICENSE", "README.md", "dev", "examples", "models", "tests")}
    for name, path in (links | DOWNLOADS | {"build": BUILD}).items():
        (folder / name).symlink_to(path)
    if not WHOLE:
        shutil.copy(DUMP, folder / "dump.safetensors")  # what dump_modules.py gives for the stand-in
    return folder


def execute(command: str, folder: Path) -> str:
    peers = f"PATH={PEERS}:$PATH; " if command.startswith("python3 ") else ""
    result = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", peers + command],
        cwd=folder,
        env=environment(),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        check=False,
    )
    if result.returncode != 0:
        raise Failure(
            f"`{command}` ended with {result.returncode}:\n{result.stdout[-2000:]}{result.stderr[-2000:]}"
        )
    return result.stdout


@cache
def follow(page: Path) -> Reading:
    if page == README:
        reading = Reading(checkout())
    else:
        reading = Reading(new_folder() / "checkout")
        shutil.copytree(follow(README).folder, reading.folder, symlinks=True, copy_function=os.link)

    unmade: dict[str, str] = {}  # the outputs of the commands that were left out, with the reasons
    for step in steps_of(page):
        if isinstance(step, File):
            (reading.folder / step.name).write_text(step.contents)
            continue
        outputs = re.findall(r"(?:-o|--out) (\S+)", step)
        needed = (word.removeprefix("./") for word in step.split() if word not in outputs)
        if reason := reason_to_omit(step) or next((unmade[name] for name in needed if name in unmade), None):
            reading.omitted[step] = reason
            unmade |= dict.fromkeys(outputs, reason)
        else:
            reading.printed[step] = execute(step, reading.folder)
    return reading
