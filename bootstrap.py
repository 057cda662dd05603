"""Installs Quaysight into .venv if that is missing or out of date, then runs a command in it.

It runs under Python 3.11 or later. uv finds the Python version in .python-version, or else downloads it.

python3 bootstrap.py demo        any `quaysight` command, with its options
python3 bootstrap.py test        the tests; further arguments go to pytest
python3 bootstrap.py install     the installation only
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
SCRIPTS = "Scripts" if os.name == "nt" else "bin"
ENVIRONMENT = ROOT / ".venv"
UV_ENVIRONMENT = ROOT / ".uv"


def run_checked(*command: str | Path) -> None:
    subprocess.run(command, cwd=ROOT, check=True)


def install_project() -> None:
    """Create .venv with the pinned libraries, unless it was made from the same files at the same path."""
    digest = hashlib.sha256(bytes(ROOT))
    for name in ("pyproject.toml", "constraints.txt", ".python-version"):
        digest.update((ROOT / name).read_bytes())
    stamp, python = ENVIRONMENT / "installed", ENVIRONMENT / SCRIPTS / "python"
    if stamp.exists() and stamp.read_text() == digest.hexdigest():
        return
    print("Installing into .venv. This happens once, and takes about 7 GB.", file=sys.stderr)
    pinned = ["--quiet", "--constraint", "constraints.txt"]
    venv.create(UV_ENVIRONMENT, clear=True, with_pip=True, symlinks=os.name != "nt")
    run_checked(UV_ENVIRONMENT / SCRIPTS / "python", "-m", "pip", "install", *pinned, "uv")
    uv, version = UV_ENVIRONMENT / SCRIPTS / "uv", (ROOT / ".python-version").read_text().strip()
    # An environment of the right version is kept, with whatever the user has added to it.
    mode = "--allow-existing" if (ENVIRONMENT / "lib" / f"python{version}").is_dir() else "--clear"
    run_checked(uv, "venv", "--quiet", "--seed", mode, "--python", version, ENVIRONMENT)
    # Unlike pip, uv leaves compiling to the first import, and where Python may not write, to every import.
    run_checked(uv, "pip", "install", *pinned, "--compile-bytecode", "--python", python, "--editable", ".[dev]")
    stamp.write_text(digest.hexdigest())


def main(arguments: list[str]) -> None:
    if not arguments:
        sys.exit(__doc__)
    try:
        install_project()
    except subprocess.CalledProcessError:
        sys.exit("The installation failed; the cause is above.")
    if arguments == ["install"]:
        return
    command = [str(ENVIRONMENT / SCRIPTS / "quaysight"), *arguments]
    if arguments[0] == "test":
        os.chdir(ROOT)
        # Two processes whose torch each takes every core slow each other many times over.
        os.environ["OMP_NUM_THREADS"] = "1"
        command = [str(ENVIRONMENT / SCRIPTS / "pytest"), "--numprocesses=2", "-m", "not extended", *arguments[1:]]
    if os.name == "nt":
        sys.exit(subprocess.call(command))
    os.execv(command[0], command)


if __name__ == "__main__":
    main(sys.argv[1:])
