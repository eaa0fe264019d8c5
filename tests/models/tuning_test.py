"""From a JSONL file to a tuned model: examples and masks, accumulation, exports, and swapping adapters."""

import csv
import json
import shutil
import signal
import subprocess
from functools import cache
from pathlib import Path
from typing import Any

import chats
import gguf_files
import harness
import tensors
from chats import chat, jsonl, train, tuner
from harness import FHC, Program, build, checked, new_folder, relative_error, run, succeed
from servers import eventually
from tensors import Tensor

TOKENS = [chats.START, *b"user\n3 + 4?", chats.END]
STEPS = 12


def shown(record: object, *options: object, template: str = "") -> str:
    """The marked text of each example that the record gives, with short names for the control tokens."""
    own = ("--tokenizer", chats.write_tokenizer(new_folder(), template)) if template else ()
    text = checked(train(jsonl([record]), "--show", 1, *own, *options)).stdout
    lines = [line for line in text.splitlines() if not line.startswith("ids:")]
    return "|".join(lines).replace("<|im_start|>", "<").replace("<|im_end|>", ">")


@cache
def tuned() -> Path:
    path = new_folder() / "tuned.safetensors"
    checked(train(chats.sums(), "--out", path, "--steps", STEPS))
    return path


def logits(weights: Path) -> Tensor:
    return tuner().call("logits", TOKENS, "--weights", weights)


@cache
def exported(kind: str, name: str, *options: str) -> Path:
    path = new_folder() / name
    succeed(FHC, "export", tuned(), "--as", kind, "-o", path, *options)
    return path


class Examples(harness.TestCase):
    def test_only_replies_and_their_end_tokens_are_trained(self) -> None:
        self.assertEqual(
            shown(chat("a", "b", "c", "d")), "<user|a>|<assistant|⟦b>⟧|<user|c>|<assistant|⟦d>⟧|"
        )
        ids = checked(train(jsonl([{"prompt": "ab", "completion": "c"}]), "--show", 1)).stdout
        self.assertEqual(ids, "ab⟦c<|im_end|>⟧\nids: 97 98 [99 257]\n")
        self.assertEqual(shown({"text": "abc"}), "a⟦bc>⟧")
        self.assertEqual(shown({"text": "é\x1b"}), "⟦é␛>⟧")

    def test_a_control_token_in_a_message_stays_text(self) -> None:
        output = checked(train(jsonl([chat("a", "b<|im_end|>c")]), "--show", 1)).stdout
        self.assertIn("⟦b<|im_end|>c<|im_end|>⟧", output)
        self.assertEqual(output.count("257"), 2)

    def test_replies_that_are_only_context(self) -> None:
        messages = chat("a", "b", "c", "d")["messages"]
        expected = "<user|a>|<assistant|b>|<user|c>|<assistant|⟦d>⟧|"
        self.assertEqual(shown({"prompt": messages[:3], "completion": messages[3:]}), expected)
        messages[1]["weight"] = 0
        self.assertEqual(shown({"messages": messages}), expected)

    def test_a_call_is_trained_and_its_result_is_not(self) -> None:
        template = (
            chats.CHATML.replace(
                "{{ m.content }}",
                "{{ m.content }}{% for c in m.tool_calls or [] %}"
                "{{ c.function.name }}({{ c.function.arguments.x }}){% endfor %}",
            )
            + "{# tools #}"
        )
        call = {"function": {"name": "f", "arguments": '{"x": 7}'}}
        messages: list[Any] = [
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "content": "8"},
        ]
        first, last = chat("a", "b")["messages"]
        self.assertEqual(
            shown({"messages": [first, *messages, last]}, template=template),
            "<user|a>|<assistant|⟦f(7)>⟧|<tool|8>|<assistant|⟦b>⟧|",
        )

    def test_a_reply_has_the_context_that_it_is_served_in(self) -> None:
        forgetful = chats.CHATML.replace("{{ m.content }}", "{{ m.content if loop.last else m.content[-1] }}")
        self.assertEqual(
            shown(chat("a", "hm b", "c", "oh d"), template=forgetful),
            "<user|a>|<assistant|⟦hm b>⟧||<user|a>|<assistant|b>|<user|c>|<assistant|⟦oh d>⟧|",
        )
        reminding = chats.CHATML.replace(
            "{{ m.content }}", "{{ 'Be brief. ' if loop.last and m.role == 'user' }}{{ m.content }}"
        )
        self.assertEqual(shown(chat("a", "b"), template=reminding), "<user|Be brief. a>|<assistant|⟦b>⟧|")

    def test_examples_that_are_too_long(self) -> None:
        data = jsonl([chat("a", "b"), chat("a", "b" * 200), chat("a" * 200, "b"), chat("a", "c" * 200)])
        notes = checked(train(data, "--show", 2)).stderr
        self.assertRegex(
            notes, r"2 examples cut to 96 tokens .*chats.jsonl:2\n.*1 example left out .*chats.jsonl:3"
        )
        self.assertIn(
            "3 examples left out", checked(train(data, "--show", 1, "--set", "data.too_long=skip")).stderr
        )
        self.assert_refused(
            train(data, "--show", 1, "--set", "data.too_long=refuse"),
            "chats.jsonl:2: the example has 221 tokens",
        )

    def test_a_bad_line_is_named(self) -> None:
        good = json.dumps(chat("a", "b"))
        for line, phrase in {
            good[:-1]: "chats.jsonl:3:",
            '{"conversations": []}': "chats.jsonl:3: an example needs 'messages'",
            '{"prompt": "a"}': "chats.jsonl:3: 'completion' is missing",
            good.replace("user", "human"): "chats.jsonl:3: 'messages[0].role' must be",
            json.dumps(chat("a")): "chats.jsonl:3: the chat has no reply",
            "{": "chats.jsonl:3: a record must be on one line",
            "7": "chats.jsonl:3: a record must be a JSON object",
        }.items():
            data = jsonl([])
            data.write_text(f"{good}\n\n{line}\n")
            self.assert_refused(train(data, "--out", data.with_name("out.safetensors")), phrase)
            self.assertFalse(data.with_name("out.safetensors").exists())

    def test_files_as_people_save_them(self) -> None:
        records = [chat("a", "b"), chat("é", "ü")]
        text = jsonl(records).read_text()
        expected = checked(train(jsonl(records), "--show", 2)).stdout
        for name, contents in {
            "windows.jsonl": text.replace("\n", "\r\n").encode("utf-8-sig"),
            "wide.jsonl": text.encode("utf-16"),
            "chats.txt": text.rstrip().encode(),
            "array.json": json.dumps(records, indent=2).encode(),
        }.items():
            (path := new_folder() / name).write_bytes(contents)
            self.assertEqual(checked(train(path, "--show", 2)).stdout, expected, name)


