"""What is asked of SmolLM2, both by the test and by the script that records transformers' answers."""

from collections.abc import Sequence

from harness import CACHE, ROOT

FOLDER = CACHE / "models/SmolLM2-135M-Instruct"
REPLIES = ROOT / "tests/models/smollm2_replies.json"
QUESTION = "Why is the sky blue?"
ANSWER_TOKENS = 64
# The second reply can be right only if the first turn is still in the cache.
CONVERSATION = ["Hello! My dog is called Pepper.", "What is my dog called?"]
TURN_TOKENS = 48

LENGTH = 200
TEXT = """\
The ferry left the harbour at 6:45, a quarter of an hour late, with 212 passengers and a crate of bees.
Nobody had told the captain about the bees. She learned of them when the cook came up to the bridge,
holding a saucepan lid like a shield, and asked whether it was too late to turn back.

"How many are out?" she said.
"I stopped counting at forty."

She did the sum that every sailor does: three hours ahead, twenty minutes behind, and a rising wind from
the north-west. Then she opened the log and wrote, in her neatest hand, `if (bees > 0) keep_calm();`,
because she had been a programmer in Malmö before she went to sea. By noon the swarm had settled on the
warm side of the funnel, the beekeeper had been found asleep in the café, and the children on board agreed
that it was the best crossing they had ever made. The honey, sold on the quay, paid for the delay.
"""
SAMPLED_COLUMNS = 48


def sample(logits: Sequence[float]) -> list[float]:
    """Evenly spread columns of every row, and different ones in each."""
    vocabulary = len(logits) // LENGTH
    stride = vocabulary // SAMPLED_COLUMNS
    return [
        logits[row * vocabulary + column * stride + row * 37 % stride]
        for row in range(LENGTH)
        for column in range(SAMPLED_COLUMNS)
    ]
