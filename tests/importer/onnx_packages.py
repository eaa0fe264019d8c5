"""Importing this finds the packages that `./dev test` installs for the importer's tests, or skips."""

import sys

from harness import CACHE

if not (CACHE / "venv-onnx/requirements.txt").exists():
    print(f"SKIPPED: {CACHE / 'venv-onnx'} is absent")
    sys.exit(77)
sys.path[:0] = map(str, CACHE.glob("venv-onnx/lib/python3*/site-packages"))
