"""Records how the gguf package decodes seeded bytes, in tests/codegen/gguf_digests.tsv."""

from pathlib import Path

import gguf
import numpy as np

NAMES = "q4_0 q4_1 q5_0 q5_1 q8_0 q2_k q3_k q4_k q5_k q6_k iq4_nl iq4_xs"
NAMES += " mxfp4 iq1_s iq1_m iq2_xxs iq2_xs iq2_s iq3_xxs iq3_s"
ROWS, ROW_LENGTH = 37, 1024
MULTIPLIER, MASK = 6364136223846793005, 2**64 - 1


def seeded_bytes(count: int) -> bytes:
    """Returns arbitrary bytes, so that some scales are denormal, infinite or NaN.

    quantized_test.cpp and scaled_test.cpp generate the same bytes.
    """
    state, result = 1, bytearray()
    for _ in range(count):
        state = (state * MULTIPLIER + 1) & MASK
        result.append(state >> 56)
    return bytes(result)


def digest(name: str) -> int:
    """Hashes the bits of every decoded value, treating all NaNs as one value."""
    kind = gguf.GGMLQuantizationType[name.upper()]
    values_in_block, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    rows = np.frombuffer(seeded_bytes(ROWS * ROW_LENGTH // values_in_block * block_bytes), np.uint8)
    if name == "mxfp4":
        # The two least exponents give denormal f32 values, which fhc's kernels treat as zero.
        rows = rows | np.tile(np.array([2] + [0] * 16, np.uint8), len(rows) // block_bytes)
    with np.errstate(invalid="ignore", over="ignore"):
        values = gguf.dequantize(rows.reshape(ROWS, -1), kind).ravel()
    state = 0
    for bits in np.where(np.isnan(values), 1, values.view(np.uint32)).tolist():
        state = (state * MULTIPLIER + bits) & MASK
        state ^= state >> 32
    return state


if __name__ == "__main__":
    lines = [f"{name}\t{digest(name)}\n" for name in NAMES.split()]
    (Path(__file__).parents[1] / "codegen/gguf_digests.tsv").write_text("".join(lines))
