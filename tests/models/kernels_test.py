"""A decoder layer is 5 kernels, and more layers compile no more code."""

import re

import harness
from harness import FHC, MODEL, new_folder, succeed

MAX_KERNELS = 5  # in a decoder layer, as docs/architecture.md promises


def count(preset: str, layers: int, cache: str, *options: str) -> tuple[int, list[tuple[str, int]]]:
    """The distinct kernels, and each entry's launches. An entry's variants for a size of 1 are listed too."""
    output = new_folder() / "model.mlir"
    settings = ["--config", MODEL.with_name(f"{preset}.toml"), "--set", f"num_hidden_layers={layers}"]
    succeed(FHC, "build", MODEL, *settings, *options, "--kv-cache", cache, "--emit", "mlir", "-o", output)
    text = output.read_text()
    entries = re.findall(r'fh\.entry "(next|logits)"(.*?)(?=fh\.entry |\Z)', text, re.DOTALL)
    return text.count("fh.kernel "), [(name, body.count("fh.launch ")) for name, body in entries]


class Kernels(harness.TestCase):
    def check(self, preset: str, cache: str, *options: str) -> None:
        # The first and the last layer may differ from those between.
        few, many = 3, 5
        kernels, launches = count(preset, few, cache, *options)
        more_kernels, more_launches = count(preset, many, cache, *options)
        self.assertGreater(kernels, 0)
        self.assertEqual(more_kernels, kernels)
        self.assertEqual({name for name, _ in launches}, {"next", "logits"})
        for (name, before), (_, after) in zip(launches, more_launches, strict=True):
            per_layer = (after - before) / (many - few)
            print(f"{preset}, {name}: {per_layer:g} launches a layer")
            self.assertGreater(per_layer, 0, name)
            self.assertLessEqual(per_layer, MAX_KERNELS, name)

    def test_qwen2_with_an_f16_cache(self) -> None:
        self.check("qwen2.5-0.5b", "f16")

    def test_qwen2_in_mixed_formats_with_an_int8_cache(self) -> None:
        self.check("qwen2.5-0.5b", "int8", "--set", "quantize=q4_k")

    def test_llama3_with_an_f32_cache(self) -> None:
        self.check("llama-3.2-1b", "f32")


if __name__ == "__main__":
    harness.main()
