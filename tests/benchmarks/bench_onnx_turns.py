"""Under the peers' Python: checks an import against ONNX Runtime, and times it beside its peers."""

import json
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import openvino
from safetensors.numpy import load_file, save_file

import bench_onnx_models
from bench_networks import download
from bench_networks_turns import SECONDS_IN_A_TURN, time_peer
from bench_onnx import WORKLOADS
from bench_onnx_models import Arrays, Case
from bench_report import OtherLoad
from harness import FHC, TOLERANCE, new_folder, succeed


def build(*arguments: object) -> Path:
    succeed(FHC, "build", *arguments, "-o", program := new_folder() / "model")
    return program


def call(program: Path, inputs: Arrays) -> Arrays:
    save_file(inputs, given := program.with_name("inputs.safetensors"))
    succeed(
        program,
        "run",
        "forward",
        "--inputs",
        given,
        "--outputs",
        made := program.with_name("out.safetensors"),
    )
    return dict(load_file(made))


def first_outputs(case: Case, function: Callable[[Arrays], Arrays], name: str) -> Any:
    results: list[Arrays] = []
    for inputs in case.calls:
        carried = {case.state[1]: results[-1][case.state[0]]} if case.state and results else {}
        results.append(function(inputs | carried))
    return np.concatenate([each[name].flatten() for each in results])


def session_of(file: Path, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(file, options)


def checked_error(case: Case, file: Path, program: Path) -> float:
    """Returns the error against ONNX Runtime, and exits if it is too large.

    A quantized model is compared with its float original, and may err as much as it does in ONNX Runtime.
    """

    def theirs(source: Path) -> Any:
        session = session_of(source, 2)
        names = [output.name for output in session.get_outputs()]
        return first_outputs(
            case, lambda x: dict(zip(names, session.run(names, x | case.fixed), strict=True)), names[0]
        )

    expected = theirs(case.exact or file)
    ours = first_outputs(case, partial(call, program), session_of(file, 1).get_outputs()[0].name)
    error, own_rounding = (
        float(np.linalg.norm(x - expected) / np.linalg.norm(expected)) for x in (ours, theirs(file))
    )
    print(f"{file}: an error of {error:.1e}; ONNX Runtime's is {own_rounding:.1e}", file=sys.stderr)
    if not error <= max(TOLERANCE, own_rounding):
        sys.exit("fhc is too far from ONNX Runtime")
    return error


def time_entry(program: Path, entry: str, threads: int, repeat: int) -> float:
    found = succeed(program, "bench", "--entry", entry, "--threads", threads, "--repeat", repeat, "--json")
    return float(json.loads(found.stdout)["entries"][entry]["median_us"] / 1e3)


def take_turns(name: str, threads: int, rounds: int) -> None:
    work = WORKLOADS[name]
    case = getattr(bench_onnx_models, work.kind)(work.repository)
    threads = case.threads or threads
    options = [*case.options, *(f"--fix={key}={x}" for key, x in case.fixed.items())]
    programs = [build(file, *options) for file in case.files]
    error = max(checked_error(case, file, each) for file, each in zip(case.files, programs, strict=True))

    inputs = case.calls[0] | case.fixed
    settings = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
        "ENABLE_HYPER_THREADING": True,
    }
    network = openvino.Core().read_model(case.files[0])
    network.reshape({key: list(x.shape) for key, x in inputs.items()})
    request = openvino.Core().compile_model(network, "CPU", settings).create_infer_request()
    timers = {
        "ONNX Runtime": partial(time_peer, partial(session_of(case.files[0], threads).run, None, inputs)),
        "OpenVINO": partial(time_peer, partial(request.infer, inputs, share_inputs=True, share_outputs=True)),
    }
    repeat = max(3, round(1e3 * SECONDS_IN_A_TURN / timers["ONNX Runtime"]()))
    for label, program in zip(("fhc", "fhc, from the other exporter"), programs, strict=False):
        timers[label] = partial(time_entry, program, "forward", threads, repeat)
    if work.twin:
        twin = build("--weights", download(work.repository), *work.twin[1:])
        timers["its twin in the DSL"] = partial(time_entry, twin, work.twin[0], threads, repeat)

    load = OtherLoad()
    times: dict[str, list[float]] = {label: [] for label in timers}
    for _ in range(rounds):
        for label, timer in timers.items():
            times[label].append(timer())
    print(json.dumps({"times": times, "error": error, "other_load": load.cores()}))


if __name__ == "__main__":
    take_turns(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
