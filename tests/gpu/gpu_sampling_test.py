"""A GPU sends back only the logits that the sampler needs, and the texts are those of all logits."""

import json
from functools import cache
from pathlib import Path

import harness
from gpu_cases import STORIES
from harness import new_folder, present_or_skip, run, succeed

TOKENS, VOCABULARY = 6, 512
LISTED_BYTES = 8  # a token and its logit


@cache
def program(target: str) -> Path:
    return harness.build(present_or_skip(STORIES), new_folder() / "stories", "--target", target).path


def on_gpu(*arguments: object, device: str = "sm_90") -> tuple[str, float]:
    """Returns the output, and the bytes that came back from each call."""
    counters = new_folder() / "counters.json"
    switches = (f"PTXSIM_COUNTERS={counters}", f"PTXSIM_DEVICE={device}")
    output = succeed("env", *switches, program("cuda"), *arguments).stdout
    total = json.loads(counters.read_text())["total"]
    return output, total["bytes_to_host"] / total["graph_launches"]


class Sampling(harness.TestCase):
    def check(self, expected_bytes: int, *options: object, device: str = "sm_90") -> None:
        ask = ("generate", "--prompt", "The", "--max-tokens", TOKENS, "--ids", "--seed", 3, *options)
        self.assertEqual(
            on_gpu(*ask, device=device), (succeed(program("native"), *ask).stdout, expected_bytes)
        )

    def test_greedy_with_either_set_of_kernels(self) -> None:
        for device in ("sm_80", "sm_90", "sm_100"):
            self.check(LISTED_BYTES, device=device)

    def test_top_k(self) -> None:
        self.check(40 * LISTED_BYTES, "--temperature", 5, "--top-k", 40, "--top-p", 0.9)
        self.check(64 * LISTED_BYTES, "--temperature", 5, "--top-k", 64)

    def test_other_settings_take_all_logits(self) -> None:
        self.check(4 * VOCABULARY, "--temperature", 5, "--top-k", 65)
        self.check(4 * VOCABULARY, "--temperature", 5, "--top-p", 0.9)

    def test_bench_decodes_as_generate_does(self) -> None:
        _, returned = on_gpu("bench", "--prompt-tokens", 0, "--new-tokens", 1, "--repeat", 1)
        self.assertEqual(returned, LISTED_BYTES)

    def test_the_program_shows_only_the_model_s_entries(self) -> None:
        self.assertNotRegex(succeed(program("cuda"), "--help").stdout, "top-k head|fh_top_k")
        self.assert_refused(run(program("cuda"), "generate", "--prompt", "a", "--trace"), "cannot trace")


if __name__ == "__main__":
    harness.main()
