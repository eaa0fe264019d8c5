"""Runs the node cases that come with the onnx package, each through `fhc build` and `run`.

    PYTHONPATH=tests/models python3 tests/importer/onnx_suite.py [PATTERN] [--table docs/onnx-ops.md]

A case passes at the suite's own tolerances, or is refused by name. Anything else is wrong, and fails the run.
"""

import argparse
import os
import re
import shutil
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import onnx_packages  # noqa: F401

# isort: split
import numpy as np
import onnx
from onnx import numpy_helper

from harness import Failure, scratch
from imported import Array, Arrays, Imported, fixing

CASES = Path(onnx.__file__).parent / "backend/test/data/node"
MAX_FIXED_ELEMENTS = 16
# These expect 1.9e-7, the rounding error of an FFT in f32, where the exact result is 0. They are held
# to NumPy's FFT in f64 instead, and do not count as passed.
DISPUTED = {"test_dft_inverse", "test_dft_inverse_opset19"}


@dataclass(frozen=True)
class Outcome:
    case: str
    ops: frozenset[str]
    verdict: str  # "passed", "refused", "disputed" or "wrong"
    detail: str = ""
    is_fixed: bool = False


def stored(case: Path, kind: str, values: Sequence[onnx.ValueInfoProto]) -> Arrays:
    return {
        value.name: numpy_helper.to_array(onnx.load_tensor(case / f"test_data_set_0/{kind}_{number}.pb"))
        for number, value in enumerate(values)
        if value.type.HasField("tensor_type")
    }


def bounds(graph: onnx.GraphProto, inputs: Arrays) -> Iterator[str]:
    for value in graph.input:
        for axis, extent in enumerate(value.type.tensor_type.shape.dim):
            if not extent.HasField("dim_value"):
                yield f"--dim={extent.dim_param or f'{value.name}_{axis}'}={inputs[value.name].shape[axis]}"


def next_to_fix(refusal: str, inputs: Arrays) -> set[str]:
    """The inputs that the message names, or else the short ones of integers, or else the single numbers."""
    if "decides a shape" not in refusal and "depends on data" not in refusal:
        return set()
    named = set(re.findall(r"its input '(.*?)' decides a shape", refusal)) & set(inputs)
    whole = {key for key, x in inputs.items() if x.dtype.kind in "ib" and x.size <= MAX_FIXED_ELEMENTS}
    return named or whole or {key for key, x in inputs.items() if x.size == 1}


def difference(actual: Array, wanted: Array) -> str:
    """The tolerances are those of onnx.backend.test."""
    if (actual.dtype, actual.shape) != (wanted.dtype, wanted.shape):
        return f"is {actual.dtype}{actual.shape}, not {wanted.dtype}{wanted.shape}"
    agrees = actual == wanted
    if wanted.dtype.kind not in "iub":
        agrees = np.isclose(actual.astype("f8"), wanted.astype("f8"), 1e-3, 1e-7, equal_nan=True)
    return "" if agrees.all() else f"has {actual[~agrees][:4]}, not {wanted[~agrees][:4]}"


def try_case(name: str, *options: str) -> Outcome:
    case = CASES / name
    graph = onnx.load(case / "model.onnx").graph
    ops = frozenset(node.op_type for node in graph.node)
    inputs = stored(case, "input", graph.input)
    words = [*options, *bounds(graph, inputs)]
    count = len(inputs)
    while True:
        model = Imported(case / "model.onnx", *words)
        if not (chosen := next_to_fix(model.build.stderr, inputs)):
            break
        words += fixing({key: inputs.pop(key) for key in chosen})
    if model.build.returncode == 1 and "cannot be imported:" in model.build.stderr:
        return Outcome(name, ops, "refused", model.build.stderr.splitlines()[1].strip())
    try:
        outputs = model(inputs)
    except Failure as failure:
        return Outcome(name, ops, "wrong", " ".join(str(failure).split("\n")[1:]))
    finally:
        shutil.rmtree(model.program.parent)
    expected = stored(case, "output", graph.output)
    if name in DISPUTED:
        exact = np.fft.ifft(inputs["x"].astype("f8") @ [1, 1j], axis=1)
        expected = {"y": np.stack([exact.real, exact.imag], -1).astype("f4")}
    for key, wanted in expected.items():
        if fault := difference(outputs[key], wanted):
            return Outcome(name, ops, "wrong", f"'{key}' {fault}")
    if name in DISPUTED:
        return Outcome(name, ops, "disputed", "nothing, but the suite expects a rounding error in place of 0")
    return Outcome(name, ops, "passed", is_fixed=len(inputs) < count)


def try_cases(names: Sequence[str], *options: str) -> list[Outcome]:
    scratch()  # Two threads would each make one.
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return list(pool.map(lambda name: try_case(name, *options), names))


def case_names(pattern: str = "") -> list[str]:
    return sorted(case.name for case in CASES.iterdir() if re.search(pattern, case.name))


def table(outcomes: Sequence[Outcome]) -> str:
    by_op = defaultdict(list)
    for outcome in outcomes:
        if len(outcome.ops) == 1 and "_expanded" not in outcome.case:
            by_op[min(outcome.ops)].append(outcome)
    rows, lacking = [], []
    for op, own in sorted(by_op.items()):
        passed = sum(outcome.verdict == "passed" for outcome in own)
        reasons = {re.sub(r"^.*?: | \(node .*", "", one.detail) for one in own if one.verdict != "passed"}
        types = sorted(
            {found[1] for reason in reasons if (found := re.match(r"the element type (\S+)", reason))}
        )
        others = sorted(reason for reason in reasons if not reason.startswith("the element type"))
        refused = "; ".join([", ".join(types)] * bool(types) + others)
        if passed:
            rows.append(f"| {op} | {passed} of {len(own)} | {refused} |\n")
        else:
            lacking.append(op)
    return (
        "# The ops of ONNX\n\n"
        f"`tests/importer/onnx_suite.py` writes this page from the node cases of onnx {onnx.__version__}. "
        "[Importing](onnx.md) has the rest.\n\n"
        f"{summary(outcomes)}\n\nNo case passes for: {', '.join(lacking)}.\n\n"
        "| op | cases that pass | what is refused |\n|---|---|---|\n" + "".join(rows)
    )


def summary(outcomes: Sequence[Outcome]) -> str:
    counts = Counter(outcome.verdict for outcome in outcomes)
    return (
        f"Of {len(outcomes):,} cases, {counts['passed']:,} pass, {counts['refused']} are refused by name, "
        f"and {counts['wrong']} are wrong. In {counts['disputed']} more, fhc is right and the suite is not. "
        f"{sum(one.is_fixed for one in outcomes)} that pass need `--fix` for inputs that decide shapes."
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the names of cases")
    parser.add_argument("--target", default="native")
    parser.add_argument("--table", type=Path, help="the page to write")
    given = parser.parse_args()
    outcomes = try_cases(case_names(given.pattern), "--target", given.target)
    for outcome in outcomes:
        print(outcome.case, outcome.verdict, outcome.detail or "fixed" * outcome.is_fixed, sep="\t")
    print(summary(outcomes))
    if given.table:
        given.table.write_text(table(outcomes))
    sys.exit(any(outcome.verdict == "wrong" for outcome in outcomes))


if __name__ == "__main__":
    main()
