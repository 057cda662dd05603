"""Behaviour that all commands share."""

import os
import signal
import subprocess
import sys
import time
from importlib.metadata import version

import psutil
import pytest
import typer.main

from quaysight.pipelines.cli.main import app


@pytest.mark.parametrize("name", typer.main.get_command(app).commands)
def test_help_has_example(name):
    assert f"Example: quaysight {name} " in typer.main.get_command(app).commands[name].epilog


def test_cli_prints_version_and_short_help(quaysight):
    assert quaysight("--version").stdout == f"quaysight {version('quaysight')}\n"
    assert "--overlays" in quaysight("read", "-h").stdout


def test_near_option_takes_decimal_comma_and_unit(quaysight, tmp_path):
    (tmp_path / "a.jpg").touch()
    assert "metres, got 77.5" in quaysight("read", tmp_path, "--near", "77,5 m").stderr


@pytest.mark.parametrize("arguments", ["demo", "up", "worker reading", "models", "rollback draft", "pretrain"])
def test_command_names_missing_library(tmp_path, arguments):
    libraries = ["torch", "lightning", "dagster", "mlflow", "pandas", "duckdb", "matplotlib"]
    code = (
        f"import sys; sys.modules |= dict.fromkeys({libraries}); from quaysight.pipelines.cli.main import main; main()"
    )
    command = [sys.executable, "-c", code, *arguments.split(), "--home", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    library, _, remedy = result.stderr.removeprefix("quaysight: ").partition(" is not installed; ")
    assert result.returncode == 2 and library in libraries and "pip install" in remedy


@pytest.mark.extended
def test_ctrl_c_leaves_no_traceback_and_no_process(command, tmp_path):
    with subprocess.Popen(
        [command, "demo", "--visits", "1", "--steps", "500", "--home", tmp_path],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as demo:
        assert any(line.startswith("Training") for line in demo.stdout)
        while len(children := psutil.Process(demo.pid).children(recursive=True)) < 2:  # they render the tiles
            assert demo.poll() is None
            time.sleep(0.1)
        os.killpg(demo.pid, signal.SIGINT)
        try:
            errors = demo.communicate(timeout=30)[1]
        finally:
            demo.kill()
    assert (demo.returncode, errors) == (130, "")
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in psutil.wait_procs(children, 2)[1])


def test_output_escapes_unencodable_name(quaysight, tmp_path):
    (tmp_path / "b\u00e5t.jpg").touch()
    result = quaysight("read", tmp_path, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert result.returncode == 0 and "b\\xe5t.jpg" in result.stdout
