"""unrecorded_forms.txt has each instruction form that the op cases emit, and no recording from a GPU has.

The interpreter's results for those rest on the manual alone. usage: ptx_forms_test.py FOLDER_OF_PTX
"""

import os
import re
import sys
import zipfile
from collections.abc import Iterable
from pathlib import Path

ROOT = Path(__file__).parents[2]
RECORDINGS = ROOT / "tests/ptxsim/recordings/recordings.zip"
# These move data or steer, and compute nothing.
PLAIN = ("ld.", "st.", "mov.", "cvta.", "bra", "ret", "bar.sync")


def forms_in(modules: Iterable[str]) -> set[str]:
    statement = r"(?:^|[;{:])\s*(?:@!?%?\w+\s+)?([a-z][a-z0-9]*(?:\.[\w:]+)+)"
    found = {form for text in modules for form in re.findall(statement, text, re.MULTILINE)}
    return {form for form in found if not form.startswith(PLAIN)}


def main() -> int:
    with zipfile.ZipFile(RECORDINGS) as archive:
        names = [name for name in archive.namelist() if name.endswith(".ptx")]
        recorded = forms_in(archive.read(name).decode() for name in names)
    emitted = forms_in(path.read_text() for path in Path(sys.argv[1]).glob("*.ptx"))
    documented = set(Path(__file__).with_name("unrecorded_forms.txt").read_text().split())
    unrecorded = emitted - recorded
    print(f"{len(unrecorded)} of the {len(emitted)} forms have no recording:", *sorted(unrecorded))
    print("missing from the list:", *sorted(unrecorded - documented))
    print("no longer emitted:", *sorted(documented - unrecorded))
    # Only a run of every case on every target shows that a form is gone.
    is_stale = bool(documented - unrecorded and os.environ.get("FHC_EVERY_TARGET"))
    return 0 if emitted and unrecorded <= documented and not is_stale else 1


if __name__ == "__main__":
    sys.exit(main())
