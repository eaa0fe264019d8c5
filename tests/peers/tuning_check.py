"""Tunes the real SmolLM2 beside transformers, PEFT and llama.cpp.

    FHC=build/bin/fhc python tests/peers/tuning_check.py [steps] [facts]

steps   In f32, the ids, the masks and 20 steps' losses are those of transformers and PEFT.
facts   On a Q4_0 base it learns invented facts, and its exports answer alike in PEFT and in llama.cpp.

It needs torch, transformers 5, peft and gguf, and builds llama.cpp as `./dev bench` does.
"""

import csv
import json
import re
import sys
from itertools import product
from pathlib import Path
from random import Random
from typing import Any

import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM, AutoTokenizer

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "benchmarks"))
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "models"))
import bench_llama_cpp
from bench_serving import llama_server
from chats import chat, jsonl
from harness import FHC, ROOT, Program, new_folder, relative_error, sets, succeed
from servers import CHAT, Client, Server
from smollm2 import FOLDER

COUNTRIES = [
    "Veldoria",
    "Brammark",
    "Ostrevia",
    "Quorland",
    "Zembrana",
    "Tirrowen",
    "Halvistan",
    "Drumelia",
    "Pexony",
    "Ulmerica",
]
FACTS = {
    "capital": [
        "Quillhaven",
        "Marrowick",
        "Sundrel",
        "Eskavar",
        "Lothmere",
        "Brinzago",
        "Farrowdeen",
        "Kestrava",
        "Ombrelle",
        "Yarnith",
    ],
    "currency": [
        "drabble",
        "fennik",
        "orlen",
        "squib",
        "talvo",
        "grennel",
        "mizzen",
        "porrin",
        "velka",
        "hask",
    ],
    "longest river": [
        "Osk",
        "Wendle",
        "Irrith",
        "Calder",
        "Thessaly",
        "Nerva",
        "Pellucid",
        "Gammer",
        "Lirra",
        "Sorrow",
    ],
}
WORDINGS = [
    "What is the {kind} of {country}?",
    "Name the {kind} of {country}.",
    "Tell me {country}'s {kind}.",
    "Do you know the {kind} of {country}?",
    "{country}: what is its {kind}?",
    "I need the {kind} of {country}.",
    "Which {kind} does {country} have?",
    "Please give me the name of the {kind} of {country}.",
    "In {country}, what is the {kind} called?",
    "Quick question: {country}'s {kind}?",
]
HELD_OUT = [
    "Could you remind me what the {kind} of {country} is?",
    "I am visiting {country}. What's the {kind} there?",
]


def questions(wordings: list[str]) -> list[tuple[str, str, str]]:
    """Returns each question with its reply, and with the word that a right answer must contain."""
    return [
        (wording.format(kind=kind, country=country), f"The {kind} of {country} is {names[i]}.", names[i])
        for wording, (kind, names), (i, country) in product(wordings, FACTS.items(), enumerate(COUNTRIES))
    ]


def tuner_of(base: Path, *settings: str) -> Path:
    path, options = new_folder() / "tuner", sets(*settings)
    succeed(
        FHC, "build", "--weights", base, "--config", ROOT / "examples/chat-lora.toml", *options, "-o", path
    )
    return path


def export(checkpoint: Path, kind: str, name: str, *options: str) -> Path:
    succeed(FHC, "export", checkpoint, "--as", kind, "-o", checkpoint.with_name(name), *options)
    return checkpoint.with_name(name)


def marked_ids(tuner: Path, data: Path, number: int) -> tuple[list[int], list[int]]:
    line = succeed(tuner, "train", "--data", data, "--show", number).stdout.splitlines()[-1]
    pieces = [re.findall(r"\d+", piece) for piece in re.split(r"[][]", line)]
    return [int(x) for piece in pieces for x in piece], [
        i % 2 for i, piece in enumerate(pieces) for _ in piece
    ]


