"""When no model file is given, fhc finds one through models/families.toml."""

import json
import re
import struct
import tomllib
from pathlib import Path

import gguf_files
import harness
import tensors
from guide import TINY
from harness import FHC, ROOT, Result, new_folder, run, succeed

TABLE = tomllib.loads((ROOT / "models/families.toml").read_text())
WEIGHT = {"w.weight": tensors.Tensor.of("F32", [1, 1], [1])}


def stating(**config: object) -> Path:
    folder = new_folder()
    (folder / "config.json").write_text(json.dumps(config))
    tensors.save(folder / "model.safetensors", WEIGHT)
    return folder


def gguf_of(architecture: str) -> Path:
    return gguf_files.save(new_folder() / "model.gguf", {"general.architecture": architecture}, WEIGHT)


def trained_with(notes: dict[str, str]) -> Path:
    header = json.dumps({"__metadata__": {"fhc.version": "2", **notes}}).encode()
    path = new_folder() / "run.safetensors"
    path.write_bytes(struct.pack("<Q", len(header)) + header)
    return path


def choose(weights: Path, *options: str) -> Result:
    """fhc prints its choice before it runs the C++ compiler, so naming an absent compiler saves time."""
    return run("env", "CXX=no-compiler", FHC, "explain", "--weights", weights, *options)


class Families(harness.TestCase):
    def assert_chosen(self, result: Result, file: str) -> None:
        self.assertRegex(result.stderr, rf"(?m)^fhc: the model is .*/models/{re.escape(file)}$")

    def test_the_table_names_files_that_exist_and_each_family_once(self) -> None:
        for file, columns in TABLE.items():
            self.assertTrue((ROOT / "models" / file).is_file(), file)
            self.assertLessEqual(set(columns), {"model_type", "gguf", "timm"}, file)
            self.assertTrue(all(isinstance(names, list) for names in columns.values()), file)
        listed = [(column, name) for row in TABLE.values() for column in row for name in row[column]]
        self.assertCountEqual(listed, set(listed))

    def test_each_list_leads_to_its_file(self) -> None:
        makers = {
            "model_type": lambda name: stating(model_type=name),
            "timm": lambda name: stating(architecture=name),
            "gguf": gguf_of,
        }
        for file, columns in TABLE.items():
            for column, names in columns.items():
                self.assert_chosen(choose(makers[column](names[-1])), file)

    def test_the_text_model_counts_if_the_outer_one_is_unknown(self) -> None:
        self.assert_chosen(choose(stating(model_type="eyes", text_config={"model_type": "gpt2"})), "gpt2.cpp")
        self.assert_chosen(choose(stating(model_type="bert", text_config={"model_type": "gpt2"})), "bert.cpp")

    def test_a_setting_outranks_the_checkpoint(self) -> None:
        self.assert_chosen(choose(stating(model_type="bert"), "--set", "model_type=gpt2"), "gpt2.cpp")

    def test_an_adapter_has_the_family_of_its_base(self) -> None:
        base, adapter = stating(model_type="gpt2"), new_folder()
        self.assert_chosen(choose(trained_with({"fhc.base": str(base)})), "gpt2.cpp")
        config = {"peft_type": "LORA", "r": 1, "base_model_name_or_path": str(base)}
        (adapter / "adapter_config.json").write_text(json.dumps(config))
        matrices = {f"base_model.model.w.lora_{side}.weight": WEIGHT["w.weight"] for side in "AB"}
        tensors.save(adapter / "adapter_model.safetensors", matrices)
        self.assert_chosen(choose(adapter), "gpt2.cpp")

    def test_refusals(self) -> None:
        for weights, phrase in (
            (stating(model_type="lama"), "model_type 'lama'; the nearest names are 'llama'"),
            (stating(model_type="eyes", text_config={"model_type": "gpt22"}), "nearest names are 'gpt2'"),
            (gguf_of("lama"), "GGUF architecture 'lama'; the nearest names are 'llama'"),
            (gguf_of("resnet18"), "resnet.cpp reads that family only from another kind"),
            (stating(), "states no model_type"),
        ):
            self.assert_refused(choose(weights), phrase, "docs/porting.md")
        self.assert_refused(choose(trained_with({"fhc.setting.model_type": "llama"})), "has no family")
        for command in (("build", "-o", new_folder() / "out"), ("check",), ("explain",)):
            self.assert_refused(run(FHC, *command), "a model's file or --weights is required", status=2)

    def test_quantize_gets_the_names_of_gguf_from_that_file(self) -> None:
        output = new_folder() / "tiny.gguf"
        succeed(FHC, "quantize", TINY.write(new_folder()), "--type", "q8_0", "-o", output)
        self.assertIn("blk.1.ffn_down.weight", succeed(FHC, "inspect", output).stdout)


if __name__ == "__main__":
    harness.main()
