"""Builds programs for other processors, and runs them under qemu."""

import platform
import shutil
import unittest
from dataclasses import replace
from pathlib import Path

from harness import FHC, Program, build, new_folder, present_or_skip

ARM_CPUS = ("neoverse-n1", "cortex-a53")


def require(tool: str) -> str:
    if platform.machine() != "x86_64" or not shutil.which(tool):
        raise unittest.SkipTest(f"this needs {tool} on an x86-64 machine")
    return tool


def build_for(target: str, weights: Path, *options: object) -> Program:
    if target == "aarch64":
        require("aarch64-linux-gnu-g++")
        present_or_skip(FHC.parents[1] / "lib/fhc/aarch64-linux-gnu/libfh_main.a")
    return build(weights, new_folder() / "model", "--target", target, *options)


def on(cpu: str, program: Program) -> Program:
    if cpu in ARM_CPUS:
        return replace(
            program, emulator=(require("qemu-aarch64"), "-cpu", cpu, "-L", "/usr/aarch64-linux-gnu")
        )
    return replace(program, emulator=(require("qemu-x86_64"), "-cpu", cpu))
