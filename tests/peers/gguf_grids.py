"""Writes the grids of GGUF's IQ types, as the gguf package knows them, to dsl/fh/formats/grids.h."""

import textwrap
from pathlib import Path

import gguf

NAMES = "iq1_s iq2_xxs iq2_xs iq2_s iq3_xxs iq3_s"
HEAD = """\
// The grids of GGUF's IQ types, spelled as `Grid::points` says. tests/peers/gguf_grids.py writes this file.
#pragma once

namespace fh::formats::grids {
"""


def spelled(name: str) -> str:
    kind = getattr(gguf.quants, name.upper())
    kind.init_grid()
    points = kind.grid.reshape(kind.grid_shape).tolist()
    bits = 16 // len(points[0])
    words = (sum(kind.grid_map.index(x) << (bits * i) for i, x in enumerate(point)) for point in points)
    lines = textwrap.wrap("".join(f"{word:04x}" for word in words), 100)
    return f"\ninline constexpr const char* {name} =\n" + "\n".join(f'    "{line}"' for line in lines) + ";\n"


if __name__ == "__main__":
    text = HEAD + "".join(map(spelled, NAMES.split())) + "\n} // namespace fh::formats::grids\n"
    (Path(__file__).parents[2] / "dsl/fh/formats/grids.h").write_text(text)
