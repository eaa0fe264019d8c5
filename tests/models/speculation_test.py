"""Speculative decoding changes no reply. Small random models soon repeat themselves, which gives drafts."""

import json
from pathlib import Path

import harness
from checkpoints import Config, tensor_shapes
from families import FAMILIES, SIZES, VOCABULARY, Family, shapes_of
from harness import FHC, ROOT, new_folder, succeed

PROMPT = "abcd" * 4
# Without an end token, a reply fills the context.
ENDLESS: Config = {"eos_token_id": None}


def built(source: str, config: Config, shapes: dict[str, list[int]], *options: object) -> Path:
    weights = Family("", source, config | ENDLESS).write(shapes)
    model = {"type": "BPE", "merges": [], "vocab": {text: i for i, text in enumerate(VOCABULARY)}}
    (weights / "tokenizer.json").write_text(json.dumps({"model": model, "decoder": {"type": "Fuse"}}))
    program = new_folder() / "model"
    options = (*options, "--weights", weights, "--print-after", "narrow", "-o", program)
    if '"(draft) next"' not in succeed(FHC, "build", ROOT / "models" / source, *options).stderr:
        raise harness.Failure(f"{source} has no entry for drafts")
    return program


class Speculation(harness.TestCase):
    def assert_same_replies(self, program: Path) -> None:
        # Without a limit the reply fills the context, which no draft may overrun.
        for sampling in (
            (),
            ("--temperature", 0.02),
            ("--temperature", 1, "--top-k", 2),
            ("--max-tokens", 61),
        ):
            command = (program, "generate", "--prompt", PROMPT, "--ids", *sampling)
            reply = succeed(*command).stdout
            self.assertGreater(len(reply.split()), 60)
            self.assertEqual(reply, succeed(*command, "--no-speculation").stdout, sampling)

    def test_a_quantized_model_with_slots(self) -> None:
        config = SIZES | {
            "model_type": "llama",
            "hidden_size": 96,
            "intermediate_size": 64,
            "tie_word_embeddings": False,
        }
        shapes = {name: list(shape) for name, shape in tensor_shapes(config).items()}
        self.assert_same_replies(built("llama.cpp", config, shapes, "--quantize", "q4_0", "--slots", 2))

    def test_rings_experts_and_capped_logits(self) -> None:
        for name in ("gemma2", "granitemoe"):
            with self.subTest(name):
                family = FAMILIES[name]
                self.assert_same_replies(built(family.source, family.config, shapes_of(name)))

    def test_a_model_that_writes_its_own_entry(self) -> None:
        config: Config = {
            "vocab_size": len(VOCABULARY),
            "n_layer": 1,
            "n_embd": 8,
            "n_head": 2,
            "n_positions": 83,
        }
        matrices = {"attn.c_attn": [8, 24], "attn.c_proj": [8, 8], "mlp.c_fc": [8, 32], "mlp.c_proj": [32, 8]}
        layers = {f"h.0.{name}": shape for name, shape in matrices.items()}
        layers |= {name: [8] for name in ("h.0.ln_1", "h.0.ln_2", "ln_f")}
        shapes = {"wte.weight": [len(VOCABULARY), 8], "wpe.weight": [83, 8]}
        for name, shape in layers.items():
            shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
        self.assert_same_replies(built("gpt2.cpp", config, shapes))


if __name__ == "__main__":
    harness.main()
