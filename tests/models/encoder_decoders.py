"""Small checkpoints of Whisper and T5 from formulas.

tests/peers/encoder_decoders_record.py records what transformers makes of them.
"""

import json
import math
from pathlib import Path
from typing import Any

import encoders
from harness import CACHE, ROOT
from networks import Network

RECORDED = ROOT / "tests/models/encoder_decoders.json"
CLIPS = ROOT.parent / "shared/data/speech"
REAL_WHISPER = CACHE / "models/whisper-tiny"

VOCABULARY, POSITIONS, MEL_BINS = 120, 25, 7
WHISPER = Network(
    "whisper",
    "whisper.cpp",
    {
        "model_type": "whisper",
        "vocab_size": VOCABULARY,
        "num_mel_bins": MEL_BINS,
        "d_model": 18,
        **{f"{stack}_layers": 2 for stack in ("encoder", "decoder")},
        **{f"{stack}_ffn_dim": 13 for stack in ("encoder", "decoder")},
        "encoder_attention_heads": 2,
        "decoder_attention_heads": 3,
        "max_source_positions": POSITIONS,
        "max_target_positions": 12,
        **{f"{name}_token_id": 80 for name in ("pad", "bos", "eos")},
        "decoder_start_token_id": 81,
    },
    "next",
    {},
)
WHISPER_GENERATION = {
    "decoder_start_token_id": 81,
    "eos_token_id": 80,
    "no_timestamps_token_id": 90,
    "lang_to_id": {"<|en|>": 82, "<|fr|>": 83},
    "task_to_id": {"transcribe": 84},
}
WHISPER_TOKENS = [81, 82, 84, 90, 7]
# A chirp that stops, so that the spectrogram has both its loudest point and its floor.
SAMPLES = [0.3 * math.sin(i * i * 2e-4) * (i < 6000) for i in range(2 * POSITIONS * 160)]

T5_SIZES = {
    "model_type": "t5",
    "vocab_size": VOCABULARY,
    "d_model": 10,
    "d_ff": 13,
    "d_kv": 3,
    "num_heads": 2,
    "num_layers": 2,
    "relative_attention_num_buckets": 8,
    "relative_attention_max_distance": 16,
    "decoder_start_token_id": 1,
    "pad_token_id": 1,
    "eos_token_id": 2,
}
T5 = Network("t5", "t5.cpp", T5_SIZES, "next", {})
FLAN = Network(
    "flan",
    "t5.cpp",
    T5_SIZES | {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False, "num_decoder_layers": 1},
    "next",
    {},
)
PROMPT = encoders.QUERY
REPLY_TOKENS = 20


def checkpoint(network: Network, recorded: dict[str, Any]) -> Path:
    folder = network.write(recorded["shapes"][network.name])
    tokenizer = json.loads(encoders.RECORDED.read_text())["tokenizers"]["unigram"]
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    if network is WHISPER:
        (folder / "generation_config.json").write_text(json.dumps(WHISPER_GENERATION))
    return folder
