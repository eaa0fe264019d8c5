"""The part of safetensors that the tests need, written with Python's standard library alone."""

import json
import struct
from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

CODES = {"F64": "d", "F32": "f", "F16": "e", "I32": "i"}


@dataclass(frozen=True)
class Tensor:
    dtype: str
    shape: tuple[int, ...]
    data: bytes

    @classmethod
    def of(cls, dtype: str, shape: Sequence[int], values: Sequence[float]) -> Self:
        if dtype == "BF16":
            upper_halves = array("H", array("f", values).tobytes())[1::2]
            return cls(dtype, tuple(shape), upper_halves.tobytes())
        return cls(dtype, tuple(shape), struct.pack(f"<{len(values)}{CODES[dtype]}", *values))

    def values(self) -> Sequence[float]:
        assert self.dtype in ("F32", "F64")
        return array("f" if self.dtype == "F32" else "d", self.data)

    def integers(self) -> list[int]:
        assert self.dtype == "I32"
        return array("i", self.data).tolist()

    def rows(self, indices: Sequence[int]) -> Self:
        size = len(self.data) // self.shape[0]
        data = b"".join(self.data[index * size : (index + 1) * size] for index in indices)
        return type(self)(self.dtype, (len(indices), *self.shape[1:]), data)


Tensors = dict[str, Tensor]


def integers(values: Sequence[int]) -> Tensor:
    return Tensor.of("I32", [len(values)], values)


def stack(parts: Sequence[Tensor]) -> Tensor:
    return Tensor(parts[0].dtype, (len(parts), *parts[0].shape), b"".join(part.data for part in parts))


def save(path: Path, tensors: Mapping[str, Tensor]) -> None:
    header, offset = {}, 0
    for name, tensor in tensors.items():
        end = offset + len(tensor.data)
        header[name] = {"dtype": tensor.dtype, "shape": tensor.shape, "data_offsets": [offset, end]}
        offset = end
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    path.write_bytes(struct.pack("<Q", len(text)) + text + b"".join(t.data for t in tensors.values()))


def load(path: Path) -> dict[str, Tensor]:
    with path.open("rb") as file:
        (length,) = struct.unpack("<Q", file.read(8))
        header = json.loads(file.read(length))
        data = file.read()
    header.pop("__metadata__", None)
    return {
        name: Tensor(entry["dtype"], tuple(entry["shape"]), data[slice(*entry["data_offsets"])])
        for name, entry in header.items()
    }
