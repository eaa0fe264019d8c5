"""Whisper with `transcribe`, and T5 with `generate`, give what transformers does."""

import json
import math
import random
import re
import struct
import wave
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import encoder_decoders as cases
import harness
from encoder_decoders import CLIPS, FLAN, T5, WHISPER, checkpoint
from harness import (
    FHC,
    ROOT,
    Library,
    new_folder,
    present_or_skip,
    relative_error,
    run,
    succeed,
    with_peak_memory,
)
from tensors import Tensor, integers

EXPECTED = json.loads(cases.RECORDED.read_text())
FIRST_CONTROL_TOKEN, FIRST_TIMESTAMP = 50257, 50364


def built(weights: Path, *options: object) -> Path:
    succeed(FHC, "build", "--weights", weights, "-o", program := new_folder() / "program", *options)
    return program


@cache
def small_whisper() -> Path:
    return built(checkpoint(WHISPER, EXPECTED))


@cache
def real_whisper() -> Path:
    present_or_skip(CLIPS)
    return built(present_or_skip(cases.REAL_WHISPER))


def recording(frames: bytes, rate: int = 16000, channels: int = 1) -> Path:
    with wave.open(str(file := new_folder() / "sound.wav"), "w") as sound:
        sound.setparams((channels, 2, rate, 0, "NONE", ""))
        sound.writeframes(frames)
    return file


def as_frames(samples: Sequence[float]) -> bytes:
    return struct.pack(f"<{len(samples)}h", *(round(32767 * x) for x in samples))


def frames_of(clip: str) -> bytes:
    with wave.open(str(CLIPS / clip)) as sound:
        return bytes(sound.readframes(sound.getnframes()))


def words(text: str) -> str:
    return " ".join(re.findall("[a-z]+", text.lower()))


def floats(values: Sequence[float]) -> Tensor:
    return Tensor.of("F32", [len(values)], values)


def size(value: int) -> Tensor:
    return Tensor.of("I32", [], [value])


