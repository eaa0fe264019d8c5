"""Whisper base on a clip of 11 s, beside CTranslate2. The peers' Python runs this file too.

Both decode greedily. CTranslate2 is given the spectrogram and the language, while fhc's time includes reading
the file and finding those.
"""

import argparse
import json
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path
from statistics import median

import bench_peers
from bench_networks import download
from bench_report import OtherLoad, Report, Speed, note

sys.path.insert(0, str(Path(__file__).parents[1] / "models"))
from harness import CACHE, FHC, ROOT, new_folder, succeed

CLIP = ROOT.parent / "shared/data/speech/jfk.wav"
CONVERTED = CACHE / "bench/whisper-base-ctranslate2"
FILES = ("generation_config.json", "preprocessor_config.json", "tokenizer.json", "tokenizer_config.json")
# For each row, CTranslate2's compute type and fhc's options.
WORKLOADS: dict[str, tuple[str, list[str]]] = {
    "Whisper base, f32": ("float32", []),
    "Whisper base, int8": ("int8", ["--quantize", "q8_0"]),
}


def measure(name: str, options: argparse.Namespace, report: Report) -> None:
    if reason := bench_peers.prepare() or ("" if CLIP.exists() else f"{CLIP} is absent"):
        note(f"SKIPPED: {name}: {reason}")
        return
    compute_type, settings = WORKLOADS[name]
    folder, program = download("openai/whisper-base", *FILES), new_folder() / "whisper"
    succeed(FHC, "build", "--weights", folder, *settings, "-o", program)
    speed, load = Speed("ms", "CTranslate2", 1.4, ""), OtherLoad()
    turns = (
        bench_peers.PYTHON,
        "-B",
        __file__,
        folder,
        compute_type,
        program,
        options.rounds,
        options.threads,
    )
    output = subprocess.run(
        [str(word) for word in turns],
        env=bench_peers.environment(),
        check=True,
        stdout=subprocess.PIPE,
        text=True,
    )
    speed.ours, speed.theirs, report.facts["other peers"] = json.loads(output.stdout.splitlines()[-1])
    speed.other_load = load.cores()
    report.speeds[name] = speed


def take_turns(folder: str, compute_type: str, program: str, rounds: int, threads: int) -> None:
    ctranslate2, soundfile, transformers = map(import_module, ("ctranslate2", "soundfile", "transformers"))
    if not (CONVERTED / "model.bin").exists():
        ctranslate2.converters.TransformersConverter(folder).convert(str(CONVERTED), force=True)
    model = ctranslate2.models.Whisper(str(CONVERTED), compute_type=compute_type, intra_threads=threads)
    processor = transformers.WhisperProcessor.from_pretrained(folder)
    features = processor(soundfile.read(CLIP)[0], sampling_rate=16000, return_tensors="np").input_features

    def step() -> tuple[float, str]:
        started = time.perf_counter()
        prompt = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
        (result,) = model.generate(ctranslate2.StorageView.from_array(features), [prompt], beam_size=1)
        return (time.perf_counter() - started) * 1e3, processor.decode(result.sequences_ids[0]).strip()

    text = succeed(program, "transcribe", CLIP).stdout.strip()
    if (expected := step()[1]).replace(",", "") != text.replace(",", ""):
        sys.exit(f"fhc hears '{text}', and CTranslate2 '{expected}'")
    ours, theirs = [], []
    for _ in range(rounds):
        theirs.append(median(step()[0] for _ in range(3)))
        time.sleep(0.5)  # for the peer's threads to stop spinning
        output = succeed(
            program, "bench", "--recording", CLIP, "--threads", threads, "--repeat", 3, "--json"
        ).stdout
        ours.append(json.loads(output)["entries"]["transcribe"]["median_us"] / 1e3)
    print(json.dumps([ours, theirs, bench_peers.versions()]))


if __name__ == "__main__":
    take_turns(sys.argv[1], sys.argv[2], sys.argv[3], int(sys.argv[4]), int(sys.argv[5]))
