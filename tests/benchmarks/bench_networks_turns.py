"""Under the peers' Python: checks fhc's program and each peer, and times them in turns."""

import hashlib
import json
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import onnxruntime
import openvino
import timm
import torch
from safetensors.torch import load_file

import bench_networks_models as models
import bench_peers
from bench_networks import COMPILED_PEERS, WORKLOADS, Workload
from bench_report import OtherLoad, note

sys.path.insert(0, str(Path(__file__).parents[1] / "models"))
sys.path.insert(0, str(Path(__file__).parents[1] / "peers"))
from harness import TOLERANCE, relative_error, succeed
from networks import call, drawn, indices, padded_text
from networks_record import as_torch, loaded_model, outputs_of
from tensors import Tensor, Tensors, integers

SECONDS_IN_A_TURN = 0.4

Step = Callable[[], Any]  # gives the first output


@dataclass
class Case:
    inputs: Tensors  # for transformers, so with the tokens that are in the cache
    output: str
    arguments: list[Any]  # of the modules
    plain: Any
    exported: dict[str, Any]


def case_of(work: Workload, model: Any) -> Case:
    if work.entry == "classify":
        inputs = {"images": drawn("images", [1, 3, 224, 224], -2, 2)}
        plain = models.Classifier(model)
        return Case(inputs, "logits", [as_torch(inputs["images"])], plain, {"": plain})
    if work.entry == "encode":
        inputs = {
            name: x.rows([1]) for name, x in padded_text([work.tokens, work.tokens * 3 // 4], 256).items()
        }
        plain, fused = models.Bert(model), models.Bert(model, fused=True)
        arguments = [as_torch(x).int() for x in inputs.values()]
        return Case(inputs, "mean", arguments, plain, {"": plain, ", its own attention": fused})

    count, config = work.past + work.tokens, model.config
    inputs = {"tokens": indices("tokens", [count], 256)}
    tokens = as_torch(inputs["tokens"])[None]
    shape = (1, config.n_head, count, config.n_embd // config.n_head)
    caches = [torch.zeros(shape) for _ in range(2 * config.n_layer)]
    if work.past:
        models.Gpt2(model, 0)(tokens[:, : work.past], *(x[:, :, : work.past] for x in caches))
    plain, fused = models.Gpt2(model, work.past), models.Gpt2(model, work.past, fused=True)
    return Case(inputs, "logits", [tokens[:, work.past :], *caches], plain, {", its own attention": fused})


def onnx_file(module: Any, arguments: list[Any], label: str) -> Path:
    digest = hashlib.sha256(Path(models.__file__).read_bytes() + label.encode()).hexdigest()[:16]
    file = COMPILED_PEERS / f"{digest}.onnx"
    names = [f"input{i}" for i in range(len(arguments))]
    if not file.exists():
        unfinished = file.with_suffix(".partial")
        torch.onnx.export(
            module.eval(), tuple(arguments), unfinished, input_names=names, opset_version=20, dynamo=False
        )
        unfinished.replace(file)
    return file


def openvino_step(module: Any, arguments: list[Any], label: str, threads: int) -> Step:
    settings = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
        "ENABLE_HYPER_THREADING": True,
    }
    compiled = openvino.Core().compile_model(onnx_file(module, arguments, label), "CPU", settings)
    request, values = compiled.create_infer_request(), [x.numpy() for x in arguments]
    return lambda: request.infer(values, share_inputs=True, share_outputs=True)[0]


def onnx_step(module: Any, arguments: list[Any], label: str, threads: int) -> Step:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(onnx_file(module, arguments, label), options)
    binding = session.io_binding()
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(x.clone().numpy()) for x in arguments]
    for number, value in enumerate(values):
        binding.bind_ortvalue_input(f"input{number}", value)
    for number, output in enumerate(session.get_outputs()):
        if isinstance(module, models.Gpt2) and number > 0:
            binding.bind_ortvalue_output(output.name, values[number])  # a cache, written in place
        else:
            binding.bind_output(output.name)

    def step(_inputs: object = values) -> Any:  # the binding does not keep them alive
        session.run_with_iobinding(binding)
        return binding.get_outputs()[0].numpy()

    return step


def torch_step(module: Any, arguments: list[Any], options: dict[str, object]) -> Step:
    compiled = torch.compile(
        module.eval(), dynamic=False, fullgraph=True, options={"cpp_wrapper": True, **options}
    )
    return lambda: compiled(*arguments)[0]


def peers_of(name: str, case: Case, threads: int) -> list[dict[str, Step]]:
    """Returns a dictionary for each peer, which maps each of its configurations to a step to time."""
    compiled: dict[str, dict[str, object]] = {"": {}}
    if not isinstance(case.plain, models.Classifier):
        compiled[", its own matmul"] = {"max_autotune": True, "max_autotune_gemm_backends": "CPP"}
    peers = [
        {
            f"ONNX Runtime{key}": onnx_step(x, case.arguments, name + key, threads)
            for key, x in case.exported.items()
        },
        {f"torch.compile{key}": torch_step(case.plain, case.arguments, x) for key, x in compiled.items()},
    ]
    # OpenVINO lacks the op with which the export of GPT-2 writes its cache.
    if "" in case.exported:
        peers.append({"OpenVINO": openvino_step(case.exported[""], case.arguments, name, threads)})
    return peers


def model_and_outputs(work: Workload) -> tuple[Case, Tensor]:
    """A classifier is timm's own, and any other model is transformers'."""
    if work.entry != "classify":
        case = case_of(work, model := loaded_model(work.folder))
        return case, outputs_of(model, case.inputs)[case.output]
    model = timm.create_model(json.loads((work.folder / "config.json").read_text())["architecture"]).eval()
    model.load_state_dict(load_file(work.folder / "model.safetensors"))
    case = case_of(work, model)
    logits = model(*case.arguments)
    return case, Tensor("F32", tuple(logits.shape), logits.numpy().tobytes())


def check(who: str, values: Any, expected: Tensor) -> float:
    """Returns the error against the last row of PyTorch's output, and exits if it is too large."""
    error = relative_error(values, expected.rows([expected.shape[0] - 1]).values())
    if not error < TOLERANCE:
        sys.exit(f"{who} differs from PyTorch by {error:.1e}")
    return error


def check_program(program: Path, work: Workload, case: Case, expected: Tensor) -> float:
    calls = [(case.inputs, expected)]
    if work.past:  # A call with one token runs other kernels, so it is checked too.
        calls.append(({"tokens": integers(case.inputs["tokens"].integers()[:1])}, expected.rows([0])))
    return max(
        check("fhc", call(program, work.entry, inputs)[case.output].values(), x) for inputs, x in calls
    )


def time_peer(step: Step) -> float:
    """Returns the median time of a step in milliseconds, leaving out the first call."""
    samples: list[float] = []
    while len(samples) < 4 or sum(samples) < SECONDS_IN_A_TURN:
        started = time.perf_counter()
        step()
        samples.append(time.perf_counter() - started)
    time.sleep(0.25)  # for its threads to stop spinning
    return 1e3 * median(samples[1:])


def time_program(program: Path, work: Workload, threads: int, repeat: int) -> float:
    options = [*work.bench_options, "--threads", threads, "--repeat", repeat, "--json"]
    found = json.loads(succeed(program, "bench", *options).stdout)
    if "prefill_tokens_per_s" in found:
        return float(1e3 * work.tokens / found["prefill_tokens_per_s"])
    return float(found["entries"][work.entry]["median_us"] / 1e3)


def take_turns(name: str, program: Path, threads: int, rounds: int) -> None:
    bench_peers.require_vectors()
    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    work = WORKLOADS[name]
    case, expected = model_and_outputs(work)
    error = check_program(program, work, case, expected)

    timers: dict[str, Callable[[], float]] = {}
    for settings in peers_of(name, case, threads):
        for label, step in settings.items():
            check(label, step().flatten().tolist(), expected)
        trials = {label: min(time_peer(step), time_peer(step)) for label, step in settings.items()}
        note(f"{name}: " + "; ".join(f"{each:.2f} ms for {label}" for label, each in trials.items()))
        best = min(trials, key=trials.__getitem__)
        timers[best] = partial(time_peer, settings[best])
    repeat = max(3, round(1e3 * SECONDS_IN_A_TURN / trials[best]))
    timers["fhc"] = partial(time_program, program, work, threads, repeat)

    load = OtherLoad()
    times: dict[str, list[float]] = {label: [] for label in timers}
    for _ in range(rounds):
        for label, timer in timers.items():
            times[label].append(timer())
    print(
        json.dumps(
            {"times": times, "error": error, "other_load": load.cores(), "versions": bench_peers.versions()}
        )
    )


if __name__ == "__main__":
    take_turns(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4]))
