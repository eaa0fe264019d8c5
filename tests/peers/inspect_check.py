"""Compares `fhc inspect` on GGUF files with the gguf package and NumPy. usage: inspect_check.py FILE..."""

import json
import sys
from pathlib import Path

import gguf
import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "models"))
from harness import FHC, succeed


def compare(path: Path) -> None:
    found = {x["name"]: x for x in json.loads(succeed(FHC, "inspect", path, "--json").stdout)["tensors"]}
    types = {tensor["type"] for tensor in found.values()}
    for tensor in gguf.GGUFReader(path).tensors:
        values, ours = gguf.dequantize(tensor.data, tensor.tensor_type), found.pop(tensor.name)
        figures = [list(values.shape), float(values.min()), float(values.max()), np.count_nonzero(values)]
        assert [ours[key] for key in ("shape", "min", "max", "non_zeros")] == figures, tensor.name
        assert abs(ours["mean"] - values.mean(dtype=np.float64)) < 1e-12, tensor.name
    assert not found
    print(f"{path.name} agrees: {', '.join(sorted(types))}")


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        compare(Path(argument))
