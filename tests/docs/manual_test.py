"""The commands of the manual work, and all that it points to exists."""

import math
import re
import unittest
from collections import Counter

import harness
import tensors
from guide import DUMP
from harness import FHC, ROOT, relative_error, succeed
from omissions import WHOLE
from pages import PAGES, README, anchors_of, prose_of
from reader import follow

TUTORIAL, DEBUGGING = ROOT / "docs/tutorial.md", ROOT / "docs/debugging.md"


class Commands(unittest.TestCase):
    def test_each_one_succeeds(self) -> None:
        ran, reasons = 0, Counter[str]()
        for page in PAGES:
            with self.subTest(str(page.relative_to(ROOT))):
                reading = follow(page)
                ran += len(reading.printed)
                reasons.update(reading.omitted.values())
                for command, reason in reading.omitted.items():
                    print(f"{page.relative_to(ROOT)}: not run, as {reason}: {command}")
        print(f"{ran} commands have run")
        for reason, count in reasons.items():
            print(f"SKIPPED: {count} of the manual's commands, as {reason}")

    def test_the_tutorial_ends_with_a_quantized_model_that_has_learnt_the_cycle(self) -> None:
        reading = follow(TUTORIAL)
        cycle = [50 + 20 * math.sin(hour * math.tau / 24) for hour in range(4000, 4006)]
        *_, printed = reading.printed.values()
        for forecast, truth in zip(printed.split(), cycle, strict=True):
            self.assertAlmostEqual(float(forecast), truth, delta=1.5)  # the noise reaches 2
        self.assertEqual(tensors.load(reading.folder / "run-int8.safetensors")["hidden.weight"].dtype, "I8")

    def test_the_checks_of_a_right_model_say_what_they_compared(self) -> None:
        reports = "".join(follow(DEBUGGING).printed.values())
        results, values = (61, 393) if WHOLE else (5, 29)
        for phrase in (
            "No value is all zero, infinite or NaN",
            f"entry 'next' with chunk = 13, past = 13: {results} results within",
            f"entry 'next' with chunk = 1, past = 26: {results} results within",
            f"entry 'logits' with length = 3: {values} values within",
            "gradients agree with finite differences",
            "Only in the file: model.rotary_emb\n",
        ):
            self.assertIn(phrase, reports)

    def test_traced_values_are_those_of_pytorch(self) -> None:
        folder = follow(DEBUGGING).folder
        values = tensors.load(folder / "values.safetensors")
        for name, saved in tensors.load(folder / "dump.safetensors" if WHOLE else DUMP).items():
            if name not in ("tokens", "model.rotary_emb"):
                self.assertLess(relative_error(values[name].values(), saved.values()), 1e-5, name)


class References(unittest.TestCase):
    def test_links_lead_to_files_and_headings(self) -> None:
        for page in PAGES:
            for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page)):
                with self.subTest(page=page.name, link=f"{path}#{anchor}"):
                    target = page.parent / path if path else page
                    self.assertTrue(target.exists())
                    if anchor:
                        self.assertIn(anchor, anchors_of(target))

    def test_paths_in_the_text_exist(self) -> None:
        folders = "cmake|codegen|compiler|dsl|examples|models|runtime|tests"
        for page in PAGES:
            paths = re.findall(rf"[` ]((?:{folders})/[\w./-]*)[` ]", prose_of(page))
            self.assertEqual([path for path in paths if not (ROOT / path).exists()], [], page.name)

    def test_the_readme_lists_every_page(self) -> None:
        listed = set(re.findall(r"\]\(docs/([\w-]+\.md)\)", README.read_text()))
        self.assertEqual(listed, {page.name for page in ROOT.glob("docs/*.md")})

    def test_every_option_of_every_command_is_described(self) -> None:
        described = set(re.findall(r"--[\w-]+", "".join(page.read_text() for page in PAGES)))
        for program in (FHC, follow(README).folder / "smol"):
            listing = succeed(program, "--help").stdout.partition("Subcommands:\n")[2].partition("\n\n")[0]
            commands = re.findall(r"^  (\w+)", listing, re.MULTILINE)
            self.assertGreater(len(commands), 4)
            for command in commands:
                options = set(re.findall(r"--[\w-]+", succeed(program, command, "--help").stdout))
                self.assertEqual(options - described, set(), command)


if __name__ == "__main__":
    harness.main()
