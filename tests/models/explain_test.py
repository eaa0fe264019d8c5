"""`fhc explain` and `bench --profile`, on a model whose work is counted by hand here."""

import json
import re
import shutil
import unittest
from functools import cache
from html.parser import HTMLParser
from itertools import combinations, pairwise
from pathlib import Path
from typing import Any

import harness
from harness import FHC, MODEL, new_folder, run, succeed

SOURCE = Path(__file__).with_name("explained.cpp")
RUDE_ENTRY = "<img src=x onerror=alert(1)>"
RUDE_WEIGHT = "</script><b>\"'&amp;\ufffd\x1b[2J"
Json = dict[str, Any]


@cache
def page_and_report() -> tuple[Path, Json]:
    source = new_folder() / "<u>&.cpp"
    shutil.copy(SOURCE, source)
    page = source.with_name("page.html")
    return page, json.loads(succeed(FHC, "explain", source, "--html", page, "--json").stdout)


def entry(name: str, variant: str = "") -> Json:
    entries: list[Json] = page_and_report()[1]["entries"]
    return next(found for found in entries if (found["name"], found["variant"]) == (name, variant))


def work(kernel: Json) -> tuple[int, int]:
    return kernel["float_operations"], kernel["bytes"]


class Markup(HTMLParser):
    def __init__(self, page: str) -> None:
        super().__init__()
        self.tags: list[str] = []
        self.text = ""
        self.feed(page)

    def handle_starttag(self, tag: str, _attrs: object) -> None:
        self.tags.append(tag)

    def handle_data(self, data: str) -> None:
        if self.lasttag != "script":
            self.text += data


