"""LoRA adapters on a quantized Llama: their gradients, and the files that `train` makes of them."""

import shutil
from functools import cache
from pathlib import Path

import harness
import tensors
from checkpoints import LLAMA
from harness import FHC, Program, build, new_folder, relative_error, run, sets, succeed
from tensors import Tensor

BASE = LLAMA.with_config(
    vocab_size=256, num_hidden_layers=1, hidden_size=64, intermediate_size=96, attention_bias=False
)
SETTINGS = ["training=true", "lora.rank=3", "train.batch=2", "train.length=16", "train.rate=0.01"]
OPTIONS = sets(*SETTINGS)
TOKENS = list(b"abcabcabcabcabca")


@cache
def base() -> Path:
    path = new_folder() / "base.safetensors"
    succeed(FHC, "quantize", BASE.write(new_folder()), "--type", "int8", "-o", path)
    return path


@cache
def tuner() -> Program:
    return build(base(), new_folder() / "tuner", *OPTIONS)


def train(out: Path, steps: int, *options: object) -> harness.Result:
    text = new_folder() / "text.txt"
    text.write_text("abc" * 400)
    return run(
        tuner().path,
        "train",
        "--data",
        text,
        "--out",
        out,
        "--steps",
        steps,
        "--tokenizer",
        "bytes",
        *options,
    )


@cache
def trained() -> Path:
    path = new_folder() / "adapters.safetensors"
    harness.checked(train(path, 6))
    return path


def gradients(program: Program, weights: Path) -> tensors.Tensors:
    inputs, outputs = new_folder() / "in.safetensors", new_folder() / "out.safetensors"
    tensors.save(inputs, {"tokens": Tensor.of("I32", [1, len(TOKENS)], TOKENS)})
    succeed(program.path, "run", "gradients", "--inputs", inputs, "--outputs", outputs, "--weights", weights)
    return tensors.load(outputs)


class Adapters(harness.TestCase):
    def test_only_adapters_are_trained_and_saved(self) -> None:
        saved = {name for name in tensors.load(trained()) if not name.startswith("training.")}
        layers = [f"model.layers.0.self_attn.{letter}_proj" for letter in "qkvo"]
        self.assertEqual(saved, {"lora_scale", *(f"{x}.lora_{y}.weight" for x in layers for y in "AB")})
        before, after = (gradients(tuner(), weights)["loss"].values()[0] for weights in (base(), trained()))
        self.assertLess(after, 0.9 * before)

    def test_gradients_are_near_those_through_the_float_model(self) -> None:
        contents = BASE.tensors()
        for name, tensor in tensors.load(trained()).items():
            if "lora_" in name and not name.startswith("training."):
                contents[name] = tensor
        floats = BASE.write(new_folder(), contents)
        exact = gradients(build(floats, new_folder() / "floats", *OPTIONS), floats)
        quantized = gradients(tuner(), trained())
        self.assertEqual(len(quantized), 9)
        for name, gradient in quantized.items():
            self.assertLess(relative_error(gradient.values(), exact[name].values()), 0.05, name)

    def test_resuming_gives_the_same_file(self) -> None:
        path = new_folder() / "adapters.safetensors"
        harness.checked(train(path, 2))
        harness.checked(train(path, 6, "--resume"))
        self.assertTrue(path.read_bytes() == trained().read_bytes())

    def test_resuming_on_a_base_with_other_names(self) -> None:
        bare, path = new_folder() / "bare.safetensors", new_folder() / "adapters.safetensors"
        tensors.save(bare, {name.removeprefix("model."): x for name, x in tensors.load(base()).items()})
        harness.checked(train(path, 2, "--weights", bare))
        harness.checked(train(path, 6, "--resume"))
        self.assertTrue(tensors.load(path) == tensors.load(trained()))

    def test_the_base_is_never_overwritten(self) -> None:
        before = base().read_bytes()
        self.assert_refused(train(base(), 1, "--overwrite"), "also an input")
        self.assertTrue(base().read_bytes() == before)

    def test_a_base_that_has_moved(self) -> None:
        copy = Path(shutil.copy(base(), new_folder()))
        path = new_folder() / "adapters.safetensors"
        harness.checked(train(path, 6, "--weights", copy))
        hidden = copy.rename(copy.with_name("hidden"))
        usual = tuner().call("logits", TOKENS, "--weights", trained())
        # The program's packed file holds that base. A copy without that file has to find it.
        self.assertTrue(tuner().call("logits", TOKENS, "--weights", path) == usual)
        alone = harness.Program(Path(shutil.copy(tuner().path, new_folder())))
        self.assert_refused(alone.try_call("logits", TOKENS, "--weights", path)[0], str(copy), "is gone")
        hidden.rename(path.with_name(copy.name))
        self.assertTrue(alone.call("logits", TOKENS, "--weights", path) == usual)

    def test_a_misspelt_target(self) -> None:
        options = ["--weights", base(), "--set", "lora.rank=2", "--set", "lora.targets=qproj"]
        result = run(FHC, "build", harness.MODEL, *options, "-o", new_folder() / "out")
        self.assert_refused(result, "no linear layer 'qproj'")


if __name__ == "__main__":
    harness.main()
