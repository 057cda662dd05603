"""The command line."""

import io
import os
import sys
from typing import Annotated

import typer

from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.storage.home import HOME_VARIABLE
from quaysight.ml.common.telemetry import disable_telemetry
from quaysight.pipelines.cli import draft, home, interrupts, ships
from quaysight.pipelines.cli.options import HomeOption
from quaysight.pipelines.cli.terminal import log_message, log_warning

app = typer.Typer(
    help="Ship drafts, and ships in 3D, from a port's cameras and AIS.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for commands in (draft, ships, home):
    app.add_typer(commands.app)


def _show_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        log_message(f"quaysight {version('quaysight')}")
        raise typer.Exit


@app.callback()
def apply_global_options(
    context: typer.Context,
    home: HomeOption = None,
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the release.")] = False,
) -> None:
    disable_telemetry()
    if context.invoked_subcommand not in ("up", "worker"):  # they need longer to stop their child processes
        interrupts.enforce_ctrl_c()
    if home:
        os.environ[HOME_VARIABLE] = str(home)


def main() -> None:
    """Run the command. An error that the user can correct is one line on stderr, and exit status 2."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the terminal cannot show must not end a run
    try:
        app()
    except (QuaysightError, OSError) as error:
        log_warning(f"quaysight: {error}")
        sys.exit(2)
    except ModuleNotFoundError as error:
        if (library := str(error.name).partition(".")[0]) == "quaysight":
            raise
        log_warning(f"quaysight: {library} is not installed; for the full install, run `pip install .` in the clone")
        sys.exit(2)
    except SystemExit as exit_request:
        if exit_request.code == interrupts.EXIT_STATUS:
            interrupts.exit_immediately()
        raise
