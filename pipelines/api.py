"""The Python calls behind `quaysight read`, `register` and `survey`."""

import json
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import groupby, starmap
from pathlib import Path
from tempfile import TemporaryDirectory

from quaysight.ml.common.errors import BadInputError, QuaysightError
from quaysight.ml.common.io import images
from quaysight.ml.common.io.files import escape_path, write_bytes
from quaysight.ml.common.io.paths import PathLike, to_path_list
from quaysight.ml.common.models.champion import get_champion_directory
from quaysight.ml.common.models.model_card import load_cached_model
from quaysight.ml.common.storage.home import Home
from quaysight.ml.common.storage.outputs import Output, check_outputs
from quaysight.ml.draft.batch_inference import BatchReader, FrameRow, Reading
from quaysight.ml.draft.capture import registration
from quaysight.ml.draft.capture.capture import extract_nir
from quaysight.ml.draft.capture.pairing import PAIR_RULE, find_captures
from quaysight.ml.draft.capture.registration import Registration, RigPriors
from quaysight.ml.draft.model.predictor import DraftPredictor
from quaysight.ml.draft.options import Method, ReadOptions
from quaysight.ml.draft.rows import SurveyRow
from quaysight.ml.draft.video.clip import FrameLevel

__all__ = ["QuaysightError", "Reading", "Registration", "read", "register", "survey"]

_REGISTRATION_FILES = ("nir_aligned.png", "nir_aligned.tif", "check.jpg", "transform.json")


def read(
    paths: PathLike | Iterable[PathLike],
    *,
    out: PathLike | None = None,
    overlays: PathLike | None = None,
    method: str = "scale",
    frames: PathLike | None = None,
    near: float | str | None = None,
    units: str | None = None,
    burst: bool = False,
    pair_rule: str = PAIR_RULE,
    model: PathLike | None = None,
    home: PathLike | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> list[Reading]:
    """Return a reading for each photo, capture or clip under `paths`, which are files or directories.

    A file that cannot be read gets a refused row. A missing path or a wrong setting raises QuaysightError.
    `near` is in metres, or text with a unit. `progress` is called with the completed count and the total.
    """
    if method not in list(Method):
        raise QuaysightError(f"method must be {' or '.join(Method)}, got {method!r}")
    options = ReadOptions.from_user_input(near, units)
    table, frames_table, overlay_directory = (None if path is None else Path(path) for path in (out, frames, overlays))
    inputs, outputs = to_path_list(paths), [Output("overlays", overlays, ())]
    if table or frames_table:
        # pyarrow is slow to import, and a printed table does not need it.
        from quaysight.ml.common.storage.tables import write_table
        from quaysight.ml.draft.schemas import FRAMES, READINGS

        outputs.append(Output("out", out, columns=READINGS.schema.names))
        outputs.append(Output("frames", frames, columns=FRAMES.schema.names))
    captures = find_captures(inputs, pair_rule, excluded_paths=check_outputs(outputs, inputs, home))
    levels: dict[str, list[FrameLevel]] = {}
    resolved_home = Home.from_path(home)
    reader = BatchReader(_load_detector(model, resolved_home), Method(method), options, overlay_directory)
    if frames_table:
        reader = replace(reader, on_levels=lambda reading, clip_levels: levels.update({reading.source: clip_levels}))
    results: Iterable[Reading]
    if burst:
        by_directory = groupby(captures, lambda capture: capture.source.parent)
        bursts = [(directory, list(group)) for directory, group in by_directory]
        total, results = len(bursts), starmap(reader.read_position, bursts)
    else:
        priors = _load_stored_priors(resolved_home) if any(capture.nir for capture in captures) else None
        total, results = len(captures), reader.read_captures(captures, priors)
    readings = []
    for reading in results:
        readings.append(reading)
        if progress:
            progress(len(readings), total)
    if table:
        write_table(READINGS.from_rows(readings), table)
    if frames_table:
        rows = (FrameRow.from_level(reading, level) for reading in readings for level in levels.get(reading.source, []))
        write_table(FRAMES.from_rows(rows), frames_table)
    return readings


def survey(
    file: PathLike,
    *,
    out: PathLike | None = None,
    report: PathLike | None = None,
    model: PathLike | None = None,
    home: PathLike | None = None,
) -> list[SurveyRow]:
    """Compute a survey file, and return a row for each condition. Missing or invalid input raises QuaysightError."""
    from quaysight.ml.common.storage.tables import write_table
    from quaysight.ml.draft.schemas import SURVEYS
    from quaysight.ml.draft.survey.report import write_report
    from quaysight.ml.draft.survey.surveying import run_survey

    outputs = [Output("out", out, columns=SURVEYS.schema.names), Output("report", report, (".html", ".htm"))]
    check_outputs(outputs, [file], home)
    with TemporaryDirectory() as overlays:

        def read_position(files: list[Path], options: ReadOptions) -> Reading:
            detector = _load_detector(model, Home.from_path(home))
            reader = BatchReader(detector, options=options, overlay_directory=Path(overlays) if report else None)
            return reader.read_position(files[0], find_captures(files))

        try:
            result = run_survey(Path(file), read_position)
        except BadInputError as error:
            raise QuaysightError(f"{escape_path(Path(file))}: {error}") from error
        check_outputs(outputs, result.table_paths, home)
        if report is not None:
            write_report(result, Path(report))
    rows = result.to_rows()
    if out is not None:
        write_table(SURVEYS.from_rows(rows), Path(out))
    return rows


def register(rgb: PathLike, nir: PathLike, out: PathLike, *, home: PathLike | None = None) -> Registration:
    """Return the fit of `nir` to `rgb`, and write nir_aligned.png, check.jpg and transform.json to `out`."""
    files = [Output("out", Path(out, name), (Path(name).suffix,)) for name in _REGISTRATION_FILES]
    check_outputs([Output("out", out, ()), *files], [rgb, nir], home)
    decoded = []
    for path in (Path(rgb), Path(nir)):
        try:
            decoded.append(images.load_image(path))
        except BadInputError as error:
            raise QuaysightError(f"{escape_path(path)}: {error}") from error
    colour, band = images.convert_to_rgb(decoded[0]), extract_nir(decoded[1])
    fit = (_load_stored_priors(Home.from_path(home)) or RigPriors()).register_nir(colour, band)
    aligned = registration.warp_band(band, fit.nir_to_rgb, colour.shape[1], colour.shape[0])
    images.save_image(Path(out, "nir_aligned.tif" if aligned.dtype.kind == "f" else "nir_aligned.png"), aligned)
    images.save_image(Path(out, "check.jpg"), registration.draw_chequerboard(colour, band, fit.nir_to_rgb))
    transform = {
        "format_version": 1,
        "nir_to_rgb": fit.nir_to_rgb.tolist(),
        "aligned": fit.aligned,
        "fit": "good" if fit.aligned else "poor",
        "quality": fit.quality,
        "matches": fit.matches,
        "error_px": fit.error_px,
        "rgb_size": colour.shape[1::-1],
        "nir_size": band.shape[::-1],
    }
    write_bytes(Path(out, "transform.json"), json.dumps(transform, indent=2).encode())
    return fit


def _load_detector(model: PathLike | None, home: Home) -> DraftPredictor:
    return load_cached_model(DraftPredictor, get_champion_directory(home, "draft") if model is None else Path(model))


def _load_stored_priors(home: Home) -> RigPriors | None:
    """Return the home's registration priors, or None without importing pyarrow if it has none."""
    if not home.list_table_files("registered_captures"):
        return None
    from quaysight.ml.draft.data.ingestion import load_rig_priors

    return load_rig_priors(home)
