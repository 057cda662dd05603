"""The code version that is stored with each row."""

from functools import cache
from importlib.metadata import version
from pathlib import Path

from quaysight.ml.common.io import files


@cache
def get_code_version() -> str:
    """Return the release and a hash of `ml` and `assets`, equal for a wheel and its checkout."""
    roots = (Path(files.__file__).parents[2], Path(__file__).parent)
    hashes = (files.hash_file(file) for root in roots for file in sorted(root.rglob("*.py")))
    return f"{version('quaysight')}+{files.combine_hashes(hashes)[:10]}"
