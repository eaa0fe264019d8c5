import os
import sys
from pathlib import Path

import lit.formats

config.name = "fhc"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.test_source_root = str(Path(__file__).parent)
config.test_exec_root = lit_config.params["work"]
config.environment["PATH"] = os.pathsep.join(
    [lit_config.params["bin"], lit_config.params["llvm"], os.environ["PATH"]]
)
config.substitutions.append(("%python", sys.executable))
