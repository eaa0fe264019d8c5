"""Builds ONNX files, and calls the programs with NumPy's arrays."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

import tensors
from harness import FHC, Result, checked, new_folder, run

Array = np.ndarray[Any, Any]
Arrays = dict[str, Array]
TYPES: dict[str, np.dtype[Any]] = {
    **{f"{kind.upper()}{8 * width}": np.dtype(f"{kind}{width}") for kind in "iu" for width in (1, 2, 4, 8)},
    **{f"F{8 * width}": np.dtype(f"f{width}") for width in (2, 4, 8)},
    "BF16": np.dtype(ml_dtypes.bfloat16),
    "BOOL": np.dtype(bool),
}


def save_arrays(path: Path, arrays: Mapping[str, Array]) -> Path:
    names = {dtype: name for name, dtype in TYPES.items()}
    tensors.save(
        path, {key: tensors.Tensor(names[x.dtype], x.shape, x.tobytes()) for key, x in arrays.items()}
    )
    return path


def load_arrays(path: Path) -> Arrays:
    return {
        key: np.frombuffer(x.data, TYPES[x.dtype]).reshape(x.shape) for key, x in tensors.load(path).items()
    }


def fixing(arrays: Mapping[str, Array]) -> list[str]:
    """The options that make these inputs constants."""
    return [f"--fix={key}={','.join(map(str, x.flatten().tolist())).lower()}" for key, x in arrays.items()]


class Imported:
    def __init__(self, model: Path, *options: object) -> None:
        self.program = new_folder() / "model"
        self.build = run(FHC, "build", model, "-o", self.program, *options)

    def try_call(self, inputs: Mapping[str, Array], *options: object) -> Result:
        checked(self.build)
        given = save_arrays(self.program.with_name("inputs.safetensors"), inputs)
        outputs = self.program.with_name("outputs.safetensors")
        return run(self.program, "run", "forward", "--inputs", given, "--outputs", outputs, *options)

    def __call__(self, inputs: Mapping[str, Array], *options: object) -> Arrays:
        checked(self.try_call(inputs, *options))
        return load_arrays(self.program.with_name("outputs.safetensors"))
