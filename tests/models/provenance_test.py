"""A checkpoint that fhc trained describes its model: it supplies its settings, and refuses others."""

import json
import re
import shutil
from functools import cache
from pathlib import Path

import harness
import tensors
from harness import FHC, TOLERANCE, checked, new_folder, relative_error, run, succeed
from stream_cases import RunningStatistics  # noqa: F401 (it shares the builds)
from tensors import Tensor
from trainees import ADAPTERS, LINEAR, LLAMA, MAMBA, TFT, Trainee, data_of, file_of, trained, trainer
from version_1_cases import Version1  # noqa: F401 (it shares the builds)

INFERENCE = ("--set", "training=false")
# These settings get a chosen value, because doubling a number or flipping a flag gives no valid one.
OTHER_VALUES = {
    "data.quantiles.0": "0.2",
    "data.quantiles.1": "0.9",
    "data.scaling": "none",
    "dtype": "f64",
    "hidden_act": "swish",
    "kv_cache": "f16",
    "quantize": "int8",
    "rnn_type": "gru",
    "torch_dtype": "bf16",
    "train.beta1": "0.5",
    "train.beta2": "0.5",
    "train.dropout": "0.5",
    "train.optimizer": "sgd",
    "training": "true",
}
ROUNDING = {"quantize": 0.05, "kv_cache": 2e-3}


def settings_of(graph: str) -> dict[str, str | None]:
    """Each key that the model or its commands read, with its value or else its default."""
    rows = re.findall(r'\["([^"]+)", (?:"([^"]*)"|unit), (?:"([^"]*)"|unit), array', graph.partition("\n")[0])
    return {key: value or fallback or None for key, value, fallback in rows}


def other_value(key: str, value: str | None) -> str:
    if key in OTHER_VALUES:
        return OTHER_VALUES[key]
    if value in ("true", "false"):
        return str(value == "false").lower()
    try:
        number = float(value or 0)
    except ValueError:
        return "other"
    return f"{2 * number:g}" if 0 < number < 1e30 else "2"


class EverySetting(harness.TestCase):
    def sweep(self, trainee: Trainee, accepted: set[str], refused: set[str]) -> None:
        weights = ("--weights", trained(trainee), *INFERENCE)
        wanted = trainee.results(trainer(trainee), "--weights", trained(trainee))
        self.assertLess(relative_error(trainee.results(trainee.build(*weights)), wanted), 1e-6)
        result, path = trainee.try_build(*weights, emit="mlir")
        checked(result)
        usual = path.read_text()
        settings = settings_of(usual)
        self.assertLessEqual(accepted | refused, set(settings))

        for key, value in settings.items():
            change = ("--set", f"{key}={other_value(key, value)}")
            with self.subTest(change[1]):
                result, path = trainee.try_build(*weights, *change, emit="mlir")
                if key in refused:
                    self.assert_refused(result, "was trained with", key.removesuffix(".0"))
                if result.returncode != 0:
                    self.assertEqual(result.returncode, 1, result.stderr)
                    self.assertNotIn(key, accepted, result.stderr)
                    continue
                # The commands read data.* themselves, so only there can equal graphs give other results.
                # Another `data.time` would name a column that the test's file lacks.
                is_same_graph = path.read_text().partition("\n")[2] == usual.partition("\n")[2]
                if is_same_graph and (not key.startswith("data.") or key == "data.time"):
                    continue
                error = relative_error(trainee.results(trainee.build(*weights, *change)), wanted)
                self.assertLess(error, ROUNDING.get(key, TOLERANCE))

    def test_tft(self) -> None:
        refused = {"n_head", "rnn_type", "data.categories.day.0", "data.quantiles.0", "data.targets.0"}
        self.sweep(TFT, {"training", "quantize", "train.batch", "train.rate"}, refused | {"data.history"})

    def test_mamba2(self) -> None:
        accepted = {"context", "chunk_size", "streams", "training", "quantize", "train.batch"}
        self.sweep(MAMBA, accepted, {"level_span", "layer_norm_epsilon", "time_step_limit.1"})

    def test_llama(self) -> None:
        accepted = {"context", "kv_cache", "training", "quantize", "max_position_embeddings"}
        self.sweep(LLAMA, accepted, {"num_attention_heads", "rope_theta", "rms_norm_eps"})


