"""Every spelling of config.json, and every way to give a setting, leads to the same model."""

import math
import re
from functools import cache

import harness
from checkpoints import LLAMA3, LLAMA3_SCALING, Checkpoint
from harness import emit, new_folder


def graph(checkpoint: Checkpoint, *options: object) -> str:
    """Without the lists of the keys that the model asked for, and of how the checkpoint spelled them."""
    text = emit("mlir", checkpoint.write(new_folder()), *options).read_text()
    return re.sub(r"fh\.built_settings = \[\[.*?\]\]|fh\.settings = \[.*?\]", "", text)


@cache
def usual_graph() -> str:
    return graph(LLAMA3)


class Spellings(harness.TestCase):
    def test_old_spellings_and_a_bare_infinity(self) -> None:
        old = LLAMA3.with_config(rope_scaling={"type": "llama3", **LLAMA3_SCALING}, limit=[0, math.inf])
        self.assertEqual(graph(old), usual_graph())

    def test_new_spellings_and_a_wrapped_infinity(self) -> None:
        new = LLAMA3.with_config(
            without=["rope_theta", "rope_scaling", "torch_dtype"],
            rope_parameters={"rope_type": "llama3", "rope_theta": 500000, **LLAMA3_SCALING},
            dtype="bfloat16",
            limit=[0, {"__float__": "Infinity"}],
        )
        self.assertEqual(graph(new), usual_graph())

    def test_set_outranks_a_table_of_the_checkpoint(self) -> None:
        wrong = LLAMA3.with_config(rope_scaling={"rope_type": "llama3", "rope_theta": 7, **LLAMA3_SCALING})
        self.assertEqual(graph(wrong, "--set", "rope_theta=5e5"), usual_graph())

    def test_set_overrides_config_which_overrides_the_checkpoint(self) -> None:
        toml = new_folder() / "settings.toml"
        toml.write_text("rope_theta = 5e5\nrms_norm_eps = 0.5\n")
        wrong = LLAMA3.with_config(rope_theta=7, rms_norm_eps=0.25)
        self.assertNotEqual(graph(wrong, "--config", toml), usual_graph())
        self.assertEqual(graph(wrong, "--config", toml, "--set", "rms_norm_eps=1e-5"), usual_graph())


if __name__ == "__main__":
    harness.main()
