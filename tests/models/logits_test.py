"""Tiny checkpoints give transformers' logits, however the tokens are fed and on any number of threads."""

import json
import re
import shutil
from collections.abc import Sequence
from functools import cache
from itertools import accumulate
from pathlib import Path

import harness
from checkpoints import LLAMA, LLAMA3, OTHER_LLAMA, QWEN2, QWEN3, Checkpoint
from harness import Program, Stepper, build, expected, new_folder, relative_error, succeed, with_peak_memory

THREADS = (2, 3, 7)


@cache
def llama() -> Program:
    return build(LLAMA.write(new_folder()), new_folder() / "llama")


@cache
def qwen2() -> Program:
    return build(QWEN2.write(new_folder()), new_folder() / "qwen2")


@cache
def qwen2_stepper() -> Stepper:
    return Stepper(QWEN2.write(new_folder()))


def last_of_each(chunks: Sequence[int]) -> list[int]:
    return [end - 1 for end in accumulate(chunks)]


class Logits(harness.TestCase):
    def assert_matches(self, program: Program, checkpoint: Checkpoint, *options: object) -> None:
        logits = program.call("logits", checkpoint.tokens(), *options)
        self.assertEqual(logits.shape, (checkpoint.length, checkpoint.config["vocab_size"]))
        self.assert_close(logits.rows(checkpoint.kept_rows()), expected(checkpoint.name))

    def test_llama_in_f32_with_its_own_head(self) -> None:
        self.assert_matches(llama(), LLAMA)

    def test_qwen2_in_f16_with_a_tied_head(self) -> None:
        self.assert_matches(qwen2(), QWEN2)

    def test_qwen3_with_its_norms_of_queries_and_keys(self) -> None:
        program = build(QWEN3.write(new_folder()), new_folder() / "qwen3")
        self.assert_matches(program, QWEN3)
        self.assert_close(program.call("next", QWEN3.tokens()), expected("qwen3").rows([QWEN3.kept - 1]))

    def test_llama3_in_sharded_bf16_at_position_20000(self) -> None:
        weights = LLAMA3.write(new_folder())
        self.assert_matches(build(weights, new_folder() / "llama3", "--context", LLAMA3.length), LLAMA3)

    def test_every_length_around_a_tile(self) -> None:
        for length in (1, 2, 3, 7, 15, 16, 17, 31, 33, 63, 64, 65, LLAMA.length):
            with self.subTest(length=length):
                tokens = LLAMA.tokens()[:length]
                self.assert_close(llama().call("logits", tokens), expected("llama").rows(range(length)))
                self.assert_close(llama().call("next", tokens), expected("llama").rows([length - 1]))

    def test_f16_cache(self) -> None:
        program = build(QWEN2.write(new_folder()), new_folder() / "qwen2", "--kv-cache", "f16")
        reference = expected("qwen2 with an f16 cache")
        self.assertGreater(relative_error(reference.values(), expected("qwen2").values()), harness.TOLERANCE)
        self.assert_close(program.call("logits", QWEN2.tokens()).rows(QWEN2.kept_rows()), reference)
        chunks = [QWEN2.length - QWEN2.kept] + [1] * QWEN2.kept
        stepped = Stepper(QWEN2.write(new_folder()), "--kv-cache", "f16").feed(QWEN2.tokens(), chunks)
        self.assert_close(stepped.rows(range(1, len(chunks))), reference)

    def test_other_weights_need_no_rebuild(self) -> None:
        self.assert_matches(llama(), OTHER_LLAMA, "--weights", OTHER_LLAMA.write(new_folder()))

    def test_a_tied_head_may_be_stored_too(self) -> None:
        contents = QWEN2.tensors()
        contents["lm_head.weight"] = contents["model.embed_tokens.weight"]
        self.assert_matches(build(QWEN2.write(new_folder(), contents), new_folder() / "qwen2"), QWEN2)


