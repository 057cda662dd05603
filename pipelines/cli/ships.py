"""The commands for ships."""

from pathlib import Path
from typing import Annotated

import typer

from quaysight.pipelines.cli import options
from quaysight.pipelines.cli.options import HomeOption, OutOption, parse_assignments
from quaysight.pipelines.cli.terminal import (
    PartPrinter,
    escape_text,
    log_message,
    log_warning,
    print_table,
    show_progress,
)

app = typer.Typer()


@app.command("ais", epilog="Example: quaysight ais logs/ --out positions.parquet")
def convert_ais_logs(
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH", help="AIS logs, or directories of them.", readable=False)
    ],
    out: OutOption = None,
    date_order: options.DateOrderOption = None,
    columns: options.ColumnOption = None,
    units: options.UnitOption = None,
    ais_time_zone: options.AisTimeZoneOption = None,
    encoding: options.EncodingOption = None,
    home: HomeOption = None,
) -> None:
    """Turn AIS logs of any supported format into position reports."""
    from quaysight.ml.ship3d.ais.reader import describe_reports
    from quaysight.pipelines import ships

    reports = ships.ais(
        paths,
        out or PartPrinter(hidden_column="input_hash"),
        date_order=date_order,
        columns=parse_assignments(columns),
        units=parse_assignments(units),
        ais_time_zone=ais_time_zone,
        encoding=encoding,
        progress=show_progress if out else lambda done, total: None,
    )
    for report in reports:
        if report.skipped:
            causes = "; ".join(f"{count} {cause}" for cause, count in report.skipped.most_common())
            log_warning(f"{report.source}: bad lines: {causes}")
    for report, message in describe_reports(reports):
        log_warning(f"{report.source}: {message}")
    if out:
        log_message(f"{sum(report.positions for report in reports)} position reports, in {escape_text(str(out))}")
    raise typer.Exit(int(any(report.fault for report in reports)))


@app.command("detect", epilog="Example: quaysight detect footage/ --camera camera.yaml --out ships.parquet")
def detect_ships(
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH", help="Photos, videos, or directories of them.", readable=False)
    ],
    camera: Annotated[
        Path | None, typer.Option(metavar="F", help="The camera file. Without it, ships get pixel boxes only.")
    ] = None,
    out: OutOption = None,
    ais: options.AisOption = None,
    date_order: options.DateOrderOption = None,
    columns: options.ColumnOption = None,
    units: options.UnitOption = None,
    ais_time_zone: options.AisTimeZoneOption = None,
    encoding: options.EncodingOption = None,
    tracks: Annotated[
        Path | None, typer.Option(metavar="F", help="Smoothed tracks, as .geojson, .parquet or .csv.")
    ] = None,
    video: Annotated[
        Path | None, typer.Option(metavar="F", help="An .mp4 of the tracks, with the view from above.")
    ] = None,
    poses: Annotated[
        Path | None, typer.Option(metavar="F", help="For a camera on a vessel: time, lat, lon and heading_deg.")
    ] = None,
    overlays: Annotated[Path | None, typer.Option(metavar="DIR", help="Draw the ships on each frame.")] = None,
    start: options.StartOption = None,
    fps: options.FpsOption = None,
    min_score: Annotated[
        float | None, typer.Option(metavar="X", help="0 to 1. Lower finds more ships, and more false ones.")
    ] = None,
    model: options.ModelOption = None,
    device: options.DeviceOption = None,
    home: HomeOption = None,
) -> None:
    """Detect and track ships in photos and video, with their MMSIs."""
    from quaysight.pipelines import ships

    report = ships.detect(
        paths,
        out or PartPrinter(hidden_column="input_hash"),
        camera=camera,
        ais=ais or None,
        date_order=date_order,
        columns=parse_assignments(columns),
        units=parse_assignments(units),
        ais_time_zone=ais_time_zone,
        encoding=encoding,
        tracks=tracks,
        video=video,
        poses=poses,
        overlays=overlays,
        start=start,
        fps=fps,
        min_score=min_score,
        model=model,
        home=home,
        progress=show_progress,
    )
    for problem in report.faults:
        log_warning(f"{problem.source}: {problem.reason}")
    summary = f"{report.ships} ships in {report.frames} frames"
    if out:
        log_message(f"{summary}, in {escape_text(str(out))}")
    elif not report.ships:
        log_warning(summary)
    raise typer.Exit(int(any(problem.lost_frames for problem in report.faults)))


