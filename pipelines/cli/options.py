"""Options that several commands share."""

import os
from pathlib import Path
from typing import Annotated, Literal

import typer

from quaysight.ml.common.models import device
from quaysight.ml.common.storage.home import HOME_VARIABLE
from quaysight.ml.ship3d.options import DateOrder


def _select_device(name: device.Device | None) -> None:
    if name:
        os.environ[device.DEVICE_VARIABLE] = name


DeviceOption = Annotated[
    device.Device | None,
    typer.Option(callback=_select_device, case_sensitive=False, help=f"Default: ${device.DEVICE_VARIABLE}, or cpu."),
]
TaskName = Literal["draft", "ships"]
HomeOption = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR", help=f"The directory of the inbox, tables and models. Default: ${HOME_VARIABLE}, or ./data."
    ),
]
OutOption = Annotated[
    Path | None, typer.Option(metavar="F", help="A .parquet or .csv file. Without it, a table is printed.")
]
AisOption = Annotated[list[Path] | None, typer.Option(metavar="PATH", help="AIS logs, or a directory of them.")]
DateOrderOption = Annotated[
    DateOrder | None, typer.Option(case_sensitive=False, help="Resolves AIS dates such as 01/06/2018.")
]
ColumnOption = Annotated[
    list[str] | None,
    typer.Option("--column", metavar="KEY=NAME", help="An AIS column by name or number, as lat=Enlem."),
]
UnitOption = Annotated[
    list[str] | None, typer.Option("--unit", metavar="KEY=UNIT", help="An AIS column's unit, as sog=km/h.")
]
AisTimeZoneOption = Annotated[
    str | None, typer.Option(metavar="ZONE", help="The zone of AIS times that name none. Default: UTC, with a message.")
]
EncodingOption = Annotated[str | None, typer.Option(metavar="NAME", help="Of AIS text logs. Default: detected.")]
StartOption = Annotated[
    str | None, typer.Option(metavar="TIME", help="The first frame's time, where names and EXIF data have none.")
]
FpsOption = Annotated[float | None, typer.Option(metavar="X", help="Frames a second, where the files do not say.")]
ModelOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="A model directory to use instead of the champion.")
]


def parse_assignments(assignments: list[str] | None) -> dict[str, str]:
    """Return the mapping that repeated `KEY=VALUE` options give."""
    pairs = [assignment.partition("=") for assignment in assignments or ()]
    if invalid := [key for key, equals, _ in pairs if not equals]:
        raise typer.BadParameter(f"expected KEY=VALUE, got {invalid[0]!r}")
    return {key.strip(): value.strip() for key, _, value in pairs}
