"""Libraries inside programs in C and C++: linking, guarantees, threads, text and size."""

import json
import os
import shlex
import signal
import unittest
from functools import cache
from pathlib import Path
from unittest.mock import patch

import harness
import tensors
from checkpoints import LLAMA, random_values
from families import FAMILIES
from harness import FHC, MODEL, ROOT, new_folder, run, succeed
from libraries import SETTINGS, SUBJECT, library, link, packed, predicted_by, program
from library_cases import Building, States, Training, WeightFiles  # noqa: F401 (they share the builds)
from library_weights_cases import SavedFiles, WholeModels  # noqa: F401
from servers import PARROT, parrot_weights
from tensors import Tensor

C99 = ("cc", "-std=c99")
C11 = ("cc", "-std=c11")


def exported(path: Path) -> list[str]:
    table = "--dynamic" if path.suffix == ".so" else "--extern-only"
    lines = succeed("nm", table, "--defined-only", "--format=just-symbols", path).stdout.splitlines()
    return [line for line in lines if line and not line.endswith(":")]


class TwoModels(harness.TestCase):
    def test_both_link_and_give_the_bits_of_their_programs(self) -> None:
        wanted = predicted_by(program("one")) + predicted_by(program("two"))
        self.assertNotEqual(wanted[:32], wanted[2048:2080])
        for kind, compiler in [("static", C99), ("shared", C99), ("static", ("c++", "-x", "c++"))]:
            with self.subTest(kind=kind, compiler=compiler):
                one, out = library("one", kind), new_folder() / "out"
                succeed(link(compiler, "together.c", [one, library("two", kind)]), packed(one), out)
                self.assertTrue(out.read_bytes() == wanted)

    def test_every_symbol_has_the_prefix(self) -> None:
        for kind in ("static", "shared"):
            symbols = exported(library("one", kind))
            self.assertIn("one_predict", symbols)
            self.assertEqual([symbol for symbol in symbols if not symbol.startswith("one_")], [])

    def test_a_shared_library_needs_libc_alone(self) -> None:
        lines = succeed("objdump", "-p", library("one", "shared")).stdout.splitlines()
        self.assertEqual([line.split()[1] for line in lines if "NEEDED" in line], ["libc.so.6"])

    def test_the_cpp_headers_check_lengths_without_exceptions(self) -> None:
        one = library("one", "static")
        compiler = ("c++", "-std=c++20", "-fno-exceptions", "-fno-rtti")
        succeed(link(compiler, "wrapper.cpp", [one, library("two", "static")]), packed(one))


class Guarantees(harness.TestCase):
    def test_a_call_makes_no_allocation_lock_or_system_call(self) -> None:
        for kind in ("static", "shared"):
            one = library("one", kind)
            sealed = link(C11, "sealed.c", [one])
            statuses = [
                run(sealed, packed(one), *sin).returncode for sin in ([], ["malloc"], ["lock"], ["syscall"])
            ]
            if statuses[0] == 77:
                raise unittest.SkipTest("this kernel has no seccomp")
            self.assertEqual(statuses, [0, 4, 5, -signal.SIGSYS], kind)

    def test_a_context_with_threads_works_after_a_fork(self) -> None:
        succeed(link((*C11, "-fopenmp"), "forks.c", [library("two", "static")]))

    def test_eight_threads_and_swaps_are_clean_under_thread_sanitizer(self) -> None:
        one = instrumented_library()
        self.assertIn("__tsan_atomic64_fetch_add", succeed("nm", one).stdout)
        swaps = link((*C11, "-fsanitize=thread"), "swaps.c", [one])
        command = (*harness.under_thread_sanitizer(), swaps, packed(one), other_weights())
        self.assertEqual(succeed(*command).stderr, "")
        self.assertIn("ThreadSanitizer: data race", run(*command, "race").stderr)

    def test_the_streaming_mamba_is_at_most_100_kb(self) -> None:
        path = new_folder() / "libticker.so"
        model = (ROOT / "models/mamba2.cpp", "--config", ROOT / "models/mamba2-hft.toml")
        entries = [word for name in ("step", "reset") for word in ("--entry", name)]
        options = ("--set", "training=false", "--target", "x86-64-v3", "--emit", "shared", *entries)
        succeed(FHC, "build", *model, *options, "-o", path)
        print(f"the streaming Mamba-2 has {path.stat().st_size} bytes")
        self.assertLessEqual(path.stat().st_size, 100_000)
        self.assertEqual({"ticker_step", "ticker_predict"} & set(exported(path)), {"ticker_step"})


