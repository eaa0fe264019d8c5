"""Records what transformers makes, in f32, of the checkpoints that tests/models runs.

    python tests/peers/llama_record.py              rewrites the expected results in tests/models
    python tests/peers/llama_record.py --compare    builds SmolLM2 with $FHC, and compares all of its logits

It needs torch and transformers, and SmolLM2 in the download cache.
"""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

import torch
from transformers import AttentionInterface, AutoModelForCausalLM, AutoTokenizer
from transformers.integrations.sdpa_attention import sdpa_attention_forward

sys.path.insert(0, str(Path(__file__).parents[1] / "models"))
import smollm2
import tensors
from checkpoints import LLAMA, LLAMA3, OTHER_LLAMA, QWEN2, QWEN3, Checkpoint
from harness import EXPECTED, TOLERANCE, build, new_folder, relative_error
from tensors import Tensor


def attend_through_f16(module: Any, queries: Any, keys: Any, values: Any, *rest: Any, **options: Any) -> Any:
    return sdpa_attention_forward(
        module, queries, keys.half().float(), values.half().float(), *rest, **options
    )


AttentionInterface.register("f16_cache", attend_through_f16)


def load(folder: Path, attention: str = "sdpa") -> Any:
    model, report = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation=attention, output_loading_info=True
    )
    assert not any(report.values()), report
    return model


def logits(model: Any, tokens: list[int], last: int) -> Tensor:
    with torch.no_grad():
        rows = model(torch.tensor([tokens]), logits_to_keep=last, use_cache=False).logits[0]
    return Tensor("F32", tuple(rows.shape), rows.numpy().tobytes())


def tiny_logits(checkpoint: Checkpoint, attention: str = "sdpa") -> Tensor:
    return logits(load(checkpoint.write(new_folder()), attention), checkpoint.tokens(), checkpoint.kept)


def record_tiny() -> dict[str, Tensor]:
    results = {
        checkpoint.name: tiny_logits(checkpoint) for checkpoint in (LLAMA, OTHER_LLAMA, QWEN2, QWEN3, LLAMA3)
    }
    results["qwen2 with an f16 cache"] = tiny_logits(QWEN2, "f16_cache")
    results["qwen2, first token"] = logits(load(QWEN2.write(new_folder())), QWEN2.tokens()[:1], 1)

    unscaled = tiny_logits(LLAMA3.with_config(without=["rope_scaling"]))
    effect = relative_error(unscaled.values(), results["llama3"].values())
    print(f"ignoring llama3's RoPE scaling would move its logits by {effect:.1e}")
    assert effect > 10 * TOLERANCE
    return results


def greedy(model: Any, tokenizer: Any, messages: list[dict[str, str]], limit: int) -> list[int]:
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
    ids = model.generate(**prompt, do_sample=False, max_new_tokens=limit)[0, prompt["input_ids"].shape[1] :]
    return [token for token in ids.tolist() if token != tokenizer.eos_token_id]


def record_replies(model: Any, tokenizer: Any) -> dict[str, Any]:
    answer = greedy(model, tokenizer, [{"role": "user", "content": smollm2.QUESTION}], smollm2.ANSWER_TOKENS)
    assert len(answer) == smollm2.ANSWER_TOKENS
    messages = []
    for message in smollm2.CONVERSATION:
        messages.append({"role": "user", "content": message})
        reply = greedy(model, tokenizer, messages, smollm2.TURN_TOKENS)
        messages.append({"role": "assistant", "content": tokenizer.decode(reply)})
    replies = [message["content"] for message in messages[1::2]]
    return {"answer_ids": answer, "answer": tokenizer.decode(answer), "conversation": replies}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--compare", action="store_true")
    options = parser.parse_args()

    model, tokenizer = load(smollm2.FOLDER), AutoTokenizer.from_pretrained(smollm2.FOLDER)
    tokens = tokenizer.encode(smollm2.TEXT)[: smollm2.LENGTH]
    assert len(tokens) == smollm2.LENGTH
    reference = logits(model, tokens, smollm2.LENGTH).values()
    if options.compare:
        ours = build(smollm2.FOLDER, new_folder() / "smol").call("logits", tokens).values()
        error = relative_error(ours, reference)
        print(f"{len(reference):,} logits differ from transformers' by {error:.1e} in relative norm")
        return 0 if error < TOLERANCE else 1

    results = record_tiny()
    results["smollm2 tokens"] = Tensor.of("I32", [len(tokens)], tokens)
    results["smollm2"] = Tensor.of("F32", [len(tokens), smollm2.SAMPLED_COLUMNS], smollm2.sample(reference))
    tensors.save(EXPECTED, results)
    smollm2.REPLIES.write_text(json.dumps(record_replies(model, tokenizer)) + "\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
