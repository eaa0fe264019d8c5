"""Writes HCT files from the description of their layouts, with the codecs' and the hash's own libraries."""

import ctypes
import struct
from collections.abc import Callable
from functools import cache
from itertools import accumulate
from pathlib import Path

from tensors import Tensor

TYPES = {"F32": 0, "F16": 1, "BF16": 2, "I8": 3}
PLAIN_VALUES = 0xFFFFFFFF
Size = ctypes.c_size_t


@cache
def function(library: str, name: str, result: type) -> Callable[..., int]:
    found = getattr(ctypes.CDLL(library), name)
    found.restype = result
    return found  # type: ignore[no-any-return]


def xxh3(data: bytes) -> int:
    return function("libxxhash.so.0", "XXH3_64bits", ctypes.c_uint64)(data, Size(len(data)))


def compress(codec: str, data: bytes) -> bytes:
    room = ctypes.create_string_buffer(len(data) + len(data) // 100 + 100)
    if codec == "lz4":
        size = function("liblz4.so.1", "LZ4_compress_default", ctypes.c_int)(data, room, len(data), len(room))
    else:
        size = function("libzstd.so.1", "ZSTD_compress", Size)(
            room, Size(len(room)), data, Size(len(data)), 1
        )
    return ctypes.string_at(room, size)


def hashed(header: bytes) -> bytes:
    return header + struct.pack("<Q", xxh3(header))


def blocks(tensor: Tensor, codec: str = "lz4", version: int = 2, block: int = 1001, flags: int = 3) -> bytes:
    """A file in the layout of compressed blocks, whose magic is HCTN."""
    parts = [compress(codec, tensor.data[at : at + block]) for at in range(0, len(tensor.data), block)]
    sizes = [len(part) for part in parts]
    header = struct.pack("<4sIBBH", b"HCTN", version, codec == "zstd", TYPES[tensor.dtype], flags)
    header += struct.pack("<QQIIB", len(tensor.data), sum(sizes), block, len(parts), len(tensor.shape))
    header = (header + struct.pack(f"<{len(tensor.shape)}Q", *tensor.shape)).ljust(64, b"\0")
    index = [
        struct.pack("<IIQ", offset, len(part), xxh3(part))[: 8 * version]
        for offset, part in zip(accumulate(sizes, initial=0), parts, strict=False)
    ]
    record = bytes(8 if flags & 4 else 0)
    return b"".join([hashed(header[:56]) if version == 2 else header, record, *index, *parts])


def fragment(
    tensor: Tensor, *, zstd: bool = False, count: int = 1, encoding: int = 2, sigma: float = 1, flags: int = 3
) -> bytes:
    """A file in the layout whose magic is HTNS. It holds one fragment, but its header states `count`."""
    assert tensor.dtype == "F32"
    values, rank = len(tensor.data) // 4, len(tensor.shape)
    if rank == 1:
        stored = struct.pack("<IIIff", 1, values, 1, sigma, 1) + tensor.data
    else:
        stored = struct.pack("<III", tensor.shape[0], values // tensor.shape[0], PLAIN_VALUES) + tensor.data
    stored = compress("zstd", stored) if zstd else stored
    header = struct.pack("<4sIBxHHxxQ8xBB", b"HTNS", 1, encoding, flags, count, len(tensor.data), 0, rank)
    header = (header + struct.pack(f"<{rank}Q", *tensor.shape)).ljust(88, b"\0")
    return hashed(header) + struct.pack("<HHIIIQ", 0, zstd, 0, len(stored), 0, xxh3(stored)) + stored


def path_of(folder: Path, name: str) -> Path:
    return folder / f"{name.replace('.', '_')}.hct"