@app.command("calibrate", epilog="Example: quaysight calibrate footage/ --camera rough.yaml --ais logs/ --out fit.yaml")
def calibrate_camera(
    camera: Annotated[Path, typer.Option(metavar="F", help="The rough camera file.")],
    paths: Annotated[list[Path] | None, typer.Argument(metavar="PATH", help="Photos, videos or directories.")] = None,
    ais: options.AisOption = None,
    boxes: Annotated[Path | None, typer.Option(metavar="F", help="Drawn boxes: time, x1, y1, x2, y2, mmsi.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="F", help="The corrected camera file.")] = None,
    proposer: Annotated[
        str | None, typer.Option(metavar="NAME", help="A general detector, such as facebook/detr-resnet-50.")
    ] = None,
    date_order: options.DateOrderOption = None,
    columns: options.ColumnOption = None,
    units: options.UnitOption = None,
    ais_time_zone: options.AisTimeZoneOption = None,
    encoding: options.EncodingOption = None,
    start: options.StartOption = None,
    fps: options.FpsOption = None,
    home: HomeOption = None,
) -> None:
    """Correct a rough camera file from AIS and the horizon."""
    from quaysight.pipelines.calibration import calibrate

    calibration = calibrate(
        paths or [],
        camera,
        ais=ais or [],
        boxes=boxes,
        out=out,
        proposer=proposer,
        date_order=date_order,
        columns=parse_assignments(columns),
        units=parse_assignments(units),
        ais_time_zone=ais_time_zone,
        encoding=encoding,
        start=start,
        fps=fps,
        home=home,
        say=log_warning,
        progress=show_progress,
    )
    fitted, rows = calibration.camera, []
    values = {"pan_deg": fitted.pan_deg, "tilt_deg": fitted.tilt_deg, "roll_deg": fitted.roll_deg}
    values |= {"focal": fitted.fx, "height": fitted.height_m, "clock_s": calibration.clock_correction_s}
    relative_names = {"focal": "focal_px", "height": "height_m"}  # their uncertainties are fractions
    for name, value in values.items():
        uncertainty = calibration.uncertainties.get(name, 0) * (value if name in relative_names else 1)
        numbers = [f"{value:.3f}", f"{uncertainty:.3f}" if uncertainty else ""]
        rows.append([relative_names.get(name, name), *numbers, "yes" * (name in calibration.corrected)])
    print_table(["setting", "value", "uncertainty", "corrected"], rows)
    horizon = " and the horizon" * calibration.used_horizon
    log_message(f"From {calibration.boxes} boxes of {calibration.ships} ships{horizon}: {calibration.note}.")


@app.command("score", epilog="Example: quaysight score label_2/ predictions/ --class Car --iou 0.5")
def score_predictions(
    labels: Annotated[Path, typer.Argument(metavar="LABELS")],
    predictions: Annotated[Path, typer.Argument(metavar="PREDICTIONS")],
    class_name: Annotated[
        str | None, typer.Option("--class", metavar="NAME", help="Default: the most common label.")
    ] = None,
    iou: Annotated[float | None, typer.Option(metavar="X", help="Default: 0.7 for Car, else 0.5.")] = None,
    out: OutOption = None,
    home: HomeOption = None,
) -> None:
    """Score two directories of KITTI label files."""
    from quaysight.pipelines import ships

    scores = ships.score(labels, predictions, class_name=class_name, iou=iou, out=out, say=log_warning)
    if not out:
        rows = []
        for row in scores:
            value = "" if row.value is None else f"{row.value:.2f}"
            rows.append([row.metric, row.difficulty, str(row.recall_points), f"{row.iou:g}", value])
        print_table(["metric", "difficulty", "recall_points", "iou", "value"], rows)
