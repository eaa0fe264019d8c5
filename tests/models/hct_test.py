"""HCT folders and Hugging Face caches serve as weights, and a bad file is refused by name."""

import hashlib
import json
import struct
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from itertools import cycle
from pathlib import Path

import harness
import tensors
from checkpoints import LLAMA, OTHER_LLAMA, Checkpoint, random_bytes
from harness import FHC, MODEL, Program, expected, new_folder, run, succeed
from hct_files import blocks, fragment, path_of
from tensors import Tensor

LAYOUTS: list[Callable[[Tensor], bytes]] = [
    blocks,
    partial(blocks, version=1, flags=0),
    partial(blocks, codec="zstd", flags=7),
    fragment,
    partial(fragment, zstd=True),
    partial(fragment, count=0, flags=0),
]
MATRIX = Tensor.of("F32", (30, 40), range(1200))
VECTOR = Tensor.of("F32", (3,), [1, 2, 3])


def twin(checkpoint: Checkpoint, layouts: list[Callable[[Tensor], bytes]]) -> Path:
    folder = new_folder()
    (folder / "config.json").write_text(json.dumps(checkpoint.config, indent=2))
    for (name, tensor), layout in zip(checkpoint.tensors().items(), cycle(layouts)):
        path_of(folder, name).write_bytes(layout(tensor))
    return folder


@cache
def program() -> Program:
    output = new_folder() / "llama"
    result = succeed(FHC, "build", MODEL, "--weights", twin(LLAMA, LAYOUTS), "-o", output)
    assert not result.stderr, result.stderr
    return Program(output)


def file_of(contents: bytes) -> Path:
    path = new_folder() / "w.hct"
    path.write_bytes(contents)
    return path


def changed(contents: bytes, at: int, form: str, *values: int) -> bytes:
    result = bytearray(contents)
    struct.pack_into(form, result, at, *values)
    return bytes(result)


def row(path: Path, index: int) -> list[float]:
    (tensor,) = json.loads(succeed(FHC, "inspect", path, "--json", "--row", index).stdout)["tensors"]
    return list(tensor["values"])


class Weights(harness.TestCase):
    def test_a_folder_of_every_layout_gives_the_logits_of_transformers(self) -> None:
        logits = program().call("logits", LLAMA.tokens())
        self.assert_close(logits, expected(LLAMA.name))
        self.assertEqual(
            logits, program().call("logits", LLAMA.tokens(), "--weights", LLAMA.write(new_folder()))
        )

    def test_narrower_floats_at_run_time(self) -> None:
        for dtype in ("F16", "BF16"):
            folder = twin(replace(OTHER_LLAMA, dtype=dtype), LAYOUTS[:3])
            result, outputs = program().try_call("logits", OTHER_LLAMA.tokens(), "--weights", folder)
            self.assertEqual((result.returncode, result.stderr), (0, ""))
            logits = tensors.load(outputs)["logits"].rows(OTHER_LLAMA.kept_rows())
            self.assert_close(logits, expected(OTHER_LLAMA.name))

    def test_a_corrupt_or_missing_file_stops_a_run(self) -> None:
        folder = twin(LLAMA, [blocks])
        path = path_of(folder, "model.embed_tokens.weight")
        path.write_bytes(changed(path.read_bytes(), -4, "<I", 1))
        result, outputs = program().try_call("logits", [1], "--weights", folder)
        self.assert_refused(result, f"{path} is corrupt")
        self.assertFalse(outputs.exists())
        path.unlink()
        self.assert_refused(program().try_call("logits", [1], "--weights", folder)[0], f"has no {path.name}")

    def test_quantizing_gives_what_the_twin_does(self) -> None:
        checkpoint = replace(LLAMA.with_config(hidden_size=64, intermediate_size=96), dtype="BF16")
        sources = checkpoint.write(new_folder()), twin(checkpoint, LAYOUTS[:3])
        ggufs, int8s = [source / "q.out" for source in sources], [source / "i.out" for source in sources]
        for source, gguf, int8 in zip(sources, ggufs, int8s, strict=True):
            succeed(FHC, "quantize", source, "--type", "q8_0", "--model", MODEL, "-o", gguf)
            succeed(FHC, "quantize", source, "--type", "int8", "-o", int8)
        self.assertTrue(ggufs[0].read_bytes() == ggufs[1].read_bytes())
        plain, from_hct = ({k.replace(".", "_"): x for k, x in tensors.load(f).items()} for f in int8s)
        self.assertTrue(plain == from_hct)
        for pair, options in ((sources, ("--quantize", "q4_0")), (int8s, ())):
            first, second = (harness.emit("mlir", path, *options).read_text() for path in pair)
            self.assertTrue(first == second)

    def test_a_cache_is_followed_to_its_current_snapshot(self) -> None:
        model = new_folder() / "models--org--name"
        for part in ("blobs", "refs", "snapshots/old", "snapshots/new"):
            (model / part).mkdir(parents=True)
        for revision, checkpoint in (("old", LLAMA), ("new", OTHER_LLAMA)):
            for file in replace(checkpoint, shards=2).write(new_folder()).iterdir():
                blob = file.rename(model / "blobs" / hashlib.sha256(file.read_bytes()).hexdigest())
                (model / "snapshots" / revision / file.name).symlink_to(f"../../blobs/{blob.name}")
        self.assert_refused(run(FHC, "inspect", model), "2 snapshots")
        self.assert_refused(run(FHC, "inspect", model.parent), model.name)

        copy = Program(new_folder() / "llama")
        copy.path.hardlink_to(program().path)
        (model / "refs/main").write_text("old")
        succeed(copy.path, "pack", "--weights", model)
        result, outputs = copy.try_call("logits", LLAMA.tokens())
        self.assertEqual(result.stderr, "")
        self.assert_close(tensors.load(outputs)["logits"], expected(LLAMA.name))

        (model / "refs/main").write_text("new\n")
        result, outputs = copy.try_call("logits", LLAMA.tokens())
        self.assertIn("has changed since", result.stderr)
        self.assert_close(tensors.load(outputs)["logits"], expected(LLAMA.name))

        succeed(copy.path, "pack")
        _, outputs = copy.try_call("logits", OTHER_LLAMA.tokens())
        logits = tensors.load(outputs)["logits"]
        self.assert_close(logits.rows(OTHER_LLAMA.kept_rows()), expected(OTHER_LLAMA.name))
        self.assertEqual(
            logits, copy.call("logits", OTHER_LLAMA.tokens(), "--weights", model / "snapshots/new")
        )

        (model / "snapshots/new/model-00002-of-00002.safetensors").resolve().unlink()
        self.assert_refused(run(FHC, "inspect", model), "00002.safetensors", "is a link", "missing")