class Explain(harness.TestCase):
    def test_a_matmul_has_its_lines_its_work_and_its_reason(self) -> None:
        widens, narrows = entry("layers")["kernels"][:2]
        self.assertEqual(widens["label"], "matmul rows x 64 x 256 f32")
        self.assertEqual([line["text"].split("// ")[1] for line in widens["source"]], ["widens"])
        self.assertEqual(work(widens), (40 * 256 * (2 * 64 + 1), 4 * (40 * 64 + 64 * 256 + 40 * 256)))
        self.assertEqual({read["name"] for read in widens["reads"]}, {"x", "up.0.weight"})
        (hidden,) = [read for read in narrows["reads"] if read["space"] == "arena"]
        self.assertEqual(hidden["producer"], 0)
        self.assertIn("loop nest of its own", hidden["not_fused"])

    def test_layers_are_folded(self) -> None:
        self.assertEqual(entry("layers")["runs"], [{"first": 0, "length": 2, "times": 6}])
        weights = {tensor["name"]: tensor for tensor in page_and_report()[1]["weights"]["tensors"]}
        self.assertEqual(len(weights["up.*.weight"]["offsets"]), 6)

    def test_a_gather_and_an_update_count_what_they_touch(self) -> None:
        self.assertEqual(work(entry("look_up")["kernels"][0]), (0, 4 * 40 * (1 + 2 * 16)))
        update = entry("attend")["kernels"][0]
        self.assertEqual(work(update), (0, 2 * 4 * 40 * 8))
        self.assertEqual(
            [(write["name"], write["in_place"]) for write in update["writes"]], [("cache", True)]
        )

    def test_attention_counts_the_visible_keys(self) -> None:
        for variant, rows in (("", 40), ("rows = 1", 1)):
            attend = entry("attend", variant)
            past = 600 - rows
            self.assertEqual(attend["sizes"], {"rows": rows, "past": past})
            _, causal, windowed = attend["kernels"]
            each_pair = 2 * 2 * (8 + 8)
            self.assertEqual(causal["float_operations"], each_pair * sum(past + t + 1 for t in range(rows)))
            self.assertEqual(causal["bytes"], 4 * 8 * (600 + 2 * 2 * rows))
            self.assertEqual(windowed["float_operations"], each_pair * 4 * rows)
            self.assertLess(windowed["bytes"], causal["bytes"] / 2)

    def test_a_loop_has_its_iterations(self) -> None:
        self.assertIn(40, [kernel["iterations"] for kernel in entry("recur")["kernels"]])

    def test_live_buffers_do_not_overlap(self) -> None:
        layers = entry("layers")["arenas"]["arena"]
        self.assertEqual((len(layers["buffers"]), layers["peak_bytes"]), (11, 4 * 40 * (64 + 256)))
        for arena in [each["arenas"]["arena"] for each in page_and_report()[1]["entries"]]:
            self.assertLessEqual(arena["peak_bytes"], arena["bytes"])
            for a, b in combinations(arena["buffers"], 2):
                meet = a["first"] <= b["last"] and b["first"] <= a["last"]
                self.assertFalse(meet and -a["bytes"] < a["offset"] - b["offset"] < b["bytes"], (a, b))

    def test_names_stay_text_in_the_page(self) -> None:
        page = page_and_report()[0].read_text()
        tags = Markup(page).tags
        self.assertEqual((tags.count("script"), {"img", "b", "i", "u"} & set(tags)), (2, set()))
        self.assertNotRegex(page, r"(src|href)=[\"']?http")
        self.assertIn(RUDE_WEIGHT, [read["name"] for read in entry(RUDE_ENTRY)["kernels"][0]["reads"]])

    def test_a_browser_draws_the_page(self) -> None:
        browser = shutil.which("chromium")
        if browser is None:
            raise unittest.SkipTest("chromium is absent")
        page, report = page_and_report()
        address = f"{page.as_uri()}#entry={len(report['entries']) - 1}"
        options = ["--headless", "--no-sandbox", "--disable-background-networking", "--dump-dom"]
        drawn = Markup(succeed(browser, *options, f"--user-data-dir={new_folder()}", address).stdout)
        self.assertEqual({"svg", "img", "i", "u"} & set(drawn.tags), {"svg"})
        for text in (RUDE_ENTRY, RUDE_WEIGHT, "<u>&.cpp", "// </script><i>&lt;"):
            self.assertIn(text, drawn.text)

    def test_text_for_a_gpu(self) -> None:
        text = succeed(FHC, "explain", SOURCE, "--target", "cuda:sm_80", "--size", "rows=1").stdout
        self.assertEqual(text.count("entry layers"), 1)
        for part in (
            "entry layers, its variant for rows = 1",
            "repeated 6 times",
            "// widens",
            "not fused: ",
        ):
            self.assertIn(part, text)
        self.assertRegex(text, r"grid +\d+ blocks of \d+ threads")
        self.assertRegex(text, r"time +[\d.]+ us on an H200 \(an estimate\)")
        self.assertNotIn("\x1b", text)

    def test_bad_input_is_named(self) -> None:
        self.assert_refused(run(FHC, "explain", SOURCE, "--entry", "layer"), "nearest names are 'layers'")
        self.assert_refused(run(FHC, "explain", SOURCE, "--size", "row=2"), "nearest names are 'rows'")
        too_far = ["--entry", "attend", "--size", "rows=40", "--size", "past=590"]
        self.assert_refused(run(FHC, "explain", SOURCE, *too_far), "past + rows <= 600")
        self.assert_refused(run(FHC, "explain", SOURCE, "--html", SOURCE), "is also an input")


