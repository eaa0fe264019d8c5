"""fhc as other CMake projects see it: installed, unpacked from its package, or fetched."""

import json
import platform
import re
import shlex
import shutil
import unittest
from functools import cache
from pathlib import Path

import harness
import tensors
from harness import ROOT, new_folder, succeed
from projects import BUILD, CLANG, EXAMPLE, GCC, ExampleCase, Project, need


@cache
def installed() -> Path:
    """An installed prefix, which was moved after the installation and has a space in its path."""
    folder = new_folder()
    succeed("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "my prefix")


def finding(prefix: Path) -> str:
    return f"-DCMAKE_PREFIX_PATH={prefix}"


def replace(path: Path, old: str, new: str) -> None:
    path.write_text(path.read_text().replace(old, new))


def save_bias(probe: Project, bias: float) -> None:
    (probe.source / "weights").mkdir(exist_ok=True)
    tensors.save(probe.source / "weights/model.safetensors", {"bias": tensors.Tensor.of("F32", [1], [bias])})


def new_probe() -> Project:
    probe = Project.copied(ROOT / "tests/install/probe", new_folder())
    save_bias(probe, 1)
    return probe


@cache
def shared_probe_source() -> Path:
    return new_probe().source


def configured_probe(*options: str) -> Project:
    """These probes share one source folder, so that fhc's cache spares compiling the model again."""
    probe = Project(shared_probe_source(), new_folder() / "my build")
    shutil.copytree(ROOT / "tests/install/probe", probe.source, dirs_exist_ok=True)
    save_bias(probe, 1)
    launcher = ["-DCMAKE_CXX_COMPILER_LAUNCHER=ccache"] if shutil.which("ccache") else []
    probe.configure(finding(installed()), "-DSHIFT=10", "-DCMAKE_CXX_COMPILER=c++", *launcher, *options)
    return probe


class Installed(ExampleCase):
    def assert_names_no_build_tree(self, prefix: Path) -> None:
        files = [path for path in prefix.rglob("*") if not path.is_dir() or path.is_symlink()]
        self.assertIn(prefix / "share/fhc/models/llama.cpp", files)
        for path in files:
            self.assertFalse(path.is_symlink(), path)
            for folder in (ROOT, BUILD):
                self.assertFalse(bytes(folder) + b"/" in path.read_bytes(), f"{path} names {folder}")

    def test_a_prefix_serves_gcc(self) -> None:
        self.assert_names_no_build_tree(installed())
        self.assert_example_runs(Project.copied(EXAMPLE, new_folder()), GCC, finding(installed()))

    def test_the_manual_page_has_every_option(self) -> None:
        page = (installed() / "share/man/man1/fhc.1").read_text().replace("\\-", "-")
        for command in ("build", "check", "explain", "quantize", "export", "inspect"):
            section = page.split(f".SH FHC {command.upper()}\n")[1].split("\n.SH ")[0]
            listed = succeed(installed() / "bin/fhc", command, "--help").stdout
            for option in re.findall(r"(?m)^  (-\S+)", listed):
                self.assertIn(f".TP\n\\fB{option}", section)

    def test_the_shell_completes_commands_options_and_choices(self) -> None:
        def offered(*words: str) -> list[str]:
            script = (
                'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _fhc "$1" "${@: -1}" "${@: -2:1}"'
            )
            source = installed() / "share/bash-completion/completions/fhc"
            call = ("bash", "-c", script + '; echo "${COMPREPLY[@]}"', source, installed() / "bin/fhc")
            return succeed(*call, *words).stdout.split()

        self.assertEqual(offered("ex"), ["explain", "export"])
        self.assertEqual(offered("build", "--em"), ["--emit", "--embed-weights"])
        self.assertEqual(offered("build", "--emit", "s"), ["static", "shared"])
        self.assertEqual(offered("build", "--weights", ""), [])

    def test_the_package_serves_clang(self) -> None:
        need("dpkg-deb", "dpkg-shlibdeps", "file")
        folder = new_folder()
        succeed("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder)
        [package] = folder.glob("fhc_*.deb")
        depends = succeed("dpkg-deb", "--field", package, "Depends").stdout
        self.assertLessEqual(
            {"g++", "libmlir-22", "libllvm22", "libcurl4"}, {item.split()[0] for item in depends.split(",")}
        )
        succeed("dpkg-deb", "--extract", package, folder / "root")
        self.assert_names_no_build_tree(folder / "root/usr")
        self.assert_example_runs(Project.copied(EXAMPLE, folder), CLANG, finding(folder / "root/usr"))


class AddModel(unittest.TestCase):
    def assert_builds(self, probe: Project, models: int, result: int) -> None:
        self.assertEqual(probe.build(), models)
        self.assertEqual(succeed(probe.binary / "probe").stdout, f"{result}\n")
        self.assertEqual(probe.build(), 0)

    def assert_follows_each_input(self, probe: Project) -> None:
        self.assert_builds(probe, 1, 1111)
        (probe.source / "main.c").touch()
        (probe.source / "weights/notes.txt").touch()
        probe.configure()
        self.assert_builds(probe, 0, 1111)
        replace(probe.source / "include/scale.h", "1000", "2000")
        self.assert_builds(probe, 1, 2111)
        replace(probe.source / "my settings.toml", "100", "200")
        self.assert_builds(probe, 1, 2211)
        probe.configure("-DSHIFT=20")
        self.assert_builds(probe, 1, 2221)
        save_bias(probe, 2)
        self.assert_builds(probe, 1, 2222)
        for path in (
            probe.source / "model.cpp",
            installed() / "bin/fhc",
            next(installed().glob(f"lib/fhc/{platform.machine()}*/*core.a")),
        ):
            path.touch()
            self.assert_builds(probe, 1, 2222)

    def test_ninja_rebuilds_a_static_library(self) -> None:
        need("ninja")
        self.assert_follows_each_input(configured_probe("-GNinja"))

    def test_make_rebuilds_a_shared_library(self) -> None:
        need("make")
        self.assert_follows_each_input(configured_probe("-GUnix Makefiles", "-DKIND=SHARED"))

    def test_an_executable_has_its_weights(self) -> None:
        probe = configured_probe("-DKIND=EXECUTABLE")
        self.assertEqual((probe.build(), probe.build()), (1, 0))
        inputs, outputs = probe.binary / "x.safetensors", probe.binary / "y.safetensors"
        tensors.save(inputs, {"x": tensors.Tensor.of("F32", [1], [3])})
        succeed(
            probe.binary / "affine.fhc/affine", "run", "forward", "--inputs", inputs, "--outputs", outputs
        )
        self.assertEqual(list(tensors.load(outputs)["y"].values()), [3111])

    def test_no_flag_reaches_the_project(self) -> None:
        for way in (finding(installed()), f"-DCHECKOUT={ROOT}"):
            probe = new_probe()
            probe.configure(way, "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", "-DCMAKE_C_FLAGS=")
            [entry] = json.loads((probe.binary / "compile_commands.json").read_text())
            flags = [word for word in shlex.split(entry["command"]) if word.startswith("-")]
            self.assertEqual([flag.split("=")[0] for flag in flags], ["-DWEIGHTS", "-isystem", "-o", "-c"])

    def test_mistakes_are_named(self) -> None:
        probe = new_probe()
        for kind, phrase in (
            ("STATIC;SHARED", "choose one of"),
            ("EXECUTABLE;TEXT", "are for libraries"),
            ("STATIC;SHAERD", "unknown argument 'SHAERD'"),
            ("TARGET", "TARGET needs a value"),
        ):
            result = probe.try_configure(finding(installed()), f"-DKIND={kind}")
            self.assertEqual(result.returncode, 1)
            self.assertIn(phrase, " ".join(result.stderr.split()))


if __name__ == "__main__":
    harness.main()
