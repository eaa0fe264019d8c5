"""Under the peers' Python: the ONNX files of bench_onnx.py, with inputs for them."""

import json
import wave
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import transformers
from safetensors.torch import load_file
from torch import nn

from bench_networks import COMPILED_PEERS, download, download_file
from bench_onnx import SILERO

Arrays = dict[str, np.ndarray[Any, Any]]


@dataclass
class Case:
    files: list[Path]  # Each is checked, and the first is timed.
    calls: list[Arrays]  # Each set of inputs is checked, and the first is timed.
    options: list[str] = field(default_factory=list)
    fixed: Arrays = field(default_factory=dict)
    state: tuple[str, str] | None = None  # This names an output, and the next call's input that it feeds.
    exact: Path | None = None  # This is the float model that a quantized one came from.
    threads: int | None = None


def exported(name: str, module: Any, *shape: int) -> Case:
    """Exports the module with each of PyTorch's two exporters, at their default settings."""
    example = torch.randn(*shape, generator=torch.Generator().manual_seed(0))
    files = [COMPILED_PEERS / f"{name}-{exporter}/model.onnx" for exporter in ("dynamo", "script")]
    for file, dynamo in zip(files, (True, False), strict=True):
        if not file.parent.exists():
            (partial := file.parent.with_suffix(".partial")).mkdir(parents=True, exist_ok=True)
            torch.onnx.export(
                module.eval(), (example,), partial / file.name, input_names=["x"], dynamo=dynamo
            )
            partial.replace(file.parent)
    return Case(files, [{"x": example.numpy()}])


def minilm(_: str) -> Case:
    generator = np.random.default_rng(0)
    calls = [
        {
            "input_ids": generator.integers(1000, 30000, (rows, count)),
            "attention_mask": (np.arange(count) < count - np.arange(rows)[:, None]).astype(np.int64),
            "token_type_ids": np.zeros((rows, count), np.int64),
        }
        for rows, count in ((1, 128), (1, 1), (1, 7), (1, 45))
    ]
    file = download_file("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    return Case([file], calls, ["--dim=batch_size=1", "--dim=sequence_length=128"])


def minilm_quantized(_: str) -> Case:
    case = minilm("")
    case.exact, case.files = (
        case.files[0],
        [download_file("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")],
    )
    case.options = [*case.options, "--row-scales"]
    return case


def timm_classifier(repository: str) -> Case:
    folder = download(repository)
    model = timm.create_model(json.loads((folder / "config.json").read_text())["architecture"])
    model.load_state_dict(load_file(folder / "model.safetensors"))
    return exported(folder.name.replace(".", "-"), model, 1, 3, 224, 224)


class FirstOutput(nn.Module):  # type: ignore[misc]
    def __init__(self, body: Any) -> None:
        super().__init__()
        self.body = body

    def forward(self, x: Any) -> Any:
        return self.body(x)[0]


def vit(repository: str) -> Case:
    model = transformers.AutoModelForImageClassification.from_pretrained(download(repository))
    return exported("vit", FirstOutput(model), 1, 3, 224, 224)


def whisper_encoder(repository: str) -> Case:
    model = transformers.WhisperModel.from_pretrained(download(repository))
    return exported("whisper", FirstOutput(model.encoder), 1, 80, 3000)


def lstm(_: str) -> Case:
    torch.manual_seed(0)
    return exported(
        "lstm", FirstOutput(nn.LSTM(128, 256, 2, batch_first=True, bidirectional=True)), 1, 100, 128
    )


class UNet(nn.Module):  # type: ignore[misc]
    """Ronneberger's network, with padding and batch norm, at half its width and with one level less."""

    def __init__(self) -> None:
        super().__init__()
        widths = [32, 64, 128, 256]
        self.down = nn.ModuleList(self.block(a, b) for a, b in zip([3, *widths], widths, strict=False))
        self.grow = nn.ModuleList(nn.ConvTranspose2d(2 * width, width, 2, 2) for width in widths[-2::-1])
        self.up = nn.ModuleList(self.block(2 * width, width) for width in widths[-2::-1])
        self.head = nn.Conv2d(widths[0], 2, 1)

    @staticmethod
    def block(inputs: int, width: int) -> Any:
        layers = [
            (nn.Conv2d(each, width, 3, 1, 1), nn.BatchNorm2d(width), nn.ReLU()) for each in (inputs, width)
        ]
        return nn.Sequential(*layers[0], *layers[1])

    def forward(self, x: Any) -> Any:
        skipped = [self.down[0](x)]
        for block in self.down[1:]:
            skipped.append(block(nn.functional.max_pool2d(skipped[-1], 2)))
        x = skipped.pop()
        for grow, block in zip(self.grow, self.up, strict=True):
            x = block(torch.cat([skipped.pop(), grow(x)], 1))
        return self.head(x)


def unet(_: str) -> Case:
    torch.manual_seed(0)
    return exported("unet", UNet(), 1, 3, 256, 256)


def silero(_: str) -> Case:
    """A step takes 512 new samples of a clip, after the 64 before them."""
    with wave.open(str(SILERO.parents[1] / "speech/jfk.wav")) as sound:
        samples = np.frombuffer(sound.readframes(sound.getnframes()), np.int16).astype(np.float32) / 32768
    steps = np.lib.stride_tricks.sliding_window_view(np.pad(samples, (64, 0)), 576)[::512]
    options = ["--dim=batch=1", "--dim=sequence=576:576"]
    calls = [{"input": step[None].copy(), "state": np.zeros((2, 1, 128), np.float32)} for step in steps]
    return Case([SILERO], calls, options, {"sr": np.array(16000)}, ("stateN", "state"), threads=1)
