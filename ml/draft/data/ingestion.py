"""Converts a visit's image files to rows: captures, rejects and registrations."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import cast

import numpy as np

from quaysight.ml.common.io.files import hash_file
from quaysight.ml.common.storage.home import Home
from quaysight.ml.common.storage.inbox import InboxPartition
from quaysight.ml.draft.capture.capture import Bands, Capture, CaptureFiles
from quaysight.ml.draft.capture.loading import CaptureJob, describe_error, map_captures
from quaysight.ml.draft.capture.pairing import pair_files
from quaysight.ml.draft.capture.registration import Registration, RigPriors
from quaysight.ml.draft.data.annotations.formats import is_annotation_file
from quaysight.ml.draft.rows import CaptureRow, FileRow, RegisteredCaptureRow, RejectRow
from quaysight.ml.draft.schemas import TABLES
from quaysight.ml.draft.survey.inputs import find_survey_documents

_PRIOR_VISIT_COUNT = 50


def ingest_captures(visit: InboxPartition, pair_rule: str) -> tuple[list[CaptureRow], list[RejectRow]]:
    """Return capture rows and reject rows, which together name every file but annotations and surveys."""

    def build_rows(job: CaptureJob) -> tuple[list[CaptureRow], list[RejectRow]]:
        try:
            return [_build_capture_row(visit, job.files, job.files.decode_shapes())], []
        except Exception as error:
            source, *band_files = job.files.capture.files
            band_reason = f"its RGB image, {visit.get_source(source)}, was rejected"
            band_rejects = [build_reject_row(visit, file, band_reason) for file in band_files]
            return [], [build_reject_row(visit, source, describe_error(error)), *band_rejects]

    survey_inputs = find_survey_documents(visit)
    files = [file for file in visit.files.values() if not is_annotation_file(file) and file not in survey_inputs]
    results = list(map_captures(pair_files(files, pair_rule), build_rows))
    return [row for captures, _ in results for row in captures], [row for _, rejects in results for row in rejects]


def register_captures(
    visit: InboxPartition, captures: list[CaptureRow], priors: RigPriors
) -> list[RegisteredCaptureRow]:
    """Return the rows of `captures`, with the registration columns added to those that have NIR."""
    rows = {row["source"]: cast("RegisteredCaptureRow", row) for row in captures}

    def build_row(job: CaptureJob) -> RegisteredCaptureRow:
        try:
            registered = job.register_nir(bands := job.files.decode())
        except Exception as error:
            stored_row = rows[visit.get_source(job.files.capture.source)]
            return {**stored_row, "nir_note": f"it changed after ingestion: {describe_error(error)}"}
        row = cast("RegisteredCaptureRow", _build_capture_row(visit, job.files, bands))
        row["nir_note"] = registered.nir_note
        if fit := registered.registration:
            row |= {"aligned": fit.aligned, "nir_to_rgb": fit.nir_to_rgb.ravel(), "quality": fit.quality}
            row |= {"matches": fit.matches, "error_px": fit.error_px, "used_prior": fit.used_prior}
            row["teaches"] = fit.teaches
        return row

    nir_captures = parse_capture_rows(visit, [row for row in captures if row["kind"] in ("pair", "stack")])
    return list((rows | {row["source"]: row for row in map_captures(nir_captures, build_row, priors)}).values())


def parse_capture_rows(visit: InboxPartition, rows: Iterable[CaptureRow]) -> Iterator[Capture]:
    """Yield the capture that each row describes."""
    for row in rows:
        nir = visit.get_file(row["nir_source"]) if row["nir_source"] else None
        yield Capture(visit.get_file(row["source"]), nir, tuple(map(visit.get_file, row["other_bands"] or ())))


def parse_registration_rows(rows: Iterable[RegisteredCaptureRow]) -> dict[str, Registration]:
    """Return the stored fits of `registered_captures` rows, by input hash."""
    fits = {}
    for row in rows:
        if row["input_hash"] and row["nir_to_rgb"] is not None:
            statistics = row["quality"], row["matches"], row["error_px"], row["used_prior"], row["teaches"]
            fits[row["input_hash"]] = Registration(np.reshape(row["nir_to_rgb"], (3, 3)), *statistics)
    return fits


def load_rig_priors(home: Home, excluded_visit: str | None = None) -> RigPriors:
    """Return the priors from the home's recent registrations, without those of `excluded_visit`."""
    files = home.list_latest_table_files("registered_captures", _PRIOR_VISIT_COUNT)
    priors = RigPriors()
    for row in TABLES["registered_captures"].read(files).to_pylist():
        if row["teaches"] and row["visit"] != excluded_visit:
            sizes = (row["width"], row["height"], row["nir_width"], row["nir_height"])
            priors = priors.add_fit(sizes, np.reshape(row["nir_to_rgb"], (3, 3)))
    return priors


def build_file_row(visit: InboxPartition, file: Path) -> FileRow:
    """Return the provenance columns of `file`. Its hash is None if it cannot be read."""
    row: FileRow = {"visit": visit.name, "source": visit.get_source(file), "input_hash": None}
    with suppress(OSError):
        row["input_hash"] = hash_file(file) if file.is_file() else None
    return row


def build_reject_row(visit: InboxPartition, file: Path, reason: str) -> RejectRow:
    return {**build_file_row(visit, file), "reason": reason}


def _build_capture_row(visit: InboxPartition, files: CaptureFiles, bands: Bands) -> CaptureRow:
    capture = files.capture
    nir_height, nir_width = (None, None) if bands.nir is None else bands.nir.shape
    return {
        "visit": visit.name,
        "source": visit.get_source(capture.source),
        "input_hash": files.input_hash,
        "kind": "pair" if capture.nir else "stack" if bands.is_stacked else "clip" if bands.is_clip else "photo",
        "width": bands.rgb.shape[1],
        "height": bands.rgb.shape[0],
        "nir_source": visit.get_source(capture.nir) if capture.nir else None,
        "nir_width": nir_width,
        "nir_height": nir_height,
        "other_bands": [visit.get_source(band) for band in capture.other_bands],
    }