class Programs(harness.TestCase):
    def test_other_labels_are_refused_however_the_weights_come(self) -> None:
        config = file_of("config.toml", TFT.config.replace('"work", "rest"', '"rest", "work"'))
        both = ("data.categories.day = [work, rest]", "data.categories.day = [rest, work]")
        self.assert_refused(TFT.try_build("--config", config, "--weights", trained(TFT))[0], *both)

        folder = new_folder()
        succeed(trainer(TFT), "pack", "--weights", trained(TFT), "-o", folder / "run.fhw")
        succeed(FHC, "quantize", trained(TFT), "--type", "int8", "-o", folder / "int8.safetensors")
        succeed(FHC, "quantize", trained(TFT), "--type", "q8_0", "-o", folder / "run.gguf")
        program = TFT.build("--config", config, *INFERENCE)
        for weights in (trained(TFT), *folder.iterdir()):
            with self.subTest(weights.name):
                self.assert_refused(
                    run(program, "predict", "--data", data_of(TFT), "--weights", weights), *both
                )

    def test_a_run_resumes_from_its_own_settings_and_from_no_others(self) -> None:
        path = Path(shutil.copy(trained(LLAMA), new_folder()))
        resume = ("train", "--data", data_of(LLAMA), "--out", path, "--steps", 14, "--resume")
        other = LLAMA.build("--config", file_of("c.toml", LLAMA.config), "--set", "num_attention_heads=2")
        self.assert_refused(run(other, *resume), "num_attention_heads = 4", "num_attention_heads = 2")
        succeed(LLAMA.build("--weights", trained(LLAMA), "--set", "training=true"), *resume)

    def test_another_spelling_is_no_other_value(self) -> None:
        spellings = (
            "--set",
            "data.targets=load",
            "--set",
            "n_rnn_layers=01",
            "--set",
            "data.scaling=window",
        )
        checked(TFT.try_build("--weights", trained(TFT), *INFERENCE, *spellings, emit="mlir")[0])

    def test_a_setting_of_the_users_own_that_is_only_a_bound_may_change(self) -> None:
        source = file_of("model.cpp", OWN_MODEL)
        data, path = new_folder() / "data.safetensors", new_folder() / "run.safetensors"
        tensors.save(data, {"x": Tensor.of("F32", (20, 2), range(40))})
        succeed(FHC, "build", source, "--set", "rows=6", "--set", "gain=6", "-o", path.with_name("own"))
        succeed(path.with_name("own"), "train", "--data", data, "--out", path, "--steps", 1)
        build = (FHC, "build", source, "--weights", path, "--emit", "mlir", "-o", path.with_name("graph"))
        succeed(*build, "--set", "rows=1")
        self.assert_refused(run(*build, "--set", "gain=1"), "gain = 6", "gain = 1")

    def test_weights_that_were_never_trained_forecast_nothing(self) -> None:
        folder, predict = new_folder(), (trainer(LINEAR), "predict", "--data", data_of(LINEAR))
        succeed(trainer(LINEAR), "pack", "-o", folder / "seeded.fhw")
        succeed(trainer(LINEAR), "train", "--data", data_of(LINEAR), "--out", folder / "zero", "--steps", 0)
        for weights in ((), ("--weights", folder / "seeded.fhw"), ("--weights", folder / "zero")):
            self.assert_refused(run(*predict, *weights), "never trained")

    def test_the_seed_chooses_the_initial_values(self) -> None:
        def initial(program: Path) -> Tensor:
            path = new_folder() / "run.safetensors"
            succeed(program, "train", "--data", data_of(LINEAR), "--out", path, "--steps", 0)
            return tensors.load(path)["linear.weight"]

        seven = LINEAR.build("--config", file_of("c.toml", LINEAR.config), "--set", "train.seed=7")
        self.assertGreater(relative_error(initial(seven).values(), initial(trainer(LINEAR)).values()), 0.5)

    def test_an_applications_files_beside_a_checkpoint_are_not_read(self) -> None:
        path = Path(shutil.copy(trained(LINEAR), new_folder()))
        for name in ("config.json", "generation_config.json"):
            path.with_name(name).write_text(json.dumps({"password": "hunter2"}))
        succeed(trainer(LINEAR), "pack", "--weights", path, "-o", path.with_name("out.fhw"))
        succeed(FHC, "quantize", path, "--type", "int8", "-o", path.with_name("out.int8"))
        for name in ("out.fhw", "out.int8"):
            self.assertFalse(b"hunter2" in path.with_name(name).read_bytes(), name)

    def test_nor_are_they_copied_from_beside_tensors_without_metadata(self) -> None:
        tensors.save(path := new_folder() / "learnt.safetensors", tensors.load(trained(LINEAR)))
        path.with_name("config.json").write_text(json.dumps({"password": "hunter2"}))
        succeed(trainer(LINEAR), "pack", "--weights", path, "-o", path.with_name("out.fhw"))
        self.assertFalse(b"hunter2" in path.with_name("out.fhw").read_bytes())
        result = run(FHC, "quantize", path, "--type", "int8", "-o", path.with_name("out.int8"))
        self.assert_refused(result, "config.json", "no model_type")

    def test_a_near_miss_of_a_key_is_an_error(self) -> None:
        for slip, wanted in [
            ("[trian]\nrate = 0.5", "train.rate"),
            ("[training]\nsteps = 5", "train.steps"),
            ("[train]\nrat = 0.5", "train.rate"),
            ("warmup = 5", "train.warmup"),
            ("dtpye = 'f64'", "dtype"),
        ]:
            config = file_of("c.toml", LINEAR.config.partition("\n")[0] + "\n" + slip)
            self.assert_refused(LINEAR.try_build("--config", config, emit="mlir")[0], f"mean '{wanted}'")
        config = file_of("c.toml", "_dtype = 'f64'\n" + LINEAR.config + "[server]\nbatch = 8\nport = 80")
        checked(LINEAR.try_build("--config", config, emit="mlir")[0])


