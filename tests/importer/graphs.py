"""Writes small ONNX files from their text, with seeded weights."""

import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper, parser

from harness import new_folder
from imported import Array, Arrays


def normal(name: str, *shape: int) -> Array:
    return np.random.default_rng(zlib.crc32(name.encode())).normal(size=shape).astype(np.float32)


def drawn(**shapes: tuple[int, ...]) -> Arrays:
    return {name: normal(name, *shape) for name, shape in shapes.items()}


def parsed(text: str, weights: Mapping[str, Array] = {}, opset: int = 20) -> onnx.ModelProto:
    header = f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1, "own": 1]>'
    model = parser.parse_model(f"{header} graph {text}")
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in weights.items())
    return model


def saved(text: str, weights: Mapping[str, Array] = {}, opset: int = 20) -> Path:
    onnx.save(parsed(text, weights, opset), path := new_folder() / "model.onnx")
    return path


def by_onnx_runtime(file: Path, inputs: Mapping[str, Array]) -> Arrays:
    options = onnxruntime.SessionOptions()
    # Its fused integer kernels saturate on some processors.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(file, options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, inputs), strict=True))
