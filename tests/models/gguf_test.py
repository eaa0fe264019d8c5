"""A GGUF file gives the logits of the checkpoint that it was converted from, and brings its own text."""

import json
import shutil
import struct
from functools import cache
from pathlib import Path

import gguf_files
import harness
import smollm2
from checkpoints import LLAMA, LLAMA3, OTHER_LLAMA, QWEN2, Checkpoint
from gguf_files import Value, metadata_of, tensors_of
from harness import (
    CACHE,
    FHC,
    MODEL,
    ROOT,
    Program,
    build,
    expected,
    new_folder,
    present_or_skip,
    run,
    succeed,
)
from tensors import Tensor

DATA = ROOT.parent / "shared/data"


def converted(checkpoint: Checkpoint, changes: dict[str, Value] | None = None) -> Path:
    return gguf_files.write(checkpoint, new_folder() / "model.gguf", changes)


def as_q8_0(matrix: Tensor) -> Tensor:
    """The encoding is exact, because the values are multiples of one power of two."""
    values = matrix.values()
    scale = min(abs(value) for value in values if value)
    blocks = [
        struct.pack("<e32b", scale, *(int(value / scale) for value in values[start : start + 32]))
        for start in range(0, len(values), 32)
    ]
    return Tensor("Q8_0", matrix.shape, b"".join(blocks))


@cache
def llama() -> Program:
    """The GGUF file is removed after the build, so the packed file must hold all that a command needs."""
    file = converted(LLAMA, {"tokenizer.chat_template": "{{ bos_token + messages[0].content }}"})
    program = build(file, new_folder() / "llama")
    file.unlink()
    return program


class Logits(harness.TestCase):
    def assert_matches(self, program: Program, checkpoint: Checkpoint, *options: object) -> None:
        logits = program.call("logits", checkpoint.tokens(), *options)
        self.assert_close(logits.rows(checkpoint.kept_rows()), expected(checkpoint.name))

    def test_llama_has_its_rows_paired_and_its_biases_found(self) -> None:
        self.assert_matches(llama(), LLAMA)

    def test_paired_rows_of_blocks_give_the_logits_of_safetensors(self) -> None:
        wide = LLAMA.with_config(hidden_size=64, intermediate_size=32, num_attention_heads=4, head_dim=8)
        contents = {name: as_q8_0(x) if len(x.shape) == 2 else x for name, x in tensors_of(wide).items()}
        file = gguf_files.save(new_folder() / "model.gguf", metadata_of(wide), contents)
        blocks = build(file, new_folder() / "blocks", "--set", "quantize_activations=false")
        plain = build(wide.write(new_folder()), new_folder() / "plain")
        self.assert_close(blocks.call("logits", wide.tokens()), plain.call("logits", wide.tokens()))

    def test_qwen2_is_not_paired_and_may_be_split(self) -> None:
        parts = gguf_files.save_split(new_folder() / "qwen2", metadata_of(QWEN2), tensors_of(QWEN2), 3)
        self.assert_matches(build(parts[1], new_folder() / "qwen2"), QWEN2)

    def test_rope_freqs_at_position_20000(self) -> None:
        program = build(converted(LLAMA3).parent, new_folder() / "llama3", "--context", LLAMA3.length)
        self.assert_matches(program, LLAMA3)

    def test_another_file_needs_no_rebuild_unless_its_settings_differ(self) -> None:
        self.assert_matches(llama(), OTHER_LLAMA, "--weights", converted(OTHER_LLAMA))
        other = converted(LLAMA, {"llama.rope.freq_base": 7.0})
        self.assert_refused(llama().try_call("next", [1], "--weights", other)[0], "rope.freq_base = 7", "300")


class Text(harness.TestCase):
    def test_the_packed_file_carries_the_vocabulary_and_the_template(self) -> None:
        text = new_folder() / "text.txt"
        text.write_text("ab z")
        self.assertEqual(
            succeed(llama().path, "tokenize", "--file", text).stdout.split(), ["30", "5", "3", "29"]
        )
        ask = [llama().path, "generate", "--prompt", "ab", "--max-tokens", 4, "--ids"]
        self.assertEqual(succeed(*ask, "--chat").stdout, succeed(*ask).stdout)

    def test_an_unknown_vocabulary_matters_only_for_text(self) -> None:
        file = converted(LLAMA, {"tokenizer.ggml.model": "gpt2", "tokenizer.ggml.pre": "novel"})
        self.assertTrue(llama().call("next", [1], "--weights", file) == llama().call("next", [1]))
        self.assert_refused(run(llama().path, "generate", "--prompt", "a", "--weights", file), "'novel'")

    def test_stories260k(self) -> None:
        file = Path(shutil.copy(present_or_skip(DATA / "models/stories260K.gguf"), new_folder()))
        program = build(file, new_folder() / "stories")
        file.unlink()
        story = succeed(program.path, "generate", "--prompt", "Once upon a time", "--max-tokens", 48).stdout
        known = (
            ", there was a little girl named Lily. She loved to play outside in the park."
            " One day, she saw a big, red ball."
        )
        self.assertEqual(story[: len(known)], known)
        rest = succeed(program.path, "generate", "--prompt", "Once upon a time,", "--max-tokens", 2).stdout
        self.assertEqual(rest, " there was")

    def test_smollm2_from_llama_cpps_converter(self) -> None:
        program = build(present_or_skip(CACHE / "gguf/smollm2-f16.gguf"), new_folder() / "smol")
        ask = ["generate", "--chat", "--prompt", smollm2.QUESTION, "--max-tokens", smollm2.ANSWER_TOKENS]
        self.assertEqual(
            succeed(program.path, *ask).stdout, json.loads(smollm2.REPLIES.read_text())["answer"]
        )
        sample = smollm2.sample(program.call("logits", expected("smollm2 tokens").integers()).values())
        self.assert_close(Tensor.of("F32", [len(sample)], sample), expected("smollm2"))


class Refusals(harness.TestCase):
    def assert_not_built(self, file: Path, *phrases: str) -> None:
        folder = new_folder()
        self.assert_refused(run(FHC, "build", MODEL, "--weights", file, "-o", folder / "out"), *phrases)
        self.assertEqual(list(folder.iterdir()), [])

    def test_another_architecture(self) -> None:
        self.assert_not_built(converted(LLAMA, {"general.architecture": "gemma3"}), "architecture 'gemma3'")

    def test_rope_scaling(self) -> None:
        novel = converted(LLAMA, {"llama.rope.scaling.type": "novel", "llama.rope.scaling.factor": 4.0})
        self.assert_not_built(novel, "RoPE", "'novel'")

    def test_partial_rotation(self) -> None:
        self.assert_not_built(
            converted(LLAMA, {"llama.rope.dimension_count": 4}), "dimension_count is 4", "10"
        )

    def test_a_missing_tensor_is_named_as_in_the_file(self) -> None:
        contents = tensors_of(LLAMA)
        del contents["blk.1.ffn_up.weight"]
        file = gguf_files.save(new_folder() / "model.gguf", metadata_of(LLAMA), contents)
        self.assert_refused(llama().try_call("next", [1], "--weights", file)[0], "'blk.1.ffn_up.weight'")

    def test_an_unsupported_type(self) -> None:
        contents = {"blk.0.ffn_up.weight": Tensor("TQ2_0", (1, 256), bytes(66))}
        file = gguf_files.save(new_folder() / "model.gguf", metadata_of(LLAMA), contents)
        self.assert_not_built(file, "'blk.0.ffn_up.weight'", "tq2_0")


if __name__ == "__main__":
    harness.main()