OWN_MODEL = """#include <fh/fh.h>
using namespace fh;
int main(int argc, char** argv) {
  return describe(argc, argv, [](Model& m) {
    const Dim rows = m.dim("rows", {.max = m.settings().size("rows")});
    const Entry train = m.entry("train");
    const Tensor x = train.input("x", f32, {rows, 2});
    const Tensor loss = mse(nn::linear(m.root() / "a", x, 2) * m.settings().size("gain"), x);
    train.output("loss", loss);
    train.apply(SGD{.rate = 1e-6}, grad(loss, m.parameters()));
  });
}
"""


@cache
def tuner() -> Path:
    return LLAMA.build("--weights", trained(LLAMA), "--config", file_of("lora.toml", ADAPTERS))


def tune(base: Path, *options: object) -> tuple[harness.Result, Path]:
    path, data = new_folder() / "adapters.safetensors", file_of("data.txt", "cba" * 100)
    return run(
        tuner(), "train", "--weights", base, "--data", data, "--out", path, "--steps", 8, *options
    ), path


class Adapters(harness.TestCase):
    def test_they_are_applied_with_no_settings_or_refused(self) -> None:
        result, path = tune(trained(LLAMA))
        checked(result)
        tuned = LLAMA.results(tuner(), "--weights", path)
        self.assertGreater(relative_error(LLAMA.results(tuner()), tuned), 0.01)
        self.assertLess(relative_error(LLAMA.results(LLAMA.build("--weights", path)), tuned), 1e-6)

        self.assert_refused(
            harness.Program(trainer(LLAMA)).try_call("logits", [1], "--weights", path)[0], "lora.rank"
        )
        for setting in ("lora.rank=3", "lora.targets=q_proj"):
            result = LLAMA.try_build("--weights", path, "--set", setting, emit="mlir")[0]
            self.assert_refused(result, setting.partition("=")[0])

    def test_a_base_that_was_replaced_is_refused(self) -> None:
        base = Path(shutil.copy(trained(LLAMA), new_folder()))
        result, path = tune(base)
        checked(result)
        before = harness.Program(tuner()).call("logits", [1], "--weights", path)
        contents = bytearray(base.read_bytes())
        contents[contents.index(tensors.load(base)["model.embed_tokens.weight"].data)] ^= 1
        base.write_bytes(contents)
        self.assert_refused(LLAMA.try_build("--weights", path, emit="mlir")[0], "fingerprint differs")
        # The program's packed file holds the right base. A copy without that file has only the wrong one.
        self.assertEqual(harness.Program(tuner()).call("logits", [1], "--weights", path), before)
        alone = harness.Program(Path(shutil.copy(tuner(), new_folder())))
        self.assert_refused(alone.try_call("logits", [1], "--weights", path)[0], "fingerprint")

    def test_a_checkpoint_with_no_tokenizer_is_not_tuned_on_bytes_unasked(self) -> None:
        base = new_folder() / "base.safetensors"
        tensors.save(base, {k: v for k, v in tensors.load(trained(LLAMA)).items() if "training." not in k})
        self.assert_refused(tune(base)[0], "has no tokenizer")
        checked(tune(base, "--tokenizer", "bytes")[0])


if __name__ == "__main__":
    harness.main()
