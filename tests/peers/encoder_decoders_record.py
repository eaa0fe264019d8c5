"""Records what transformers makes of tests/models/encoder_decoders.py, and of the clips with whisper-tiny.

    python tests/peers/encoder_decoders_record.py           rewrites tests/models/encoder_decoders.json
    python tests/peers/encoder_decoders_record.py FOLDER    compares $FHC with a real Whisper on the clips

It needs transformers and soundfile.
"""

import json
import sys
from pathlib import Path
from typing import Any

import soundfile
import torch
import transformers
from safetensors.torch import load_file
from tokenizers import Tokenizer

sys.path.insert(0, str(Path(__file__).parents[1] / "models"))
import encoder_decoders as cases
from harness import FHC, new_folder, succeed
from networks import Network


def shapes_of(network: Network) -> dict[str, list[int]]:
    config = transformers.AutoConfig.for_model(**network.config)
    kind = "Whisper" if network is cases.WHISPER else "T5"
    getattr(transformers, f"{kind}ForConditionalGeneration")(config).save_pretrained(folder := new_folder())
    shapes = {name: list(x.shape) for name, x in load_file(folder / "model.safetensors").items()}
    return shapes | ({"lm_head.weight": shapes["shared.weight"]} if network is cases.FLAN else {})


def small_whisper(folder: Path) -> dict[str, Any]:
    extractor = transformers.WhisperFeatureExtractor(feature_size=cases.MEL_BINS)
    features = extractor(
        cases.SAMPLES, sampling_rate=16000, max_length=len(cases.SAMPLES), return_tensors="pt"
    )
    model = transformers.WhisperForConditionalGeneration.from_pretrained(folder)
    logits = model(**features, decoder_input_ids=torch.tensor([cases.WHISPER_TOKENS])).logits[0, -1]
    return {"spectrogram": features.input_features[0].T.flatten().tolist(), "logits": logits.tolist()}


def small_t5(folder: Path) -> dict[str, Any]:
    model = transformers.T5ForConditionalGeneration.from_pretrained(folder)
    source = torch.tensor([Tokenizer.from_file(str(folder / "tokenizer.json")).encode(cases.PROMPT).ids])
    # Without the penalty, random weights would repeat one token, and the reply would test little.
    reply = model.generate(source, max_new_tokens=cases.REPLY_TOKENS, repetition_penalty=5.0)
    logits = model(source, decoder_input_ids=reply[:, :16]).logits[0, -1]
    return {"source": source[0].tolist(), "reply": reply[0].tolist(), "logits": logits.tolist()}


def transcripts(folder: Path) -> dict[str, Any]:
    model = transformers.WhisperForConditionalGeneration.from_pretrained(folder)
    processor = transformers.WhisperProcessor.from_pretrained(folder)
    results = {}
    for clip in sorted(cases.CLIPS.glob("*.wav")):
        features = processor(soundfile.read(clip)[0], sampling_rate=16000, return_tensors="pt").input_features
        plain, timed = (
            model.generate(features, return_timestamps=times)[0].tolist() for times in (False, True)
        )
        results[clip.name] = {
            "text": processor.decode(plain, skip_special_tokens=True).strip(),
            "timed": timed,
        }
    return results


def record() -> None:
    recorded: dict[str, Any] = {
        "shapes": {one.name: shapes_of(one) for one in (cases.WHISPER, cases.T5, cases.FLAN)}
    }
    recorded["whisper"] = small_whisper(cases.checkpoint(cases.WHISPER, recorded))
    recorded |= {one.name: small_t5(cases.checkpoint(one, recorded)) for one in (cases.T5, cases.FLAN)}
    recorded["clips"] = transcripts(cases.REAL_WHISPER)
    cases.RECORDED.write_text(json.dumps(recorded) + "\n")


def compare(folder: Path) -> bool:
    succeed(FHC, "build", "--weights", folder, "-o", program := new_folder() / "whisper")
    first_control_token = json.loads((folder / "config.json").read_text())["eos_token_id"]
    agrees = True
    for name, theirs in transcripts(folder).items():
        text = succeed(program, "transcribe", cases.CLIPS / name).stdout.strip()
        timed = json.loads(succeed(program, "transcribe", cases.CLIPS / name, "--format", "json").stdout)
        tokens = [token for segment in timed["segments"] for token in segment["tokens"]]
        same = [text == theirs["text"], tokens == [x for x in theirs["timed"] if x < first_control_token]]
        print(f"{name}: the same text: {same[0]}; with timestamps, the same tokens: {same[1]}")
        agrees &= all(same)
    return agrees


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    if len(sys.argv) > 1:
        sys.exit(not compare(Path(sys.argv[1])))
    record()