class SmallWhisper(harness.TestCase):
    def test_the_entries(self) -> None:
        weights = checkpoint(WHISPER, EXPECTED)
        library = Library(ROOT / "models/whisper.cpp", "--weights", weights)
        (heard,) = library.calls(weights, [("spectrogram", {"samples": floats(cases.SAMPLES)})])
        self.assert_close(heard["spectrogram"], floats(EXPECTED["whisper"]["spectrogram"]))
        *first, last = cases.WHISPER_TOKENS
        steps = [
            ("next", {"tokens": integers(x), "past": size(past)})
            for past, x in ((0, first), (len(first), [last]))
        ]
        logits = library.calls(weights, [("encode_source", heard), *steps])[-1]["logits"]
        self.assert_close(logits, floats(EXPECTED["whisper"]["logits"]))

        # A tone below both rates' limits must pass unchanged, and one above 8 kHz must vanish.
        for rate, tone, gain in (
            (44100, 3000, 1),
            (48000, 9500, 0),
            (8000, 1000, 1),
            (16000, 7900, 1),
            (11025, 440, 1),
        ):
            margin = 24 * math.ceil(rate / 16000)
            samples = [math.sin(2 * math.pi * tone * i / rate) for i in range(-margin, rate + margin)]
            (result,) = library.calls(
                weights, [("resample", {"samples": floats(samples), "rate": size(rate)})]
            )
            wanted = (gain * math.sin(2 * math.pi * tone * i / 16000) for i in range(16000))
            self.assertLess(
                max(abs(a - b) for a, b in zip(result["resampled"].values(), wanted, strict=True)), 1e-3, rate
            )

    def test_silence_and_empty_files_give_no_text(self) -> None:
        (nothing := new_folder() / "nothing.mp3").touch()
        opposed = recording(as_frames([0.5, -0.5] * 4000), channels=2)
        for file in (nothing, recording(b""), recording(bytes(200_000), 44100), opposed):
            self.assertEqual(succeed(small_whisper(), "transcribe", file).stdout, "")
            printed = succeed(small_whisper(), "transcribe", file, "--format", "json").stdout
            self.assertEqual(json.loads(printed), {"segments": [], "language": None})

    def test_bad_files_are_refused_by_name(self) -> None:
        whole = recording(as_frames(cases.SAMPLES)).read_bytes()
        as_floats = whole[:20] + struct.pack("<HHIIHH", 3, 1, 16000, 64000, 4, 32) + whole[36:44]
        for contents, phrase in (
            (b"no sound, but text" * 9, "not WAV, FLAC or MP3"),
            (whole[:5000], "cut short"),
            (as_floats + struct.pack("<f", math.nan) * (len(cases.SAMPLES) // 2), "NaN"),
            (recording(bytes(2 * 86401), rate=1).read_bytes(), "24 hours"),
            (recording(bytes(2 * 1025), channels=1025).read_bytes(), "1024 channels"),
            # The rate is refused before the samples are read, or their being cut short would be.
            (recording(bytes(20_000), rate=800_000).read_bytes()[:5000], "800000 Hz"),
        ):
            (file := new_folder() / "bad.wav").write_bytes(contents)
            with self.subTest(phrase):
                self.assert_refused(run(small_whisper(), "transcribe", file), "bad.wav: ", phrase)
        self.assert_refused(
            run(small_whisper(), "transcribe", "absent.wav"), "absent.wav: there is no such file"
        )

    def test_what_the_model_cannot_do_is_refused(self) -> None:
        file = recording(as_frames(cases.SAMPLES))
        self.assert_refused(
            run(small_whisper(), "transcribe", file, "--language", "French"), "'French'", "en fr"
        )
        self.assert_refused(run(small_whisper(), "transcribe", file, "--translate"), "cannot translate")
        self.assert_refused(run(small_whisper(), "generate", "--prompt", "Hi"), "does not take tokens")
        self.assertNotIn("png_read_row", harness.symbols_in(small_whisper()))


class RealWhisper(harness.TestCase):
    def test_the_clips(self) -> None:
        for name, expected in EXPECTED["clips"].items():
            self.assertEqual(
                succeed(real_whisper(), "transcribe", CLIPS / name).stdout, expected["text"] + "\n"
            )
            timed = json.loads(succeed(real_whisper(), "transcribe", CLIPS / name, "--format", "json").stdout)
            tokens = [token for segment in timed["segments"] for token in segment["tokens"]]
            self.assertEqual(tokens, [token for token in expected["timed"] if token < FIRST_CONTROL_TOKEN])
            self.assertAlmostEqual(
                timed["segments"][-1]["end"], (max(expected["timed"]) - FIRST_TIMESTAMP) / 50, 1
            )
            self.assertEqual(timed["language"], "en")

    def test_mp3_and_flac_as_subtitles(self) -> None:
        for name in ("jfk.mp3", "jfk.flac"):
            number, times, text = succeed(
                real_whisper(), "transcribe", CLIPS / name, "--format", "srt"
            ).stdout.split("\n", 2)
            self.assertEqual((number, words(text)), ("1", words(EXPECTED["clips"]["jfk.wav"]["text"])))
            self.assertRegex(times, r"^00:00:00,000 --> 00:00:1[01],\d{3}$")
        (cut := new_folder() / "cut.flac").write_bytes((CLIPS / "jfk.flac").read_bytes()[:500_000])
        self.assert_refused(run(real_whisper(), "transcribe", cut), "cut.flac: it is ")

    def test_noise_gives_no_text(self) -> None:
        noise = random.Random(0)
        file = recording(as_frames([noise.uniform(-1e-3, 1e-3) for _ in range(80_000)]))
        self.assertEqual(succeed(real_whisper(), "transcribe", file).stdout, "")

    def test_a_long_recording_loses_nothing_and_takes_no_more_memory(self) -> None:
        program = real_whisper()
        once = b"".join(map(frames_of, EXPECTED["clips"]))
        peak_of_two = with_peak_memory(program, "transcribe", recording(2 * once))[1]
        text, peak = with_peak_memory(
            program, "transcribe", recording(3 * once + bytes(20_000_000) + 3 * once)
        )
        for phrase in (
            "fellow americans",
            "do for your country",
            "dashwood",
            "do for them",
            "he was not",
            "young man",
        ):
            self.assertEqual(words(text).count(phrase), 6, text)
        self.assertLess(peak, peak_of_two + 5e6)


class TextToText(harness.TestCase):
    def test_generate(self) -> None:
        program = built(checkpoint(T5, EXPECTED), "--set", "context=40")
        options = ("--max-tokens", cases.REPLY_TOKENS, "--repetition-penalty", 5, "--ids")
        reply = succeed(program, "generate", "--prompt", cases.PROMPT, *options).stdout.split()
        self.assertEqual([int(token) for token in reply], [x for x in EXPECTED["t5"]["reply"][1:] if x != 2])
        self.assert_refused(run(program, "generate", "--prompt", cases.PROMPT * 9), "over the context of 40")
        self.assert_refused(run(program, "serve", "--port", 0), "encoder-decoder")
        self.assert_refused(
            run(FHC, "build", "--weights", checkpoint(T5, EXPECTED), "--slots", 2, "-o", program),
            "encoder-decoder",
        )

    def test_a_shorter_source_hides_the_longer_one_before_it(self) -> None:
        weights, expected = checkpoint(FLAN, EXPECTED), EXPECTED["flan"]
        sources = [("encode_source", {"tokens": integers(x)}) for x in ([5] * 50, expected["source"])]
        step = ("next", {"tokens": integers(expected["reply"][:16]), "past": size(0)})
        logits = Library(ROOT / "models/t5.cpp", "--weights", weights).calls(weights, [*sources, step])[-1][
            "logits"
        ]
        self.assertLess(relative_error(logits.values(), expected["logits"]), harness.TOLERANCE)


if __name__ == "__main__":
    harness.main()
