"""Rewrites tests/models/autocast.json. It needs torch and transformers."""

import json
import sys
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "models"))
import autocast
from families import sample
from harness import new_folder


def main() -> None:
    model = AutoModelForCausalLM.from_pretrained(autocast.CHECKPOINT.write(new_folder()), dtype=torch.float32)
    tokens = torch.tensor(autocast.batch().integers()).reshape(autocast.ROWS, -1)
    optimizer = torch.optim.AdamW(model.parameters(), autocast.RATE)
    losses, gradients = [], {}
    for step in range(autocast.STEPS):
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16):
            loss = model(tokens, labels=tokens).loss
        loss.backward()
        losses.append(loss.item())
        for name, parameter in model.named_parameters():
            if step == 0 and name.endswith(("proj.weight", "lm_head.weight")):
                gradients[f"grad.{name}"] = [
                    float(f"{x:.4g}") for x in sample(parameter.grad.flatten().tolist())
                ]
        optimizer.step()
    autocast.RECORDED.write_text(json.dumps({"losses": losses, "gradients": gradients}) + "\n")


if __name__ == "__main__":
    main()
