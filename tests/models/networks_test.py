"""GPT-2, BERT and ResNet give transformers' outputs."""

import json
from functools import cache
from pathlib import Path

import harness
import tensors
from networks import BERT, GPT2, NETWORKS, OUTPUTS, RESNET, SHAPES, call
from tensors import Tensor


@cache
def program(name: str) -> Path:
    network = next(one for one in NETWORKS if one.name == name)
    # A stock ResNet has this beside each batch norm.
    unused = {"bn1.num_batches_tracked": [1]} if network is RESNET else {}
    return network.build(network.write(json.loads(SHAPES.read_text())[name] | unused))


class Networks(harness.TestCase):
    def test_every_output(self) -> None:
        recorded = tensors.load(OUTPUTS)
        outputs = {
            f"{network.name}/{name}": output
            for network in NETWORKS
            for name, output in call(program(network.name), network.entry, network.inputs).items()
        }
        self.assertEqual(set(outputs), set(recorded))
        for name, output in outputs.items():
            with self.subTest(name):
                self.assert_close(output, recorded[name])

    def test_gpt2_through_its_cache(self) -> None:
        last = call(program(GPT2.name), "next", GPT2.inputs)["logits"]
        self.assert_close(last, tensors.load(OUTPUTS)["gpt2/logits"].rows([20]))

    def test_padding_does_not_reach_a_text(self) -> None:
        alone = {
            name: Tensor.of("I32", [1, 7], x.rows([2]).integers()[:7]) for name, x in BERT.inputs.items()
        }
        mean = call(program(BERT.name), BERT.entry, alone)["mean"]
        self.assert_close(mean, tensors.load(OUTPUTS)["bert/mean"].rows([2]))


if __name__ == "__main__":
    harness.main()