class Files(harness.TestCase):
    def test_files_that_another_writer_made(self) -> None:
        folder = harness.present_or_skip(harness.ROOT.parent / "shared/data/hct")
        for name in ("hctn_v1_lz4", "hctn_v2_lz4", "htns_matrix"):
            self.assertEqual([row(folder / f"{name}.hct", index) for index in (0, 1)], [[1, 2], [3, 4]])
        self.assertEqual(row(folder / "htns_vector.hct", 0), [1, 2])

    def test_three_dimensions(self) -> None:
        for layout in LAYOUTS:
            path = file_of(layout(replace(MATRIX, shape=(2, 2, 300))))
            self.assertEqual(row(path, 1), list(range(600, 1200)))

    def test_a_big_tensor_is_read_in_little_memory(self) -> None:
        line = Tensor.of("F32", (4096,), list(random_bytes("line", 4096)))
        big = Tensor("F32", (8192, 4096), line.data * 8191 + bytes(len(line.data)))
        _, baseline = harness.with_peak_memory(FHC, "inspect", file_of(blocks(VECTOR)))
        for layout in (partial(blocks, block=16384), fragment, partial(fragment, zstd=True)):
            output, peak = harness.with_peak_memory(FHC, "inspect", file_of(layout(big)), "--json")
            self.assertLess(peak - baseline, len(big.data) / 4)
            mean = json.loads(output)["tensors"][0]["mean"]
            self.assertAlmostEqual(mean, sum(line.values()) / 4096 * 8191 / 8192)

    def test_each_fault_is_named(self) -> None:
        unchecked, unchecked_zstd = blocks(MATRIX, version=1), blocks(MATRIX, "zstd", version=1)
        huge = changed(changed(unchecked, 12, "<Q", 1 << 29), 28, "<IIBQQ", 1 << 29, 1, 2, 1 << 14, 1 << 13)
        faults = [
            (b"3TCH" + bytes(100), "is lossy"),
            (fragment(MATRIX, encoding=0), "is lossy"),
            (fragment(MATRIX, encoding=1), "is lossy"),
            (fragment(MATRIX, count=2), "is lossy"),
            (fragment(VECTOR, sigma=2, zstd=True), "is lossy"),
            (changed(fragment(MATRIX, flags=0), 128, "<I", 4), "is lossy"),
            (blocks(Tensor("I8", (4,), bytes(4))), "is lossy"),
            (blocks(MATRIX, flags=8), "has the flags 8"),
            (changed(unchecked, 4, "<I", 3), "has the version 3"),
            (changed(blocks(MATRIX), 37, "<QQ", 40, 30), "header does not match its hash"),
            (changed(fragment(MATRIX), 34, "<QQ", 40, 30), "header does not match its hash"),
            (changed(fragment(MATRIX, flags=0), 34, "<QQ", 40, 30), "its fragment [30, 40]"),
            (changed(blocks(MATRIX), -1, "<B", 0), "block 4 does not match its hash"),
            (changed(fragment(MATRIX), -1, "<B", 0), "fragment does not match its hash"),
            (changed(unchecked, 104, "<I", 0xFFFFFF00), "block 0 is not an LZ4 block"),
            (changed(unchecked_zstd, 104, "<I", 0), "block 0 is not a standard zstd frame"),
            (changed(unchecked_zstd, 68, "<I", 20), "block 0 is not a standard zstd frame"),
            (changed(unchecked_zstd, 28, "<I", 1000), "block 0 does not hold 1000 bytes"),
            (changed(unchecked, 28, "<I", 1002), "block 0 does not hold 1002 bytes"),
            (changed(unchecked, 37, "<QQ", 1 << 40, 1 << 40), "more than this machine's memory"),
            (huge, "cannot stand for"),
            (b"", "is truncated"),
            *(
                (layout(MATRIX)[:end], "is truncated")
                for layout in (blocks, fragment)
                for end in (40, 100, -1)
            ),
        ]
        for contents, phrase in faults:
            with self.subTest(phrase):
                path = file_of(contents)
                self.assert_refused(run(FHC, "inspect", path.parent), str(path), phrase)


if __name__ == "__main__":
    harness.main()