def instrumented_library() -> Path:
    """$CC puts the runtime's instrumented objects before its archives, where fhc merges the library."""
    folder = new_folder()
    core = [
        path
        for path in ROOT.glob("runtime/core/*.c")
        if not path.name.startswith(("device", "driver", "gpu"))
    ]
    sources = [*core, *ROOT.glob("runtime/library/*.c")]
    flags = ("-fsanitize=thread", "-fPIC", "-ffunction-sections", "-fdata-sections", "-D_GNU_SOURCE", "-g1")
    succeed(*C11, *flags, f"-I{ROOT}", "-r", *sources, "-o", folder / "runtime.o")
    compiler, runtime = os.environ.get("CC", "cc"), shlex.quote(str(folder / "runtime.o"))
    (folder / "cc").write_text(f'#!/bin/sh\n[ "$1" = -r ] && set -- {runtime} "$@"\nexec {compiler} "$@"\n')
    (folder / "cc").chmod(0o755)
    with patch.dict(os.environ, CC=str(folder / "cc")):
        succeed(FHC, "build", SUBJECT, "--emit", "static", "-o", folder / "one", *SETTINGS["one"])
    return folder / "libone.a"


@cache
def other_weights() -> Path:
    shapes = {"first.weight": (96, 8), "first.bias": (96,), "second.weight": (8, 96)}
    checkpoint = new_folder() / "other.safetensors"
    tensors.save(
        checkpoint, {k: Tensor.of("F32", v, random_values("other", k, v)) for k, v in shapes.items()}
    )
    succeed(program("one"), "pack", "--weights", checkpoint, "-o", checkpoint.with_suffix(".fhw"))
    return checkpoint.with_suffix(".fhw")


class Text(harness.TestCase):
    def test_it_tokenizes_generates_and_chats_like_the_commands(self) -> None:
        weights, folder = LLAMA.write(new_folder()), new_folder()
        letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUV é€:."
        model = {"type": "BPE", "merges": [], "vocab": {letter: i for i, letter in enumerate(letters)}}
        (weights / "tokenizer.json").write_text(json.dumps({"decoder": {"type": "Fuse"}, "model": model}))
        (weights / "chat_template.jinja").write_text(
            "{% for m in messages %}{{ m.role }}:{{ m.content }}.{% endfor %}assistant:"
        )
        text, messages = "a café for a €", ["Hello", "Go on", "And then", "Thanks"]  # these fill the context
        (folder / "text").write_text(text, "utf-8")
        tiny = harness.build(weights, folder / "program").path
        sampling = ("--temperature", 3, "--top-k", 20, "--seed", 5, "--max-tokens", 12)
        chat = succeed(tiny, "chat", *sampling, stdin="\n".join(messages))
        self.assertIn("dropped the oldest", chat.stderr)
        wanted = succeed(tiny, "tokenize", "--file", folder / "text").stdout
        wanted += succeed(tiny, "generate", "--prompt", text, *sampling).stdout + "\n" + chat.stdout

        for kind, suffix, last in [("static", ".a", ("-lstdc++", "-lm")), ("shared", ".so", ())]:
            options = ("--emit", kind, "--entry", "next", "--text", "-o", folder / "tiny")
            succeed(FHC, "build", MODEL, "--weights", weights, *options)
            paths = [folder / f"libtiny_text{suffix}", folder / f"libtiny{suffix}"]
            self.assertEqual([name for name in exported(paths[0]) if not name.startswith("tiny_")], [])
            caller = link((*C99, "-fopenmp"), "chat.c", paths, *last)
            self.assertEqual(succeed(caller, folder / "tiny.fhw", text, *messages).stdout, wanted)

    def test_no_text_sees_the_recurrent_state_or_the_ring_that_another_left(self) -> None:
        texts = ["thequickbrownfox", "thequickdog", "thelazydog", "thequickbrownfoxes"]
        for name in ("granitemoehybrid", "gemma3"):
            with self.subTest(name):
                folder, model = new_folder(), FAMILIES[name].arguments(FAMILIES[name].gguf())
                succeed(FHC, "build", *model, "-o", folder / "program")
                alone = [
                    succeed(folder / "program", "generate", "--prompt", text, "--max-tokens", 12).stdout
                    for text in texts
                ]
                succeed(FHC, "build", *model, "--emit", "static", "--text", "-o", folder / "tiny")
                paths = [folder / "libtiny_text.a", folder / "libtiny.a"]
                caller = link(C99, "one_after_another.c", paths, "-lstdc++", "-lm")
                self.assertEqual(succeed(caller, folder / "tiny.fhw", *texts).stdout.splitlines(), alone)

    def test_many_chats_share_a_context(self) -> None:
        folder = new_folder()
        options = ("--slots", 3, "--emit", "static", "--text", "-o", folder / "parrot")
        succeed(FHC, "build", PARROT, "--weights", parrot_weights(), *options)
        paths = [folder / "libparrot_text.a", folder / "libparrot.a"]
        succeed(link(C99, "chats.c", paths, "-lstdc++", "-lm"), folder / "parrot.fhw")


if __name__ == "__main__":
    harness.main()
