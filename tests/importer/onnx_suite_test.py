"""A slice of ONNX's node cases. onnx_suite.py runs them all."""

import re

import onnx_packages  # noqa: F401

# isort: split
import onnx

import harness
from onnx_suite import CASES, case_names, try_cases

ON_A_GPU = (
    "attention_4d_gqa_causal|convtranspose_pads|cumprod_2d_axis_0|div_uint64|gridsample_bicubic|stft"
    "|qlinearconv|lstm_with_peepholes|resize_downsample_sizes_cubic_antialias|scan9_sum|scatternd_max|top_k"
)
IN_PART_OR_EXPANDED = (
    "cast_FLOAT_to_BFLOAT16|dft_irfft|equal_uint64|if|loop11|quantizelinear_axis|dequantizelinear_axis"
    "|scan9_scalar|affine_grid_2d_expanded|attention_3d_gqa_causal_expanded|mvn_expanded"
)
LACKING = "bernoulli|cast_FLOAT_to_INT4|nonzero_example|sequence_insert_at_back|training_dropout"


def cases(names: str) -> list[str]:
    return [f"test_{name}" for name in names.split("|")]


def a_case_for_each_op() -> list[str]:
    """Gives the last case of each op that the manual's table lists with every case passing."""
    page = (harness.ROOT / "docs/onnx-ops.md").read_text()
    whole = {op for op, _ in re.findall(r"^\| (\w+) \| (\d+) of \2 \|", page, re.MULTILINE)}
    own = [name for name in case_names() if "_expanded" not in name]
    last = {onnx.load(CASES / name / "model.onnx").graph.node[-1].op_type: name for name in own}
    return [last[op] for op in sorted(whole)]


class Suite(harness.TestCase):
    def assert_all(self, verdict: str, names: list[str], *options: str) -> None:
        self.assertEqual([one for one in try_cases(names, *options) if one.verdict != verdict], [])

    def test_a_case_of_each_op(self) -> None:
        names = a_case_for_each_op()
        self.assertGreater(len(names), 140)
        self.assert_all("passed", names)

    def test_ops_that_the_table_lists_in_part_and_expanded_functions(self) -> None:
        self.assert_all("passed", cases(IN_PART_OR_EXPANDED))

    def test_what_fhc_lacks_is_refused(self) -> None:
        self.assert_all("refused", cases(LACKING))

    def test_through_ptx(self) -> None:
        self.assert_all("passed", cases(ON_A_GPU), "--target", "cuda:sm_90")


if __name__ == "__main__":
    harness.main()
