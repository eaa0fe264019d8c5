"""Times imported ONNX files beside ONNX Runtime, OpenVINO and the same models written in the DSL."""

import argparse
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import bench_networks
import bench_peers
from bench_report import Report, Speed, note, summary

sys.path.insert(0, str(Path(__file__).parents[1] / "models"))
from harness import ROOT, Failure

SILERO = ROOT.parent / "shared/data/onnx/silero_vad_16k_op15.onnx"


@dataclass(frozen=True)
class Workload:
    kind: str  # names the function of bench_onnx_models.py that makes the files
    repository: str = ""
    twin: tuple[str, ...] = ()  # the entry and the build options of the same model in the DSL
    target: float = 1


CLASSIFIER = ("classify", "--set=batch=1")
WORKLOADS = {
    "ONNX: MiniLM, 128 tokens": Workload(
        "minilm", bench_networks.MINILM[0], ("encode", "--set=batch=1", "--set=context=128")
    ),
    "ONNX: MiniLM in int8": Workload("minilm_quantized", target=1.4),
    "ONNX: ResNet-50": Workload("timm_classifier", "timm/resnet50.a1_in1k", CLASSIFIER),
    "ONNX: MobileNetV2": Workload("timm_classifier", "timm/mobilenetv2_100.ra_in1k", CLASSIFIER),
    "ONNX: ViT base": Workload("vit", "google/vit-base-patch16-224", CLASSIFIER),
    "ONNX: an LSTM": Workload("lstm"),
    "ONNX: a U-Net": Workload("unet"),
    "ONNX: Whisper tiny's encoder": Workload("whisper_encoder", "openai/whisper-tiny"),
    "ONNX: Silero's step, one thread": Workload("silero", target=4),
}


def measure(name: str, options: argparse.Namespace, report: Report) -> None:
    work = WORKLOADS[name]
    lacks_file = work.kind == "silero" and not SILERO.exists()
    if reason := f"{SILERO} is absent" if lacks_file else bench_peers.prepare():
        note(f"SKIPPED: {name}: {reason}")
        return
    script = Path(__file__).with_name("bench_onnx_turns.py")
    command = [
        str(word) for word in (bench_peers.PYTHON, "-B", script, name, options.threads, options.rounds)
    ]
    turns = subprocess.run(
        command, env=bench_peers.environment(), stdout=subprocess.PIPE, text=True, check=False
    )
    if turns.returncode != 0:
        raise Failure(f"{name}: the peers' script ended with {turns.returncode}")
    found = json.loads(turns.stdout.splitlines()[-1])
    times = found["times"]
    best = min(("ONNX Runtime", "OpenVINO"), key=lambda peer: median(times.get(peer, [float("inf")])))
    ours, theirs = times.pop("fhc"), times.pop(best)
    report.speeds[name] = Speed("ms", best, work.target, "", ours, theirs, [], found["other_load"])
    others = [f"{summary(each)} ms, {who}" for who, each in times.items()]
    report.rows["imports"][name] = [f"{found['error']:.1e}", "; ".join(others)]
