"""Each folder includes only what the table in docs/architecture.md allows it."""

import re
import unittest
from pathlib import Path

import harness
from harness import ROOT

# A library is recognised by how the paths of its headers begin.
LIBRARIES = {
    "mlir/": "MLIR",
    "llvm/": "LLVM",
    "llvm-c/": "LLVM",
    "CLI/": "CLI11",
    "boost/": "Boost.Beast",
    "curl/": "libcurl",
    "openssl/": "OpenSSL",
    "nlohmann/": "nlohmann-json",
    "toml++/": "toml++",
    "pcre2": "PCRE2",
    "utf8proc": "utf8proc",
    "zstd": "zstd",
    "lz4": "LZ4",
    "xxhash": "xxHash",
    "protozero/": "protozero",
    "jpeglib.h": "libjpeg",
    "jerror.h": "libjpeg",
    "png.h": "libpng",
    "mpi.h": "MPI",
}
# In each pair the first folder may not use the second, although that is above it in the table.
APART = {
    ("codegen/cuda/", "codegen/cpu/"),
    ("compiler/reference/", "compiler/analysis/"),
    ("compiler/passes/", "compiler/reference/"),
}
SUFFIXES = {".c", ".cpp", ".h", ".hpp", ".td"}


def read_table() -> dict[str, list[str]]:
    """The paths and the libraries that each folder may use."""
    section = (ROOT / "docs/architecture.md").read_text().split("## The folders")[1].split("\n## ")[0]
    return {
        folder: re.findall(r"[^`, ]+", allowed)
        for folders, allowed in re.findall(r"^\| (`.*?) \|.*\|(.*)\|$", section, re.MULTILINE)
        for folder in re.findall(r"`(.*?)`", folders)
    }


TABLE = read_table()


def row_of(path: str) -> str:
    """The innermost folder of the table that holds the path, or an empty string."""
    return max((folder for folder in TABLE if path.startswith(folder)), key=len, default="")


def is_allowed(source: str, header: str) -> bool:
    allowed = TABLE[row_of(source)]
    if "anything" in allowed:
        return True
    if library := next((name for start, name in LIBRARIES.items() if header.startswith(start)), None):
        return library in allowed
    path = f"dsl/{header}" if header.startswith("fh/") else header
    if header.startswith("../"):
        path = str((ROOT / source).parent.joinpath(header).resolve().relative_to(ROOT))
    if row_of(path) in ("", row_of(source)):  # the system's, a generated one, or the folder's own
        return True
    rows = list(TABLE)
    is_above = rows.index(row_of(path)) < rows.index(row_of(source))
    if (
        is_above
        and path.split("/")[0] == source.split("/")[0]
        and (row_of(source), row_of(path)) not in APART
    ):
        return True
    return path.startswith(tuple(allowed))


def sources() -> list[Path]:
    tops = {folder.split("/")[0] for folder in TABLE}
    return sorted(path for top in tops for path in (ROOT / top).rglob("*") if path.suffix in SUFFIXES)


class Folders(unittest.TestCase):
    def test_each_includes_only_what_it_may(self) -> None:
        faults = []
        for path in sources():
            source = str(path.relative_to(ROOT))
            self.assertTrue(row_of(source), f"{source} is in no folder of the table")
            headers = re.findall(r'^#? *include ["<](.*?)[">]', path.read_text(), re.MULTILINE)
            faults += [f"{source} includes {header}" for header in headers if not is_allowed(source, header)]
        self.assertEqual(faults, [], "\n".join(faults))

    def test_the_table_forbids_what_it_should(self) -> None:
        for source, header in [
            ("compiler/reference/sums.cpp", "codegen/common/maths.h"),
            ("codegen/cuda/gemm/tile.cpp", "codegen/cpu/target.h"),
            ("codegen/cuda/gemm/tile.cpp", "../../cpu/target.h"),
            ("dsl/fh/nn/nn.h", "llvm/ADT/StringRef.h"),
            ("runtime/core/call.c", "runtime/support/tensor.h"),
            ("runtime/cli/program.cpp", "mlir/IR/Builders.h"),
            ("runtime/cli/program.cpp", "curl/curl.h"),
            ("runtime/data/batches.cpp", "runtime/cli/commands.h"),
            ("tests/ptxsim/error.cpp", "tests/support/files.h"),
        ]:
            self.assertFalse(is_allowed(source, header), (source, header))


if __name__ == "__main__":
    harness.main()
