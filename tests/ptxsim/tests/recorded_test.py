"""Runs a script of ../recordings, which compares the stand-in with what an H200 did.

usage: recorded_test.py replay.py|driver.py
"""

import os
import subprocess
import sys
import tempfile
import zipfile

from standin import LIBRARY, ROOT

# This kernel frees a stage for a bulk copy with no proxy fence after its loads, and was right by luck.
UNFENCED = "hopper/kernel/q4-matmul"
LAST_WAIT = b"wgmma.wait_group.sync.aligned 0;"

script = ROOT / "tests/ptxsim/recordings" / sys.argv[1]


def run(*arguments: object, shows: bool = True) -> subprocess.CompletedProcess[str]:
    environment = os.environ | {"LD_LIBRARY_PATH": str(LIBRARY.parent), "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, str(script), *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=not shows, text=True, check=False)


def replay() -> int:
    """The unfenced kernel must be refused as it was recorded, and give the recorded result with the fence."""
    if "missing proxy fence" not in run(UNFENCED, shows=False).stderr:
        sys.exit(f"{UNFENCED} was not refused")
    with tempfile.NamedTemporaryFile() as copy:
        with (
            zipfile.ZipFile(script.with_name("recordings.zip")) as source,
            zipfile.ZipFile(copy, "w") as mended,
        ):
            for name in source.namelist():
                data = source.read(name)
                if name == f"ptx/{UNFENCED}.ptx":
                    data = data.replace(LAST_WAIT, LAST_WAIT + b" fence.proxy.async; bar.warp.sync -1;")
                mended.writestr(name, data)
        copy.flush()
        return run("--from", copy.name).returncode


sys.exit(replay() if script.name == "replay.py" else run().returncode)