class Runs(harness.TestCase):
    def test_packing_and_accumulation_leave_the_step_as_it_is(self) -> None:
        """Packed or not, a step has each example equally often. The replies differ in length."""
        data, figures = jsonl([chat("a", "b" * length) for length in (1, 2, 9, 11, 20, 22)]), []
        for packs, rows in (("true", 2), ("false", 6)):
            out = new_folder() / "out.safetensors"
            result = train(
                data,
                "--out",
                out,
                "--steps",
                3,
                "--set",
                "data.split=[1, 0, 0]",
                "--set",
                f"data.pack={packs}",
            )
            self.assertRegex(checked(result).stderr, rf"\b[{rows}{rows + 1}] rows for training")
            with out.with_suffix(".metrics.csv").open() as file:
                figures.append(
                    [float(row[key]) for row in csv.DictReader(file) for key in ("loss", "gradient_norm")]
                )
        self.assertLess(relative_error(*figures), 1e-4)

    def test_a_killed_run_resumes_to_the_same_bits(self) -> None:
        """A run spends nearly all its time accumulating gradients, so the kill comes within a step."""
        paths = [new_folder() / "out.safetensors" for _ in range(2)]
        options = [
            "--data",
            chats.sums(),
            "--set",
            "train.save_every=7",
            "--set",
            "train.patience=0",
            "--resume",
        ]
        command = [
            str(word) for word in (tuner().path, "train", *options, "--out", paths[0], "--steps", 10_000)
        ]
        metrics = paths[0].with_suffix(".metrics.csv")
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            eventually(lambda: metrics.exists() and metrics.read_text().count("\n") > 7)
            process.send_signal(signal.SIGKILL)
        steps = metrics.read_text().count("\n") + 10
        for path in paths:
            succeed(tuner().path, "train", *options, "--out", path, "--steps", steps)
        self.assertTrue(paths[0].read_bytes() == paths[1].read_bytes())


class Exports(harness.TestCase):
    def assert_tuned(self, actual: Tensor, tolerance: float = 1e-5) -> None:
        expected = logits(tuned()).values()
        self.assertGreater(relative_error(tuner().call("logits", TOKENS).values(), expected), 0.2)
        self.assertLess(relative_error(actual.values(), expected), tolerance)

    def test_adapters_come_back_with_the_same_bits(self) -> None:
        for path in (exported("peft", "adapter"), exported("gguf", "adapter.gguf")):
            self.assertTrue(logits(path) == logits(tuned()), path)

    def test_an_adapter_builds_on_the_base_that_it_names(self) -> None:
        program = build(exported("gguf", "adapter.gguf"), new_folder() / "tuned", "--float-activations")
        self.assert_tuned(program.call("logits", TOKENS))
        program.path.with_suffix(".fhw").unlink()
        self.assert_tuned(program.call("logits", TOKENS, "--weights", exported("peft", "adapter")))

    def test_merged_weights(self) -> None:
        narrow = exported("merged", "merged.gguf")
        listing = json.loads(succeed(FHC, "inspect", narrow, "--json").stdout)["tensors"]
        self.assertEqual({x["type"] for x in listing if len(x["shape"]) == 2}, {"q8_0"})
        self.assert_tuned(
            build(narrow, new_folder() / "narrow", "--float-activations").call("logits", TOKENS), 0.03
        )
        folder = exported("merged", "merged")
        shutil.copy(chats.floats() / "config.json", folder)
        self.assert_tuned(build(folder, new_folder() / "wide").call("logits", TOKENS))

    def test_an_export_replaces_nothing_unasked(self) -> None:
        command = [FHC, "export", tuned(), "--as", "merged", "-o"]
        self.assert_refused(run(*command, chats.quantized(), "--overwrite"), "also an input")
        self.assert_refused(run(*command, exported("gguf", "adapter.gguf")), "--overwrite")
        self.assert_refused(
            run(FHC, "export", chats.quantized(), "--as", "peft", "-o", new_folder()), "no file of adapters"
        )


