"""The commands for drafts."""

from pathlib import Path
from typing import Annotated

import typer

from quaysight.ml.draft.options import Method
from quaysight.pipelines.cli.options import DeviceOption, HomeOption, ModelOption, OutOption
from quaysight.pipelines.cli.terminal import escape_text, log_message, log_warning, print_table, show_progress

app = typer.Typer()


@app.command("read", epilog="Example: quaysight read photos/ --out drafts.parquet --overlays overlays/")
def read_drafts(
    paths: Annotated[
        list[Path],
        typer.Argument(metavar="PATH", help="Photos, captures, clips, or directories of them.", readable=False),
    ],
    out: OutOption = None,
    overlays: Annotated[Path | None, typer.Option(metavar="DIR", help="Draw what was read on each image.")] = None,
    frames: Annotated[
        Path | None, typer.Option(metavar="F", help="A table of each clip's level, frame by frame.")
    ] = None,
    near: Annotated[
        str | None,
        typer.Option(metavar="DRAFT", help="A rough draft, such as 7.5 (metres) or 24ft, where no metre mark shows."),
    ] = None,
    units: Annotated[
        str | None, typer.Option(metavar="metres|feet", help="For scales whose numbers could be either.")
    ] = None,
    burst: Annotated[
        bool, typer.Option("--burst", help="Read each directory's photos as one position in waves.")
    ] = False,
    method: Annotated[
        Method, typer.Option(help="Fit the whole scale, or follow the paper's eq. 3 and 4.")
    ] = Method.SCALE,
    pair_rule: Annotated[
        str | None, typer.Option(metavar="REGEX", help="Matches the part of a name that names a band.")
    ] = None,
    model: ModelOption = None,
    device: DeviceOption = None,
    home: HomeOption = None,
) -> None:
    """Read drafts from photos, RGB + NIR captures and clips."""
    from quaysight.pipelines import api

    rule = {} if pair_rule is None else {"pair_rule": pair_rule}
    readings = api.read(
        paths,
        out=out,
        overlays=overlays,
        frames=frames,
        near=near,
        units=units,
        burst=burst,
        method=method,
        model=model,
        home=home,
        progress=show_progress,
        **rule,
    )
    if out:
        accepted_count = sum(reading.status == "ok" for reading in readings)
        log_message(f"{accepted_count} read and {len(readings) - accepted_count} refused, in {escape_text(str(out))}")
        return
    rows = []
    for reading in readings:
        lengths = ["" if value is None else f"{value:.3f}" for value in (reading.draft_m, reading.uncertainty_m)]
        used_nir = "yes" if reading.used_nir else "no"
        notes = "; ".join(filter(None, (reading.reason, reading.nir_note)))
        rows.append([reading.source, reading.status, *lengths, used_nir, reading.model_version, notes])
    print_table(["source", "status", "draft_m", "uncertainty_m", "used_nir", "model_version", "reason"], rows)


@app.command("register", epilog="Example: quaysight register MS400_0004.jpg MS400_0004_840nm.tif --out aligned/")
def register_bands(
    rgb: Annotated[Path, typer.Argument(metavar="RGB", exists=True, dir_okay=False)],
    nir: Annotated[Path, typer.Argument(metavar="NIR", exists=True, dir_okay=False)],
    out: Annotated[Path, typer.Option(metavar="DIR", help="For nir_aligned.png, check.jpg and transform.json.")],
    home: HomeOption = None,
) -> None:
    """Align a NIR band with its RGB image."""
    from quaysight.pipelines import api

    fit = api.register(rgb, nir, out, home=home)
    summary = "Good fit" if fit.aligned else "Poor fit, which `read` would not use"
    residual = "" if fit.error_px is None else f", median residual {fit.error_px:.2f} px"
    check_path = escape_text(str(out / "check.jpg"))
    log_message(f"{summary}: quality {fit.quality:.2f}, {fit.matches} blocks agree{residual}. See {check_path}")


@app.command("survey", epilog="Example: quaysight survey survey.yaml --report survey.html")
def calculate_survey(
    file: Annotated[Path, typer.Argument(metavar="FILE", exists=True, dir_okay=False, help="YAML or JSON.")],
    out: OutOption = None,
    report: Annotated[Path | None, typer.Option(metavar="F", help="A printable .html file with every step.")] = None,
    model: ModelOption = None,
    home: HomeOption = None,
) -> None:
    """Turn drafts and hydrostatics into displacement and cargo."""
    from quaysight.pipelines import api

    rows = api.survey(file, out=out, report=report, model=model, home=home)
    if out:
        log_message(f"{len(rows)} conditions, in {escape_text(str(out))}")
    else:
        columns = [name for name, value in rows[0].items() if isinstance(value, float)]
        lines = [[name, *(f"{row[name]:12.3f}" for row in rows)] for name in columns]
        print_table(["condition", *(f"{row['condition']:>12}" for row in rows)], lines)
    for row in (row for row in rows if row["flags"]):
        log_warning(f"{row['condition']}: {row['flags']}")