class Profile(harness.TestCase):
    def test_each_kernel_is_timed_with_the_work_that_explain_tells(self) -> None:
        program, trace = new_folder() / "explained", new_folder() / "trace.json"
        succeed(FHC, "build", SOURCE, "-o", program)
        options = ["--threads", 2, "--repeat", 3, "--json", "--profile-trace", trace]
        result = json.loads(succeed(program, "bench", *options).stdout)
        for name, profile in result["profile"].items():
            for key in ("float_operations", "bytes"):
                told = sum(kernel[key] * kernel["iterations"] for kernel in entry(name)["kernels"])
                self.assertEqual(sum(kernel[key] for kernel in profile["kernels"]), told, (name, key))
            times = [kernel["time_us"] for kernel in profile["kernels"]]
            self.assertEqual(times, sorted(times, reverse=True))
            self.assertGreater(times[-1], 0)
            self.assertLessEqual(sum(times), result["entries"][name]["p999_us"])
        layers = result["profile"]["layers"]
        self.assertEqual([kernel["runs"] for kernel in layers["kernels"]], [6, 6])
        # On a busy machine one thread may do a whole kernel while the thread with the clock is off its core.
        alone = json.loads(
            succeed(program, "bench", "--threads", 1, "--repeat", 3, "--json", "--profile").stdout
        )
        for kernel in alone["profile"]["layers"]["kernels"]:
            self.assertLess(kernel["gop_per_s"], alone["ceilings"]["f32_gflop_per_s"] * 2)

        events = json.loads(trace.read_text())["traceEvents"]
        process = next(event["pid"] for event in events if event["args"].get("name") == "layers")
        slices = [event for event in events if (event["ph"], event["pid"]) == ("X", process)]
        threads = {event["tid"] for event in slices}
        self.assertEqual(len(threads), 2)
        for thread in threads:
            track = [event for event in slices if event["tid"] == thread]
            self.assertEqual(sum(event["name"].startswith("matmul") for event in track), 3 * 12)
            for before, after in pairwise(track):
                self.assertLessEqual(before["ts"] + before["dur"], after["ts"] + 1e-4)

        self.assertRegex(succeed(program, "bench", "--ceilings").stdout, r"memory ceiling: [\d.]+ GB/s")
        self.assert_refused(run(program, "bench", "--profile-trace", trace / "no"), "trace.json/no")
        self.check_help(program)

    def test_prefill_and_decode_are_apart(self) -> None:
        program = new_folder() / "tiny"
        succeed(FHC, "build", MODEL, "--config", MODEL.with_name("llama-tiny.toml"), "-o", program)
        options = ["--prompt-tokens", 8, "--new-tokens", 4, "--depth", 5, "--repeat", 2]
        text = succeed(program, "bench", "--profile", *options).stdout
        calls = re.findall(r"(?m)^(\w+): .* \(mean of (\d+)\)", text)
        self.assertEqual(calls, [("prefill", "2"), ("decode", "8"), ("train", "2")])
        self.assertRegex(text.split("\n\n")[2], r"attention \[1, .* llama\.cpp:\d+")
        self.assertNotIn("backward", text.split("\n\n")[2])
        self.assertRegex(text, r"matmul .*; backward of model\.layers\.\*\.mlp\.down_proj")

    def test_help_of_fhc(self) -> None:
        self.check_help(FHC)
        wrong = {
            "biuld": "no command 'biuld'; the nearest names are 'build'",
            "build m.cpp --wieghts w": "no option '--wieghts'; the nearest names are '--weights'",
            "build m.cpp --ouput=x": "no option '--ouput'; the nearest names are '--output'",
            "build m.cpp -o x --target x86-64-3": "take 'x86-64-3'; the nearest names are 'x86-64-v3'",
            "build m.cpp -o x --emit lvm": "the nearest names are 'llvm'",
            "quantize w -o x --type q40": "the nearest names are 'q4_0'",
            "build m.cpp": "--output is required",
        }
        for call, message in wrong.items():
            self.assert_refused(run(FHC, *call.split()), message, status=2)

    def check_help(self, program: Path) -> None:
        """Every command has an example, whose options exist; and a misspelt option gets the right one."""
        listing = succeed(program, "--help").stdout.split("Subcommands:\n")[1].split("\n\n")[0]
        commands = re.findall(r"(?m)^  (\w+)", listing)
        self.assertGreater(len(commands), 2)
        for command in commands:
            options, examples = succeed(program, command, "--help").stdout.split("\nExample", 1)
            self.assertIn(f"{program.name} {command} ", examples)
            for flag in re.findall(r" (--[\w-]+)", examples):
                self.assertRegex(options, rf"{flag}\b(?!-)", command)
            self.assert_refused(run(program, command, "--hepl"), "no option '--hepl'", "'--help'", status=2)


if __name__ == "__main__":
    harness.main()
