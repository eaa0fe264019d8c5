"""Records what Pillow, timm, transformers and PyTorch make of tests/models/images.py.

    python tests/peers/images_record.py                       rewrites tests/models/images.json and pictures/
    python tests/peers/images_record.py FOLDER PICTURE...     compares $FHC on a real checkpoint

It needs timm and transformers.
"""

import json
import sys
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import transformers
from PIL import Image, ImageOps
from safetensors.torch import load_file, save_file

sys.path.insert(0, str(Path(__file__).parents[1] / "models"))
import images
from harness import FHC, new_folder, succeed


def draw_pictures() -> None:
    y, x = np.mgrid[:29, :43]
    planes = [x * 6, y * 8 + (x > 30) * 20, 250 * ((x - 12) ** 2 + (y - 9) ** 2 < 50), np.minimum(x * 9, 255)]
    clear = Image.fromarray(np.stack(planes, -1).astype(np.uint8))
    colour = clear.convert("RGB")
    images.PICTURES.mkdir(exist_ok=True)
    pictures: dict[str, tuple[Any, dict[str, Any]]] = {
        "colour.jpg": (colour, {}),
        "progressive.jpg": (colour.resize((50, 90)), {"progressive": True}),
        "grey.jpg": (colour.convert("L"), {}),
        "inks.jpg": (colour.convert("CMYK"), {}),
        "alpha.png": (clear, {}),
        "grey-alpha.png": (clear.convert("LA"), {}),
        "palette.png": (colour.quantize(13), {"transparency": 2}),
        "one-bit.png": (colour.convert("1"), {}),
        "sixteen-bits.png": (Image.fromarray((x * 1400 + y * 90).astype(np.uint16)), {}),
        "one-pixel.png": (colour.resize((1, 1)), {}),
    }
    for name, (picture, options) in pictures.items():
        picture.save(images.PICTURES / name, **options)
    exif = Image.Exif()
    exif[0x112] = 6
    colour.save(images.PICTURES / "turned.png", exif=exif)


def as_shown(file: Path) -> Any:
    picture = ImageOps.exif_transpose(Image.open(file))
    if picture.mode == "I;16":
        picture = Image.fromarray(np.round(np.array(picture) / 257).astype(np.uint8))
    white = Image.new("RGBA", picture.size, "white")
    return Image.alpha_composite(white, picture.convert("RGBA")).convert("RGB")


def classifier(folder: Path) -> Callable[[Path], list[float]]:
    config = json.loads((folder / "config.json").read_text())
    if "architecture" in config:
        network = timm.create_model(config["architecture"], num_classes=config["num_classes"]).eval()
        network.load_state_dict(load_file(folder / "model.safetensors"))
        transform = timm.data.create_transform(
            **timm.data.resolve_data_config(config["pretrained_cfg"], {"_": 0})
        )
        return lambda file: network(transform(as_shown(file))[None])[0].softmax(0).tolist()
    vit = transformers.ViTForImageClassification.from_pretrained(folder).eval()
    processor = transformers.ViTImageProcessorPil.from_pretrained(folder)
    return lambda file: vit(**processor(as_shown(file), return_tensors="pt")).logits[0].softmax(0).tolist()


def plain_cnn() -> Any:
    nn, layers, inputs = torch.nn, [], 3
    for layer in images.LAYERS:
        channels = layer["channels"]
        convolution = nn.Conv2d(inputs, channels, 3, layer.get("stride", 1), 1, bias=False)
        pool = nn.MaxPool2d(2 if layer.get("pools") else 1)
        layers.append(
            nn.Sequential(
                OrderedDict(conv=convolution, norm=nn.BatchNorm2d(channels), relu=nn.ReLU(), pool=pool)
            )
        )
        inputs = channels
    head = nn.Linear(inputs, len(images.CLASSES))
    return nn.Sequential(
        OrderedDict(layers=nn.Sequential(*layers), mean=nn.AdaptiveAvgPool2d(1), flat=nn.Flatten(), head=head)
    )


def trained(network: Any, start: Path) -> dict[str, Any]:
    network.load_state_dict(load_file(start / "model.safetensors"))
    files = sorted(images.picture_folder().glob("*/*"))
    batch = torch.tensor(np.stack([as_shown(file) for file in files])).permute(0, 3, 1, 2) / 127.5 - 1
    labels = torch.tensor([images.CLASSES.index(file.parent.name) for file in files])
    optimizer = torch.optim.SGD(network.parameters(), images.RATE, images.MOMENTUM)
    losses = []
    for _ in range(images.STEPS):
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(network(batch), labels)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    statistics = {name: x.tolist() for name, x in network.state_dict().items() if ".running_" in name}
    return {
        "losses": losses,
        "statistics": statistics,
        "probabilities": network.eval()(batch).softmax(1).tolist(),
    }


def shapes_in(folder: Path) -> dict[str, list[int]]:
    return {
        name: list(x.shape)
        for name, x in load_file(folder / "model.safetensors").items()
        if x.is_floating_point()
    }


def record() -> None:
    draw_pictures()
    shapes, cnn = {}, plain_cnn()
    vit = transformers.ViTForImageClassification(transformers.ViTConfig(**images.VIT.config))
    vit.save_pretrained(folder := new_folder())
    shapes["vit"] = shapes_in(folder)
    for name, network in (("mobilenet", timm.create_model("mobilenetv2_035", num_classes=5)), ("cnn", cnn)):
        save_file(network.state_dict(), folder / "model.safetensors")
        shapes[name] = shapes_in(folder)
    recorded: dict[str, Any] = {"shapes": shapes}
    for network in (images.VIT, images.MOBILENET):
        classify = classifier(images.checkpoint(network, recorded))
        recorded[network.name] = {
            file.name: [round(p, 6) for p in classify(file)] for file in images.all_pictures()
        }
    recorded["cnn"] = trained(cnn, images.checkpoint(images.CNN, recorded))
    images.RECORDED.write_text(json.dumps(recorded) + "\n")


def compare(folder: Path, files: list[Path]) -> bool:
    succeed(FHC, "build", "--weights", folder, "-o", program := new_folder() / "classifier")
    classify, agrees = classifier(folder), True
    for file in files:
        theirs = classify(file)
        ours = json.loads(succeed(program, "classify", "--json", "--top", len(theirs), file).stdout)[
            "classes"
        ]
        error = max(abs(one["probability"] - theirs[one["index"]]) for one in ours)
        print(f"{file.name}: class {ours[0]['index']} against {np.argmax(theirs)}; all within {error:.1e}")
        agrees &= ours[0]["index"] == np.argmax(theirs) and error < 0.01
    return agrees


if __name__ == "__main__":
    if len(sys.argv) > 1:
        sys.exit(not compare(Path(sys.argv[1]), [Path(name) for name in sys.argv[2:]]))
    record()
