"""No command replaces or shadows a file that it reads, another of its outputs, or trained weights.

The commands and their options are taken from --help, so a new one fails here until COMMANDS lists it.
library_weights_cases.py does the same for a library's functions.
"""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import combinations
from pathlib import Path

import harness
import tensors
from harness import FHC, Result, new_folder, run, succeed
from tensors import Tensor
from trainees import LINEAR, LLAMA, series_text, trainer

PATH_KINDS = r"(?:FILE|PATH|DIR|OUT(?!PUT=)|CHECKPOINT|MODEL|TARGET\|FILE)\S*"
CHECKPOINT_FILES = ["weights/model.safetensors", "weights/tokenizer.json"]
MODEL = {"model": "model.cpp", "--weights": "weights", "--config": "config.toml", "-I": "include"}
MODEL["--data"] = "data.csv"
# An option whose value is one of these folders makes a command read these files.
READ_THROUGH = {
    "weights": CHECKPOINT_FILES,
    "include": ["include/own.h"],
    "tokenizer": ["tokenizer/tokenizer.json"],
}


@dataclass(frozen=True)
class Command:
    """The options that name files. Those without a dash are positional."""

    inputs: dict[str, str]
    outputs: dict[str, str] = field(default_factory=dict)
    words: tuple[str, ...] = ()


def of_program(inputs: dict[str, str], outputs: dict[str, str], *words: str) -> Command:
    return Command({"--weights": "weights", **inputs}, outputs, words)


TRACE = {"--trace-file": "trace"}
REPLY = {"--tools": "tools.json", "--schema": "schema.json"}
COMMANDS = {
    "fhc build": Command(MODEL, {"--output": "out", "--depfile": "out.d"}),
    "fhc check": Command({**MODEL, "--inputs": "inputs", "--against": "dump"}, TRACE),
    "fhc explain": Command(MODEL, {"--html": "page"}),
    "fhc inspect": Command({"weights": "weights"}),
    "fhc quantize": Command(
        {"weights": "weights", "--model": "model.cpp", "--config": "config.toml", "-I": "include"},
        {"--output": "out"},
        ("--type", "q8_0"),
    ),
    "fhc export": Command(
        {"weights": "weights", "--model": "model.cpp", "--config": "config.toml", "-I": "include"},
        {"--output": "out"},
        ("--as", "merged"),
    ),
    "OUT generate": of_program({**REPLY, "--prompt-file": "data.csv"}, TRACE, "--chat"),
    "OUT chat": of_program(REPLY, TRACE),
    "OUT embed": of_program({"--file": "data.csv"}, {}),
    "OUT score": of_program({"--file": "data.csv"}, {}),
    "OUT classify": of_program({"--labels": "data.csv"}, {}),
    "OUT transcribe": of_program({}, {}),
    "OUT serve": of_program({}, {}),
    "OUT train": of_program({"--data": "data.csv", "--tokenizer": "tokenizer"}, {"--out": "out", **TRACE}),
    "OUT predict": of_program(
        {"--data": "data.csv"},
        {"--out": "out", "--tensors": "all", "--plot": "plot", "--scores": "scores", **TRACE},
        "--test",
    ),
    "OUT run": of_program({"--inputs": "inputs"}, {"--outputs": "out", **TRACE}, "predict"),
    "OUT bench": of_program({"--recording": "data.csv"}, {"--profile-trace": "trace"}),
    "OUT tokenize": of_program({"--file": "data.csv"}, {}),
    "OUT perplexity": of_program({"--file": "data.csv"}, {}),
    "OUT pack": of_program({}, {"--output": "out"}),
}