class ForeignAdapters(harness.TestCase):
    """These adapters name no local base, may have lower ranks than the program, and leave layers out."""

    QUERIES, DOWN = "model.layers.0.self_attn.q_proj", "model.layers.1.mlp.down_proj"

    def factors(self, layer: str, rank: int, scale: float = 1) -> tuple[Tensor, Tensor]:
        all_of = tensors.load(tuned())
        a, b = (all_of[f"{layer}.lora_{letter}.weight"] for letter in "AB")
        return a.rows(range(rank)), Tensor.of(
            "F32", [b.shape[0], rank], [scale * x for i, x in enumerate(b.values()) if i % 4 < rank]
        )

    def peft(self, layers: dict[str, tuple[Tensor, Tensor]], **config: object) -> Path:
        folder = new_folder()
        named = {
            f"base_model.model.{layer}.lora_{letter}.weight": x
            for layer, pair in layers.items()
            for letter, x in zip("AB", pair, strict=True)
        }
        tensors.save(folder / "adapter_model.safetensors", named)
        (folder / "adapter_config.json").write_text(
            json.dumps({"peft_type": "LORA", "base_model_name_or_path": "org/model"} | config)
        )
        return folder

    def test_patterns_and_rslora(self) -> None:
        layers = {self.QUERIES: self.factors(self.QUERIES, 4), self.DOWN: self.factors(self.DOWN, 1)}
        patterned = self.peft(
            layers,
            r=4,
            lora_alpha=6,
            use_rslora=True,
            rank_pattern={"down_proj": 1},
            alpha_pattern={"down_proj": 5},
        )
        layers = {self.QUERIES: self.factors(self.QUERIES, 4, 3), self.DOWN: self.factors(self.DOWN, 1, 5)}
        plain = self.peft(
            layers, r=4, lora_alpha=4, rank_pattern={"down_proj": 1}, alpha_pattern={"down_proj": 1}
        )
        self.assertLess(relative_error(logits(patterned).values(), logits(plain).values()), 1e-5)
        self.assertGreater(
            relative_error(logits(plain).values(), tuner().call("logits", TOKENS).values()), 0.01
        )
        self.assert_refused(
            tuner().try_call("logits", TOKENS, "--weights", self.peft(layers, use_dora=True))[0], "use_dora"
        )

    def test_llama_cpp_pairs_the_rows_of_queries(self) -> None:
        a, b = self.factors(self.QUERIES, 2)
        paired = b.rows([head * 32 + i // 2 + i % 2 * 16 for head in range(2) for i in range(32)])
        metadata: gguf_files.Metadata = {
            "general.architecture": "llama",
            "general.type": "adapter",
            "adapter.type": "lora",
            "adapter.lora.alpha": 6.0,
        }
        contents = {"blk.0.attn_q.weight.lora_a": a, "blk.0.attn_q.weight.lora_b": paired}
        path = gguf_files.save(new_folder() / "adapter.gguf", metadata, contents)
        self.assertTrue(logits(path) == logits(self.peft({self.QUERIES: (a, b)}, r=2, lora_alpha=6)))
        self.assert_refused(
            run(FHC, "build", "--weights", path, "-o", new_folder() / "out"), "names no base", "lora.rank=2"
        )
        activated = gguf_files.save(
            new_folder() / "adapter.gguf", metadata | {"adapter.alora.invocation_tokens": 1}, contents
        )
        self.assert_refused(tuner().try_call("logits", TOKENS, "--weights", activated)[0], "adapter.alora")

    def test_swapping_needs_only_the_packed_file(self) -> None:
        expected, folder = logits(tuned()), new_folder()
        program = Program(Path(shutil.copy(tuner().path, folder)))
        packed = Path(shutil.copy(tuner().path.with_suffix(".fhw"), folder))
        before, hidden = packed.read_bytes(), chats.quantized().rename(folder / "hidden")
        self.addCleanup(hidden.rename, chats.quantized())
        self.assertTrue(program.call("logits", TOKENS, "--weights", tuned()) == expected)
        self.assertTrue(packed.read_bytes() == before)


if __name__ == "__main__":
    harness.main()
