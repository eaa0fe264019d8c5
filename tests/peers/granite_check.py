"""Compares the real Granite 3.1 1B-A400M with transformers: its logits, and its greedy chat.

    FHC=build/bin/fhc python tests/peers/granite_check.py FOLDER

It needs torch, transformers 5, and about 12 GB of memory.
"""

import sys
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "models"))
from harness import FHC, TOLERANCE, Program, new_folder, relative_error, succeed

QUESTION = "Why is the sky blue, and why are sunsets red?"
NEW_TOKENS = 64


def main(folder: Path) -> bool:
    program = Program(new_folder() / "granite")
    succeed(FHC, "build", "--weights", folder, "--context", 512, "--kv-cache", "f32", "-o", program.path)
    options = ("--max-tokens", NEW_TOKENS, "--temperature", 0)
    ours = succeed(program.path, "chat", *options, stdin=QUESTION + "\n").stdout.strip()

    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, experts_implementation="eager")
    messages = [{"role": "user", "content": QUESTION}]
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
    with torch.no_grad():
        (text,) = model.generate(**prompt, max_new_tokens=NEW_TOKENS, do_sample=False)
        logits = model(text[None], use_cache=False).logits.flatten().tolist()
    reply = text[prompt["input_ids"].shape[1] :]
    theirs = tokenizer.decode(reply, skip_special_tokens=True).strip()

    error = relative_error(program.call("logits", text.tolist()).values(), logits)
    print(f"the logits of {len(text)} tokens have a relative error of {error:.1e}")
    print(
        f"the replies of {len(reply)} tokens", "are equal" if ours == theirs else f"differ:\n{ours}\n{theirs}"
    )
    return bool(error < TOLERANCE and ours == theirs)


if __name__ == "__main__":
    sys.exit(0 if main(Path(sys.argv[1])) else 1)
