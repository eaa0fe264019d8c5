"""Bad input gets an error that names its cause, and leaves no file behind."""

import os
import shutil
from functools import cache
from pathlib import Path

import harness
from checkpoints import LLAMA, LLAMA3, QWEN2
from harness import FHC, MODEL, Program, build, new_folder, run
from tensors import Tensor

UP = "model.layers.1.mlp.up_proj.weight"
MISSPELT_UP = "model.layers.1.mlp.upproj.weight"
WIDE_MODEL = """#include <fh/fh.h>
int main(int argc, char** argv) {
  return fh::describe(argc, argv, [](fh::Model& m) {
    const fh::Entry entry = m.entry("main");
    entry.output("y", -entry.input("x", fh::f32, {40'000'000}));
  });
}
"""
WIDE_HEAD = """#include <fh/fh.h>
int main(int argc, char** argv) {
  return fh::describe(argc, argv, [](fh::Model& m) {
    const fh::Entry entry = m.entry("main");
    const fh::Tensor x = entry.input("x", fh::f32, {64, 1, m.settings().size("width")});
    entry.output("y", attention(x, x, x));
  });
}
"""


@cache
def llama() -> Program:
    return build(LLAMA.write(new_folder()), new_folder() / "llama")


def with_misspelt_tensor() -> Path:
    contents = LLAMA.tensors()
    contents[MISSPELT_UP] = contents.pop(UP)
    return LLAMA.write(new_folder(), contents)


def with_transposed_tensor() -> Path:
    contents = LLAMA.tensors()
    contents[UP] = Tensor("F32", contents[UP].shape[::-1], contents[UP].data)
    return LLAMA.write(new_folder(), contents)


def cut_short(file: Path) -> Path:
    os.truncate(file, file.stat().st_size - 5)
    return file


class Building(harness.TestCase):
    def assert_not_built(self, weights: Path, *phrases: str, options: tuple[str, ...] = ()) -> None:
        folder = new_folder()
        self.assert_refused(
            run(FHC, "build", MODEL, "--weights", weights, "-o", folder / "out", *options), *phrases
        )
        self.assertEqual(list(folder.iterdir()), [])

    def test_a_lack_of_memory_in_fhc_itself(self) -> None:
        harness.skip_if_sanitized("the address space cannot be capped")
        (model := new_folder() / "wide.cpp").write_text(WIDE_MODEL)
        # The evaluator holds several arrays of 320 MB for this model.
        self.assert_refused(run("prlimit", f"--as={2**30}", FHC, "check", model), "error: out of memory")

    def test_a_head_that_is_too_wide_for_a_gpu(self) -> None:
        harness.skip_if_sanitized("the address space cannot be capped")
        (model := new_folder() / "head.cpp").write_text(WIDE_HEAD)
        command = (FHC, "build", model, "--target=cuda:sm_80", "--emit=ptx", "-o", model.with_suffix(".ptx"))
        for width in (2048, 2**26):
            result = run("prlimit", f"--as={2**30}", *command, "--set", f"width={width}")
            self.assert_refused(result, "head.cpp:6", "shared memory, and the limit is 101376")

    def test_missing_tensor(self) -> None:
        self.assert_not_built(with_misspelt_tensor(), UP, MISSPELT_UP)

    def test_misshapen_tensor(self) -> None:
        self.assert_not_built(with_transposed_tensor(), UP, "[39, 67]", "[67, 39]", "layers.0.mlp.up_proj")

    def test_untied_head_that_is_absent(self) -> None:
        untied = QWEN2.with_config(tie_word_embeddings=False)
        self.assert_not_built(untied.write(new_folder(), QWEN2.tensors()), "lm_head.weight")

    def test_truncated_checkpoint(self) -> None:
        file = cut_short(LLAMA.write(new_folder()) / "model.safetensors")
        self.assert_not_built(file.parent, str(file), "truncated")

    def test_missing_shard(self) -> None:
        shard = LLAMA3.write(new_folder()) / "model-00002-of-00003.safetensors"
        shard.unlink()
        self.assert_not_built(shard.parent, shard.name, "missing")

    def test_unknown_rope_type(self) -> None:
        dynamic = LLAMA.with_config(rope_scaling={"type": "dynamic", "factor": 4})
        self.assert_not_built(dynamic.write(new_folder()), "RoPE", "'dynamic'")

    def test_unknown_activation(self) -> None:
        self.assert_not_built(
            LLAMA.with_config(hidden_act="relu2").write(new_folder()), "activation", "'relu2'"
        )

    def test_misspelt_setting(self) -> None:
        self.assert_not_built(
            LLAMA.write(new_folder()), "rope_thetta", "rope_theta", options=("--set", "rope_thetta=5")
        )

    def test_a_failed_build_keeps_the_earlier_program(self) -> None:
        folder = shutil.copytree(llama().path.parent, new_folder() / "copy")
        before = {path: path.read_bytes() for path in folder.iterdir()}
        self.assert_refused(
            run(FHC, "build", MODEL, "--weights", with_misspelt_tensor(), "-o", folder / "llama"), UP
        )
        self.assertTrue({path: path.read_bytes() for path in folder.iterdir()} == before)


class Running(harness.TestCase):
    def assert_not_run(
        self, entry: str, tokens: list[int], *phrases: str, options: tuple[object, ...] = ()
    ) -> None:
        result, outputs = llama().try_call(entry, tokens, *options)
        self.assert_refused(result, *phrases)
        self.assertFalse(outputs.exists())

    def test_tokens_past_the_context(self) -> None:
        self.assert_not_run("logits", [1] * 84, "84", "83")
        self.assert_not_run("next", [1] * 84, "84", "83")
        self.assert_not_run("next", [1] * 4, "84", "83", options=("--size", "past=80"))

    def test_no_tokens(self) -> None:
        self.assert_not_run("next", [], "is 0", "1..83")

    def test_token_out_of_range(self) -> None:
        for entry in ("logits", "next"):
            self.assert_not_run(entry, [1, 53, 2], "holds 53 at position 1", "0..52")
            self.assert_not_run(entry, [-1], "holds -1 at position 0", "0..52")

    def test_missing_tensor(self) -> None:
        self.assert_not_run("next", [1], UP, MISSPELT_UP, options=("--weights", with_misspelt_tensor()))

    def test_misshapen_tensor(self) -> None:
        self.assert_not_run(
            "next", [1], UP, "[39, 67]", "[67, 39]", options=("--weights", with_transposed_tensor())
        )

    def test_truncated_packed_weights(self) -> None:
        file = cut_short(Path(shutil.copy(llama().path.with_suffix(".fhw"), new_folder())))
        self.assert_not_run("next", [1], str(file), "truncated", options=("--weights", file))


if __name__ == "__main__":
    harness.main()
