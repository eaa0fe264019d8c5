"""Records what transformers and llama.cpp's converter make of the checkpoints in tests/models/families.py.

    python tests/peers/families_record.py [NAME...]    rewrites these rows, or all, in tests/models/families

It needs torch, transformers 5, and llama.cpp's source in the download cache.
"""

import json
import runpy
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "models"))
import tensors
from families import FAMILIES, RECORDED, TEMPLATE, VOCABULARY, Family, sample
from harness import CACHE, new_folder
from tensors import Tensor, Tensors

# The converter needs the version of the gguf package that comes with it.
LLAMA_CPP = CACHE / "llama.cpp"
sys.path[:0] = [str(LLAMA_CPP), str(LLAMA_CPP / "gguf-py")]

import conversion  # noqa: E402


def model_class(family: Family) -> Any:
    return AutoModelForImageTextToText if "text_config" in family.config else AutoModelForCausalLM


def saved_shapes(family: Family) -> dict[str, list[int]]:
    """The names are those that transformers saves, which may differ from those that it runs with."""
    folder = family.write({})
    model_class(family).from_config(AutoConfig.from_pretrained(folder)).save_pretrained(folder)
    return {name: list(x.shape) for name, x in tensors.load(folder / "model.safetensors").items()}


def gradients_of(model: Any) -> Iterator[tuple[str, Any]]:
    """The names are fhc's, which keeps the experts' gate and up projections apart."""
    for path, parameter in model.named_parameters():
        name = path.replace("language_model.", "")
        if parameter.grad is None:
            continue
        if name.endswith("experts.gate_up_proj"):
            for part, half in zip(("gate", "up"), parameter.grad.chunk(2, dim=1), strict=True):
                yield name.replace("gate_up_proj", f"{part}_proj.weight"), half
        else:
            yield name + (".weight" if name.endswith("experts.down_proj") else ""), parameter.grad


def results_of(family: Family, model: Any) -> Tensors:
    with torch.no_grad():
        logits = model(torch.tensor([family.tokens()]), use_cache=False).logits[0]
    results = {family.name: Tensor("F32", tuple(logits.shape), logits.numpy().tobytes())}
    if not family.has_gradients:
        return results
    batch = torch.tensor(family.batch().integers()).reshape(family.batch().shape)
    # PyTorch withholds the gradient of the padding token's embedding, where fhc gives the true one.
    model.get_input_embeddings().padding_idx = None
    logits = model(batch, use_cache=False).logits
    loss = torch.nn.functional.cross_entropy(logits[:, :-1].flatten(0, 1), batch[:, 1:].flatten())
    loss.backward()
    results[f"{family.name}/loss"] = Tensor.of("F32", [1], [loss.item()])
    for name, gradient in gradients_of(model):
        values = sample(gradient.flatten().tolist())
        results[f"{family.name}/grad.{name}"] = Tensor.of("F32", [len(values)], values)
    return results


def add_vocabulary(converter: Any) -> None:
    writer = converter.gguf_writer
    writer.add_tokenizer_model("llama")
    writer.add_token_list(VOCABULARY)
    writer.add_token_types([2, 3, 3] + [1] * (len(VOCABULARY) - 3))
    writer.add_add_bos_token(False)
    writer.add_add_space_prefix(False)
    writer.add_chat_template(TEMPLATE)


def convert(family: Family, folder: Path, architecture: str) -> None:
    """The converter knows only real tokenizers, so it is handed a vocabulary of letters."""
    (folder / "config.json").write_text(json.dumps(family.config | {"architectures": [architecture]}))
    vocabulary = {"model": {"vocab": dict.fromkeys(VOCABULARY, 0)}, "added_tokens": []}
    (folder / "tokenizer.json").write_text(json.dumps(vocabulary))
    converter = conversion.get_model_class(architecture)
    arguments = ["convert", str(folder), "--outtype", "f16", "--outfile", str(family.gguf())]
    arguments += ["--model-name", family.name]
    if getattr(converter, "supports_mtp_export", False):
        arguments.append("--no-mtp")
    with mock.patch("sys.argv", arguments), mock.patch.object(converter, "set_vocab", add_vocabulary):
        runpy.run_path(str(LLAMA_CPP / "convert_hf_to_gguf.py"), run_name="__main__")


def main() -> None:
    names = sys.argv[1:] or list(FAMILIES)
    shapes_file, results_file = RECORDED / "shapes.json", RECORDED / "expected.safetensors"
    shapes = json.loads(shapes_file.read_text()) if sys.argv[1:] else {}
    results = tensors.load(results_file) if sys.argv[1:] else {}
    results = {key: x for key, x in results.items() if key.split("/")[0] not in names}
    RECORDED.mkdir(exist_ok=True)
    for name in names:
        family = FAMILIES[name]
        shapes[name] = saved_shapes(family)
        folder = family.write(shapes[name]).rename(new_folder() / "tiny")
        eager = {"attn_implementation": "eager", "experts_implementation": "eager"}
        model, report = model_class(family).from_pretrained(
            folder, dtype=torch.float32, output_loading_info=True, **eager
        )
        assert not any(report.values()), report
        results |= results_of(family, model.float())
        if family.gguf_length:
            convert(family, folder, type(model).__name__)
        print("recorded", name)
    lines = [f"{json.dumps(name)}:{json.dumps(row, separators=(',', ':'))}" for name, row in shapes.items()]
    shapes_file.write_text("{" + ",\n".join(lines) + "}\n")
    tensors.save(results_file, results)


if __name__ == "__main__":
    main()
