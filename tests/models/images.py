"""Small classifiers and pictures from formulas, and what tests/peers/images_record.py recorded for them."""

import json
import struct
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from checkpoints import random_bytes
from harness import ROOT, new_folder
from networks import Network

RECORDED = ROOT / "tests/models/images.json"
PICTURES = ROOT / "tests/models/pictures"
ORIENTATIONS = range(1, 9)

VIT = Network(
    "vit",
    "vit.cpp",
    {
        "model_type": "vit",
        "hidden_size": 18,
        "intermediate_size": 21,
        "num_attention_heads": 3,
        "num_hidden_layers": 2,
        "image_size": 12,
        "patch_size": 4,
        "id2label": dict(enumerate(["ant", "bee\tor wasp", "cat", "dog", "\u732b"])),
    },
    "classify",
    {},
)
VIT_PREPROCESSOR = {
    "size": {"height": 12, "width": 12},
    "image_mean": [0.4, 0.5, 0.6],
    "image_std": [0.2, 0.3, 0.1],
}
MOBILENET = Network(
    "mobilenet",
    "mobilenet_v2.cpp",
    {
        "architecture": "mobilenetv2_035",
        "num_classes": 5,
        "pretrained_cfg": {"input_size": [3, 33, 33], "interpolation": "bicubic", "crop_pct": 0.9},
    },
    "classify",
    {},
)

CLASSES = ["=cats", "dogs", "\u00e9lans"]
SIDE, EXAMPLES, STEPS = 9, 12, 10
LAYERS = [{"channels": 16}, {"channels": 5, "stride": 2}, {"channels": 7, "pools": True}]
RATE, MOMENTUM = 0.05, 0.9
CNN = Network("cnn", "cnn.cpp", {"rows": SIDE, "columns": SIDE, "layers": LAYERS}, "train", {})


def checkpoint(network: Network, recorded: dict[str, Any]) -> Path:
    folder = network.write(recorded["shapes"][network.name])
    if network is VIT:
        (folder / "preprocessor_config.json").write_text(json.dumps(VIT_PREPROCESSOR))
    return folder


def png(columns: int, rows: int, pixels: bytes, is_grey: bool = False) -> bytes:
    def chunk(name: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))

    width = columns * (1 if is_grey else 3)
    lines = b"".join(b"\0" + pixels[start : start + width] for start in range(0, len(pixels), width))
    header = struct.pack(">IIBBBBB", columns, rows, 8, 0 if is_grey else 2, 0, 0, 0)
    return (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", header)
        + chunk(b"IDAT", zlib.compress(lines))
        + chunk(b"IEND", b"")
    )


def oriented(orientation: int) -> Path:
    """A JPEG with that EXIF orientation. The EXIF data is little-endian if that is odd, else big-endian."""
    order, mark = ("<", b"II") if orientation % 2 else (">", b"MM")
    exif = b"Exif\0\0" + mark + struct.pack(f"{order}HIHHHIHHI", 42, 8, 1, 0x112, 3, 1, orientation, 0, 0)
    plain = (PICTURES / "colour.jpg").read_bytes()
    file = new_folder() / f"orientation-{orientation}.jpg"
    file.write_bytes(plain[:2] + b"\xff\xe1" + struct.pack(">H", len(exif) + 2) + exif + plain[2:])
    return file


def all_pictures() -> list[Path]:
    return [*sorted(PICTURES.iterdir()), *map(oriented, ORIENTATIONS)]


def picture_folder(classes: Sequence[str] = CLASSES) -> Path:
    folder = new_folder()
    for number in range(EXAMPLES):
        file = folder / classes[number % len(classes)] / f"{number}.png"
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(png(SIDE, SIDE, random_bytes(f"picture {number}", SIDE * SIDE * 3)))
    return folder