class Cache(harness.TestCase):
    def test_token_by_token(self) -> None:
        stepped = qwen2_stepper().feed(QWEN2.tokens(), [1] * QWEN2.length)
        self.assert_close(stepped, qwen2().call("logits", QWEN2.tokens()))
        self.assert_close(stepped.rows(QWEN2.kept_rows()), expected("qwen2"))

    def test_in_chunks(self) -> None:
        whole = qwen2().call("logits", QWEN2.tokens())
        for chunks in ([512, 89], [89, 512], [1, 2, 3, 1, 15, 16, 17, 1, 63, 64, 65, 129, 223, 1]):
            with self.subTest(chunks=chunks):
                self.assert_close(
                    qwen2_stepper().feed(QWEN2.tokens(), chunks), whole.rows(last_of_each(chunks))
                )

    def test_llama3_at_position_20000(self) -> None:
        stepper = Stepper(LLAMA3.write(new_folder()), "--context", LLAMA3.length, "--kv-cache", "f32")
        full_chunks, rest = divmod(LLAMA3.length - LLAMA3.kept, 512)
        chunks = [512] * full_chunks + [rest] + [1] * LLAMA3.kept
        logits = stepper.feed(LLAMA3.tokens(), chunks)
        self.assert_close(logits.rows(range(full_chunks + 1, len(chunks))), expected("llama3"))


class Threads(harness.TestCase):
    def test_logits_have_the_same_bits(self) -> None:
        alone = qwen2().call("logits", QWEN2.tokens(), "--threads", 1)
        for threads in THREADS:
            self.assertTrue(qwen2().call("logits", QWEN2.tokens(), "--threads", threads) == alone, threads)

    def test_decoding_has_the_same_bits(self) -> None:
        chunks = [1, 1, 301, 1, 1, 290, 1, 1, 1]
        alone = qwen2_stepper().feed(QWEN2.tokens(), chunks)
        for threads in THREADS:
            self.assertTrue(qwen2_stepper().feed(QWEN2.tokens(), chunks, threads) == alone, threads)


class Perplexity(harness.TestCase):
    def test_a_long_window_is_scored_without_holding_its_logits(self) -> None:
        wide = LLAMA.with_config(
            vocab_size=2**16,
            hidden_size=2,
            head_dim=2,
            max_position_embeddings=2100,
            tie_word_embeddings=True,
        )
        weights = wide.write(new_folder())
        model = {"type": "BPE", "merges": [], "vocab": {"a": 0, "b": 1}}
        (weights / "tokenizer.json").write_text(json.dumps({"decoder": {"type": "Fuse"}, "model": model}))
        (weights / "text").write_text("abb" * 1400)
        program = build(weights, new_folder() / "wide").path
        options = ("--file", weights / "text", "--window", 2100, "--windows", 1, "--threads", 1)
        printed, peak = with_peak_memory(program, "perplexity", *options)
        self.assertIn("over 1049 tokens", printed)
        self.assertLess(peak, 50e6)  # the logits would take 550e6


class Deployment(harness.TestCase):
    def test_it_links_only_the_system_libraries(self) -> None:
        harness.skip_if_sanitized("a program links further libraries")
        lines = succeed("ldd", llama().path).stdout.splitlines()
        names = {Path(line.split()[0]).name.split(".")[0] for line in lines}
        others = {name for name in names if not name.startswith(("ld-linux", "linux-vdso"))}
        self.assertIn("libc", others)
        self.assertLessEqual(others, {"libc", "libm", "libstdc++", "libgcc_s", "libpthread", "libdl"})
        self.assertIsNone(re.search(rb"_ZN4llvm|_ZN4mlir|Py_Initialize", llama().path.read_bytes()))

    def test_it_runs_elsewhere_without_its_checkpoint(self) -> None:
        weights, built, moved = LLAMA.write(new_folder() / "my weights"), new_folder(), new_folder() / "moved"
        build(weights, built / "my llama")
        self.assertEqual({path.name for path in built.iterdir()}, {"my llama", "my llama.fhw"})
        shutil.rmtree(weights)
        built.rename(moved)
        self.assert_close(Program(moved / "my llama").call("logits", LLAMA.tokens()), expected("llama"))


if __name__ == "__main__":
    harness.main()
