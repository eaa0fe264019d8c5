"""stories260K.gguf tells the story that llama.cpp gets from it, on AArch64 and on any x86-64."""

import harness
from emulation import build_for, on
from harness import ROOT, present_or_skip, succeed

STORIES = ROOT.parent / "shared/data/models/stories260K.gguf"
STORY = (
    ", there was a little girl named Lily. She loved to play outside in the park."
    " One day, she saw a big, red ball."
)


class Stories(harness.TestCase):
    def assert_told(self, target: str, *cpus: str) -> None:
        logits = []
        for options in ((), ("--quantize", "q8_0")):
            program = build_for(target, present_or_skip(STORIES), *options)
            for cpu in cpus:
                emulated = on(cpu, program)
                ask = ("generate", "--prompt", "Once upon a time", "--max-tokens", 48)
                story = succeed(*emulated.emulator, program.path, *ask).stdout
                self.assertEqual(story[: len(STORY)], STORY, (cpu, options))
            logits.append(emulated.call("next", [1, 403, 407, 261, 378]).values())
        # The second build did round its weights, and that cost little.
        self.assertTrue(1e-4 < harness.relative_error(logits[1], logits[0]) < 2e-2)

    def test_x86_64(self) -> None:
        self.assert_told("x86-64", "Haswell", "Nehalem")

    def test_aarch64(self) -> None:
        self.assert_told("aarch64", "neoverse-n1")


if __name__ == "__main__":
    harness.main()
