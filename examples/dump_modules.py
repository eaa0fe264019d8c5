"""Saves the tokens and each module's output under PyTorch, for `fhc check --against`.

usage: dump_modules.py CHECKPOINT TOKENS.safetensors DUMP.safetensors
"""

import sys
from functools import partial

import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

checkpoint, tokens, output = sys.argv[1:]
model = AutoModelForCausalLM.from_pretrained(checkpoint, dtype=torch.float32)
dump = load_file(tokens)


def keep(name: str, _module: object, _inputs: object, result: object) -> None:
    first = result[0] if isinstance(result, tuple) else result
    if isinstance(first, torch.Tensor):
        dump.setdefault(name, first.detach().contiguous().clone())


for path, module in model.named_modules():
    module.register_forward_hook(partial(keep, path))
model(dump["tokens"][None].long())
save_file(dump, output)