@cache
def original() -> Path:
    """A folder with one of everything that a command reads."""
    folder = new_folder()
    for name in ("include", "tokenizer"):
        (folder / name).mkdir()
    (folder / "include/own.h").write_text("// The model includes this.\n")
    (folder / "model.cpp").write_text('#include "own.h"\n' + LINEAR.source.read_text())
    (folder / "config.toml").write_text(LINEAR.config)
    (folder / "data.csv").write_text(series_text())
    (folder / "tools.json").write_text("[]")
    (folder / "schema.json").write_text("{}")
    for name in ("inputs", "dump"):
        tensors.save(folder / name, {"past": Tensor.of("F32", (1, 7, 1), range(7))})
    options = ("--config", folder / "config.toml", "-I", folder / "include", "--trace")
    succeed(FHC, "build", folder / "model.cpp", *options, "-o", folder / "OUT")
    succeed(folder / "OUT", "train", "--data", folder / "data.csv", "--out", f"{folder}/weights/")
    shutil.copy(folder / "weights/model.safetensors", folder / "precious.safetensors")
    for name in ("weights", "tokenizer"):
        (folder / name / "tokenizer.json").write_text("{}")
    return folder


class Outputs(harness.TestCase):
    def setUp(self) -> None:
        self.folder = Path(shutil.copytree(original(), new_folder() / "copy"))

    def call(self, name: str, *words: object) -> Result:
        tool, command = name.split()
        line = [str(word) for word in (FHC if tool == "fhc" else self.folder / tool, command, *words)]
        return subprocess.run(line, cwd=self.folder, input="", capture_output=True, text=True, check=False)

    def listing(self) -> dict[Path, tuple[int, int]]:
        files = [path for path in self.folder.rglob("*") if path.is_file()]
        return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in files}

    def assert_harmless(self, name: str, words: list[str], phrase: str) -> None:
        before = self.listing()
        with self.subTest(" ".join([name, *words])):
            self.assert_refused(self.call(name, *words), phrase)
            self.assertEqual(self.listing(), before)

    def with_outputs(self, name: str, changes: dict[str, str]) -> list[str]:
        command = COMMANDS[name]
        options = command.inputs | command.outputs | changes
        pairs = [(flag, value) if flag.startswith("-") else (value,) for flag, value in options.items()]
        return [*command.words, *(word for pair in pairs for word in pair)]

    def each_output(self) -> Iterator[tuple[str, Command, str]]:
        return ((name, command, flag) for name, command in COMMANDS.items() for flag in command.outputs)

    def test_every_command_and_every_option_that_names_a_file_is_listed(self) -> None:
        # A language model that trains lists every command but those of encoders, pictures and speech.
        shutil.copy(trainer(LLAMA), self.folder / "OUT")
        found = {}
        for tool in ("fhc", "OUT"):
            listed = self.call(f"{tool} --help").stdout.partition("Subcommands:\n")[2].partition("\n\n")[0]
            listed += "\n  embed\n  score\n  classify\n  transcribe" if tool == "OUT" else ""
            for name in (f"{tool} {line.split()[0]}" for line in listed.splitlines() if line[2] != " "):
                text = self.call(name, "--help").stdout
                found[name] = set(re.findall(rf"^  (?:-\w,)?(\S+) {PATH_KINDS}", text, re.MULTILINE))
        self.assertEqual(found, {name: {*each.inputs, *each.outputs} for name, each in COMMANDS.items()})

    def test_no_output_replaces_an_input_even_when_told_to_overwrite(self) -> None:
        for name, command, flag in self.each_output():
            read = [file for value in command.inputs.values() for file in READ_THROUGH.get(value, [value])]
            for file in [*read, *(["OUT"] if name.startswith("OUT") else [])]:
                self.assert_harmless(
                    name, [*self.with_outputs(name, {flag: file}), "--overwrite"], "also an input"
                )

    def test_nor_through_a_link(self) -> None:
        os.link(self.folder / CHECKPOINT_FILES[0], self.folder / "hard")
        (self.folder / "soft").symlink_to(CHECKPOINT_FILES[0])
        for name, _, flag in self.each_output():
            for file in ("hard", "soft", "include/../weights/model.safetensors"):
                self.assert_harmless(
                    name, [*self.with_outputs(name, {flag: file}), "--overwrite"], "also an input"
                )

    def test_no_output_shadows_an_input(self) -> None:
        (self.folder / CHECKPOINT_FILES[0]).rename(self.folder / "weights/tuned.safetensors")
        for name, _, flag in self.each_output():
            names = (
                "model.safetensors",
                "model.safetensors.index.json",
                "other.safetensors",
                "chat_template.jinja",
            )
            files = [f"weights/{each}" for each in names]
            if name.startswith("OUT") and name != "OUT pack":
                files.append("OUT.fhw")
            for file in files:
                self.assert_harmless(name, self.with_outputs(name, {flag: file}), "an input")

    def test_no_two_outputs_share_a_name(self) -> None:
        for name, command in COMMANDS.items():
            for first, second in combinations(command.outputs, 2):
                self.assert_harmless(
                    name, self.with_outputs(name, {first: "x", second: "./x"}), "two outputs"
                )

    def test_names_that_a_command_derives_are_guarded_too(self) -> None:
        for name in ("run.metrics.csv", "run.loss.svg", "run.forecast.svg"):
            shutil.copy(self.folder / "data.csv", self.folder / name)
            self.assert_harmless("OUT train", ["--data", name, "--out", "run.safetensors"], "also an input")
        for name, kind in [("x.fhw", "exe"), ("x.fhw", "static"), ("x.h", "static"), ("libx.so", "shared")]:
            shutil.copy(self.folder / "config.toml", self.folder / name)
            words = ["model.cpp", "--config", name, "--emit", kind, "-o", "x"]
            self.assert_harmless("fhc build", words, "also an input")

    def test_the_source_of_a_programs_packed_file_is_an_input(self) -> None:
        harness.checked(self.call("OUT pack", "--weights", "weights"))
        words = ["--data", "data.csv", "--out", CHECKPOINT_FILES[0], "--overwrite"]
        self.assert_harmless("OUT predict", words, "also an input")

    def test_trained_weights_are_replaced_only_when_told(self) -> None:
        (self.folder / "precious.safetensors").rename(self.folder / "precious")
        for name, _, flag in self.each_output():
            self.assert_harmless(name, self.with_outputs(name, {flag: "precious"}), "--overwrite")
        words = ("--weights", "weights", "--data", "data.csv", "--out", "precious", "--overwrite")
        harness.checked(self.call("OUT predict", *words))
        self.assertIn("load", (self.folder / "precious").read_text())

    def test_nor_are_tensors_that_do_not_say_what_they_are(self) -> None:
        tensors.save(self.folder / "bare", tensors.load(self.folder / "precious.safetensors"))
        for name, _, flag in self.each_output():
            self.assert_harmless(name, self.with_outputs(name, {flag: "bare"}), "--overwrite")

    def test_a_packed_file_whose_trained_source_is_gone_is_the_only_copy(self) -> None:
        harness.checked(self.call("OUT pack", "--weights", "precious.safetensors"))
        (self.folder / "precious.safetensors").unlink()
        self.assert_harmless("OUT pack", ["--weights", "weights"], "holds trained weights")

    def test_a_command_updates_its_own_output(self) -> None:
        for _ in range(2):
            harness.checked(self.call("OUT pack", "--weights", "weights"))
            harness.checked(self.call("OUT pack"))
            harness.checked(self.call("OUT train", "--data", "data.csv", "--out", "weights", "--resume"))
            harness.checked(self.call("fhc quantize", "precious.safetensors", "--type", "int8", "-o", "int8"))

    def test_messages_do_not_land_in_a_file_when_stderr_is_closed(self) -> None:
        options = ("--config", self.folder / "config.toml", "--quantize", "int8", "-o", self.folder / "quiet")
        succeed("sh", "-c", '"$@" 2>&-', "sh", FHC, "build", LINEAR.source, *options)
        self.assertEqual((self.folder / "quiet").read_bytes()[:4], b"\x7fELF")
        self.assertEqual(run(self.folder / "quiet", "--help").returncode, 0)


if __name__ == "__main__":
    harness.main()
