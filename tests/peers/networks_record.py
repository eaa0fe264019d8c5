"""Records what transformers makes, in f32, of the small checkpoints of tests/models/networks.py.

    python tests/peers/networks_record.py                     rewrites the recordings in tests/models
    python tests/peers/networks_record.py --compare FOLDER... compares $FHC on real checkpoints

It needs torch and transformers.
"""

import argparse
import json
import re
import sys
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import load_file

sys.path.insert(0, str(Path(__file__).parents[1] / "models"))
import tensors
from checkpoints import Config
from harness import TOLERANCE, relative_error
from networks import BERT, GPT2, NETWORKS, OUTPUTS, RESNET, SHAPES, Network, call, drawn, indices, padded_text
from tensors import Tensor, Tensors

RESNET_BLOCKS = {"resnet18": [2, 2, 2, 2], "resnet34": [3, 4, 6, 3], "resnet50": [3, 4, 6, 3]}


def empty_model(config: Config) -> Any:
    if config.get("model_type") == "gpt2":
        return transformers.GPT2LMHeadModel(transformers.GPT2Config(**config))
    if config.get("model_type") == "bert":
        return transformers.BertModel(transformers.BertConfig(**config), add_pooling_layer=False)
    width, is_deep = config.get("width", 64), config["architecture"] == "resnet50"
    settings = transformers.ResNetConfig(
        embedding_size=width,
        hidden_sizes=[(4 * width if is_deep else width) << stage for stage in range(4)],
        depths=RESNET_BLOCKS[config["architecture"]],
        layer_type="bottleneck" if is_deep else "basic",
    )
    settings.num_labels = config["num_classes"]
    return transformers.ResNetForImageClassification(settings)


def stored_name(name: str) -> str:
    """transformers has its own names for a ResNet's tensors; these are timm's."""
    name = name.replace("resnet.embedder.embedder", "layer.0").replace("classifier.1", "fc")
    name = re.sub(r"resnet\.encoder\.stages\.(\d)\.layers", lambda x: f"layer{int(x[1]) + 1}", name)
    for part, short, number in (("convolution", "conv", 0), ("normalization", "bn", 1)):
        name = name.replace(f"shortcut.{part}", f"downsample.{number}")
        if found := re.search(rf"layer\.(\d)\.{part}", name):
            name = name.replace(found[0], f"{short}{int(found[1]) + 1}")
    return name


def own_tensors(model: Any) -> dict[str, Any]:
    """Returns the model's tensors by their stored names, without the tied head and the integer counters."""
    everything = model.state_dict().items()
    return {
        stored_name(name): x for name, x in everything if x.is_floating_point() and name != "lm_head.weight"
    }


def loaded_model(folder: Path) -> Any:
    model = empty_model(json.loads((folder / "config.json").read_text())).eval()
    stored = load_file(folder / "model.safetensors")
    for name, tensor in own_tensors(model).items():
        tensor.copy_(stored[name if name in stored else name.removeprefix("transformer.")])
    return model


def as_torch(x: Tensor) -> Any:
    return torch.tensor(x.integers() if x.dtype == "I32" else x.values()).reshape(x.shape)


def outputs_of(model: Any, inputs: Tensors) -> Tensors:
    given = {name: as_torch(x) for name, x in inputs.items()}
    with torch.no_grad():
        if "mask" in given:
            mask = given["mask"]
            hidden = model(
                given["tokens"], attention_mask=mask, token_type_ids=given["segments"]
            ).last_hidden_state
            results = {
                "hidden": hidden,
                "mean": (hidden * mask[..., None]).sum(1) / mask.sum(1, keepdim=True),
            }
        elif "images" in given:
            results = {"logits": model(given["images"]).logits}
        else:
            results = {"logits": model(given["tokens"][None]).logits[0]}
    return {name: Tensor("F32", tuple(x.shape), x.numpy().tobytes()) for name, x in results.items()}


def real_call(config: Config) -> tuple[Network, Tensors]:
    if config.get("model_type") == "gpt2":
        return GPT2, {"tokens": indices("tokens", [64], 256)}
    if config.get("model_type") == "bert":
        return BERT, padded_text([128, 17, 60], 256)
    return RESNET, {"images": drawn("images", [2, 3, 224, 224], -2, 2)}


def compare(folder: Path) -> bool:
    network, inputs = real_call(json.loads((folder / "config.json").read_text()))
    ours = call(network.build(folder), network.entry, inputs)
    errors = {
        name: relative_error(ours[name].values(), x.values())
        for name, x in outputs_of(loaded_model(folder), inputs).items()
    }
    for name, error in errors.items():
        print(f"{folder.name}: {name} differs from transformers' by {error:.1e} in relative norm")
    return all(error < TOLERANCE for error in errors.values())


def record() -> None:
    shapes = {}
    outputs: Tensors = {}
    for network in NETWORKS:
        shapes[network.name] = {
            name: list(x.shape) for name, x in own_tensors(empty_model(network.config)).items()
        }
        results = outputs_of(loaded_model(network.write(shapes[network.name])), network.inputs)
        outputs |= {f"{network.name}/{name}": x for name, x in results.items()}
    SHAPES.write_text(json.dumps(shapes) + "\n")
    tensors.save(OUTPUTS, outputs)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--compare", nargs="+", type=Path, metavar="FOLDER")
    folders = parser.parse_args().compare
    if folders is None:
        record()
    failed = [folder for folder in folders or [] if not compare(folder)]
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