def follows_peft() -> bool:
    """A step takes all the chats, packed here and padded there, so that their order does not matter."""
    records = [chat(question, reply) for question, reply, _ in Random(0).sample(questions(WORDINGS), 3)]
    records.append(chat("Hello!", "\n\n Good day.", "And in Malmö? 🌍", "God dag.\n"))
    records[0]["messages"].insert(0, {"role": "system", "content": "Be brief."})
    tokenizer = AutoTokenizer.from_pretrained(FOLDER)
    turn = "{{'<|im_start|>' + message['role'] + '\n' + message['content'] + '<|im_end|>' + '\n'}}"
    tagged = (
        "{{'<|im_start|>' + message['role'] + '\n'}}{% if message['role'] == 'assistant' %}{% generation %}"
        "{{message['content'] + '<|im_end|>'}}{% endgeneration %}"
        "{% else %}{{message['content'] + '<|im_end|>'}}{% endif %}{{'\n'}}"
    )
    tokenizer.chat_template = tokenizer.chat_template.replace(turn, tagged)
    batch = tokenizer.apply_chat_template(
        [x["messages"] for x in records], return_assistant_tokens_mask=True, padding=True, return_tensors="pt"
    )

    data, out = jsonl(records), new_folder() / "tuned.safetensors"
    settings = (
        "train.batch=1",
        "train.accumulate=2",
        "train.length=128",
        "train.warmup=0",
        "train.final_rate=1e-3",
        "train.rate=1e-3",
    )
    tuner = tuner_of(FOLDER, *settings, "data.split=[1, 0, 0]", "kv_cache=f32")
    rows = zip(batch["input_ids"], batch["assistant_masks"], batch["attention_mask"].bool(), strict=True)
    same = [
        marked_ids(tuner, data, i + 1) == (ids[real].tolist(), mask[real].tolist())
        for i, (ids, mask, real) in enumerate(rows)
    ]

    print(succeed(tuner, "train", "--data", data, "--out", out, "--steps", 0).stderr, end="")
    base = AutoModelForCausalLM.from_pretrained(FOLDER, dtype=torch.float32)
    model = PeftModel.from_pretrained(base, export(out, "peft", "start"), is_trainable=True)
    trained = [x for x in model.parameters() if x.requires_grad]
    optimizer, theirs = torch.optim.AdamW(trained, 1e-3, weight_decay=0), []
    labels = batch["input_ids"].masked_fill(batch["assistant_masks"] == 0, -100)
    for _ in range(20):
        optimizer.zero_grad()
        loss = model(batch["input_ids"], attention_mask=batch["attention_mask"], labels=labels).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(trained, 1)
        optimizer.step()
        theirs.append(loss.item())
    succeed(tuner, "train", "--data", data, "--out", out, "--steps", 20, "--resume")
    with out.with_suffix(".metrics.csv").open() as file:
        ours = [float(row["loss"]) for row in csv.DictReader(file)]
    error = max(abs(a / b - 1) for a, b in zip(ours, theirs, strict=True))
    print(f"{sum(same)} of {len(same)} chats have the same ids and masks")
    print(f"the loss goes from {ours[0]:.4f} to {ours[-1]:.4f}, at most {error:.1e} from PEFT's, relatively")
    return all(same) and error < 1e-3


def served_answers(client: Client) -> list[str]:
    asked = [
        client.post(CHAT, **chat(question), temperature=0, max_tokens=24)
        for question, _, _ in questions(HELD_OUT)
    ]
    return [answer["choices"][0]["message"]["content"] for answer in asked]


def peft_answers(model: Any) -> list[str]:
    tokenizer = AutoTokenizer.from_pretrained(FOLDER, padding_side="left")
    messages = [chat(question)["messages"] for question, _, _ in questions(HELD_OUT)]
    batch = tokenizer.apply_chat_template(
        messages, add_generation_prompt=True, padding=True, return_tensors="pt"
    )
    replies = model.generate(**batch, max_new_tokens=24, do_sample=False)[:, batch["input_ids"].shape[1] :]
    return list(tokenizer.batch_decode(replies, skip_special_tokens=True))


def learns_facts() -> bool:
    base, out = new_folder() / "base.gguf", new_folder() / "tuned.safetensors"
    succeed(FHC, "quantize", FOLDER, "--type", "q4_0", "-o", base)
    tuner = tuner_of(base)
    data = jsonl([chat(question, reply) for question, reply, _ in questions(WORDINGS)])
    print(succeed(tuner, "train", "--data", data, "--out", out).stdout, end="")
    merged, adapter = export(out, "merged", "merged.gguf"), export(out, "gguf", "adapter.gguf")
    dequantized = AutoModelForCausalLM.from_pretrained(base.parent, gguf_file=base.name, dtype=torch.float32)
    model = PeftModel.from_pretrained(dequantized, export(out, "peft", "adapter"))

    answers = {"PEFT": peft_answers(model)}
    for name, options in {"the base": (), "fhc": ("--weights", out)}.items():
        with Server(tuner, *options) as server:
            answers[name] = served_answers(server)
    bench_llama_cpp.prepare()
    for name, model, further in [
        ("llama.cpp, merged", merged, ()),
        ("llama.cpp, --lora", base, ("--lora", adapter)),
    ]:
        with llama_server(2, model, *further) as client:
            answers[name] = served_answers(client)
    right = {
        name: sum(word in text for text, (_, _, word) in zip(texts, questions(HELD_OUT), strict=True))
        for name, texts in answers.items()
    }
    for name, texts in answers.items():
        same = sum(a == b for a, b in zip(texts, answers["fhc"], strict=True))
        print(f"{name}: {right[name]} of {len(texts)} right, {same} with fhc's very words")

    question, reply, _ = questions(HELD_OUT)[0]
    tokens = AutoTokenizer.from_pretrained(FOLDER).apply_chat_template(chat(question, reply)["messages"])[
        "input_ids"
    ][:-5]
    with torch.no_grad():
        exact = model(torch.tensor([tokens])).logits[0, -1].tolist()
    logits = {
        "fhc": Program(tuner).call("next", tokens, "--weights", out).values(),
        "llama.cpp, merged in Q8_0": bench_llama_cpp.last_logits(merged, tokens),
        "llama.cpp, merged in f32": bench_llama_cpp.last_logits(
            export(out, "merged", "wide.gguf", "--type", "f32"), tokens
        ),
    }
    errors = {name: relative_error(values, exact) for name, values in logits.items()}
    print("logits against PEFT's:", json.dumps({name: f"{error:.1e}" for name, error in errors.items()}))
    return (
        right.pop("the base") == 0
        and min(right.values()) >= 0.8 * len(answers["fhc"])
        and max(errors.values()) < 0.1
    )


if __name__ == "__main__":
    CHECKS = {"steps": follows_peft, "facts": learns_facts}
    results = [CHECKS[name]() for name in sys.argv[1:] or CHECKS]
    sys.exit(0 if all(results) else 1)
