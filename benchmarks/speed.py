"""Times every feature beside its peers, and through each interface: python benchmarks/speed.py [PART...]"""

import sys
import tempfile
from importlib import import_module
from pathlib import Path

from quaysight.ml.common.storage.home import Home
from quaysight.ml.common.telemetry import disable_telemetry

PARTS = ("read", "detect", "ais", "label", "training")

if __name__ == "__main__":
    disable_telemetry()
    if set(sys.argv[1:]) - set(PARTS):
        sys.exit(f"{__doc__}\nThe parts are {', '.join(PARTS)}.")
    for part in sys.argv[1:] or PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            import_module(f"{part}_speed").run(Home(Path(scratch, "home")), Path(scratch))
