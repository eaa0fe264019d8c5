"""`fhc inspect` finds planted faults, and gives the values of any kind of checkpoint."""

import json
import math
import statistics
import struct
from pathlib import Path
from typing import Any

import gguf_files
import harness
from checkpoints import LLAMA
from harness import FHC, new_folder, run, saved, succeed
from tensors import Tensor

EMBEDDING, NORM = "model.embed_tokens.weight", "model.layers.1.input_layernorm.weight"


def listing(path: Path, *options: object) -> dict[str, Any]:
    found = json.loads(succeed(FHC, "inspect", path, "--json", *options).stdout)
    return {tensor["name"]: tensor for tensor in found["tensors"]}


class Inspect(harness.TestCase):
    def assert_located(self, name: str, planted: Tensor, flag: str, status: int) -> None:
        path = LLAMA.write(new_folder(), LLAMA.tensors() | {name: planted})
        self.assertEqual(succeed(FHC, "inspect", path).stdout.splitlines()[-1], f"{flag}: '{name}'")
        self.assertEqual({k: x["flag"] for k, x in listing(path).items() if x["flag"]}, {name: flag})
        self.assertEqual(run(FHC, "inspect", path, "--strict").returncode, status)

    def test_a_zeroed_embedding_table(self) -> None:
        self.assert_located(EMBEDDING, Tensor.of("BF16", (53, 39), [0] * 53 * 39), "all zero", 1)

    def test_a_nan_in_a_norm_weight(self) -> None:
        self.assert_located(NORM, Tensor.of("F16", (39,), [1] * 38 + [math.nan]), "NaN", 1)

    def test_a_bias_of_zeros_is_no_fault(self) -> None:
        self.assert_located(
            "model.layers.0.mlp.up_proj.bias", Tensor.of("F32", (67,), [0] * 67), "all zero", 0
        )

    def test_the_figures(self) -> None:
        contents, found = LLAMA.tensors(), listing(LLAMA.write(new_folder()))
        self.assertEqual(found.keys(), contents.keys())
        for name, tensor in contents.items():
            values = tensor.values()
            figures = [list(tensor.shape), min(values), max(values), len(values) - values.count(0)]
            self.assertEqual([found[name][key] for key in ("shape", "min", "max", "non_zeros")], figures)
            self.assertAlmostEqual(found[name]["mean"], statistics.fmean(values), 12)

    def test_filters_and_rows(self) -> None:
        path = LLAMA.write(new_folder())
        self.assertEqual(list(listing(path, "--filter", "*.1.in*", "--filter", "embed")), [EMBEDDING, NORM])
        values = list(LLAMA.tensors()[EMBEDDING].rows([52]).values())
        self.assertEqual(listing(path, "--filter", "embed", "--row", 52)[EMBEDDING]["values"], values)
        text = succeed(FHC, "inspect", path, "--filter", "embed", "--row", 52).stdout
        self.assertEqual([float(word) for word in text.split("\n\n")[1].split(":")[1].split()], values)
        self.assert_refused(run(FHC, "inspect", path, "--filter", "embed", "--row", 53), "no row 53")
        self.assert_refused(run(FHC, "inspect", path, "--filter", "lm_haed.weight"), "'lm_head.weight'")

    def test_quantized_tensors_are_decoded(self) -> None:
        codes = range(-16, 16)
        data = b"".join(struct.pack("<e32b", scale, *codes) for scale in (1, 2, 0.5, math.inf))
        path = gguf_files.save(new_folder() / "w.gguf", {}, {"w": Tensor("Q8_0", (2, 64), data)})
        self.assertEqual(listing(path, "--row", 0)["w"]["values"], [*codes, *(2 * code for code in codes)])
        self.assertEqual([listing(path)["w"][key] for key in ("type", "nans", "infinities")], ["q8_0", 1, 31])

        int8 = {
            "w": Tensor("I8", (2, 3), bytes([1, 2, 3, 4, 5, 255])),
            "w_scale": Tensor.of("F32", (2,), [1, 3]),
        }
        path = saved(int8 | {"w_zero_point": Tensor.of("I32", (2,), [0, 1])})
        self.assertEqual({k: x["values"] for k, x in listing(path, "--row", 1).items()}, {"w": [9, 12, -6]})

    def test_odd_tensors_and_names(self) -> None:
        name = 'a"\n\x1b[2J'
        path = saved({name: Tensor.of("F32", (), [-math.inf]), "c": Tensor("C64", (1,), bytes(8))})
        self.assertEqual(listing(path, "--row", 0)[name]["values"], ["-inf"])
        self.assertNotIn("\x1b", succeed(FHC, "inspect", path, "--row", 0).stdout)
        self.assertEqual(listing(saved({"empty": Tensor("F32", (0, 3), b"")}))["empty"]["mean"], None)


if __name__ == "__main__":
    harness.main()
