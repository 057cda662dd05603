"""The asset that reads drafts from registered captures."""

from dataclasses import replace
from pathlib import Path

import dagster as dg
import pyarrow as pa
from pydantic import Field

from quaysight.assets.common import plots
from quaysight.assets.common.display import (
    Events,
    build_image_metadata,
    build_output,
    build_warning_check,
    define_table_asset,
)
from quaysight.assets.common.health import check_refusal_trend
from quaysight.assets.partitions import VISITS
from quaysight.ml.common.models.champion import ensure_local_champion
from quaysight.ml.common.models.model_card import load_cached_model
from quaysight.ml.common.storage.home import Home
from quaysight.ml.common.storage.inbox import InboxPartition
from quaysight.ml.draft.batch_inference import BatchReader
from quaysight.ml.draft.data.ingestion import parse_capture_rows, parse_registration_rows
from quaysight.ml.draft.model.predictor import DraftPredictor
from quaysight.ml.draft.options import Method, ReadOptions, Units
from quaysight.ml.draft.schemas import READINGS


class ReadingConfig(dg.Config):
    method: Method = Field(
        default=Method.SCALE, description="SCALE fits the whole column. PAPER is the Hough line and eq. 3 and 4."
    )
    overlays: bool = Field(default=True, description="Write an overlay of each capture to <home>/overlays.")
    near_m: float | None = Field(default=None, description="A rough draft, for images with no metre mark.")
    units: Units | None = Field(default=None, description="METRES or FEET, where the numbers could be either.")


def build_visit_reader(visit: InboxPartition, overlay_suffix: str = "") -> BatchReader:
    """Return a reader with the champion. Overlay names include the model, so older rows keep their overlays."""
    detector = load_cached_model(DraftPredictor, ensure_local_champion(visit.home, "draft"))
    overlays = visit.get_output_path(visit.home.overlays / "draft")
    return BatchReader(detector, overlay_directory=overlays, overlay_suffix=f"-{detector.version[-6:]}{overlay_suffix}")


@define_table_asset(
    "draft_readings",
    "A visit's drafts, read by the champion, or by the shipped model until there is one.",
    partitions_def=VISITS.definition,
    deps=["draft_champion"],
    check_specs=[
        dg.AssetCheckSpec("none_refused", asset="draft_readings", description="Every capture has a draft."),
        dg.AssetCheckSpec("refusals_steady", asset="draft_readings", description="The refusal rate is not rising."),
    ],
)
def read_drafts(
    context: dg.AssetExecutionContext,
    config: ReadingConfig,
    home: dg.ResourceParam[Home],
    registered_captures: pa.Table,
) -> Events:
    visit, captures = VISITS.get_partition(context, home), registered_captures.to_pylist()
    reader = replace(build_visit_reader(visit), method=config.method, options=ReadOptions(config.near_m, config.units))
    reader = reader if config.overlays else replace(reader, overlay_directory=None)
    results = reader.read_captures(parse_capture_rows(visit, captures), registrations=parse_registration_rows(captures))
    readings, matrices = [], []
    for capture, reading in zip(captures, results, strict=True):
        overlay = reading.overlay and visit.get_source(Path(reading.overlay))
        readings.append(replace(reading, source=capture["source"], overlay=overlay))
        matrices.append(capture["nir_to_rgb"] if reading.used_nir else None)
    rows = READINGS.from_rows(readings).append_column("visit", pa.repeat(visit.name, len(readings)))
    rows = rows.append_column("nir_to_rgb", pa.array(matrices, pa.list_(pa.float64())))
    metadata = {"drafts": build_image_metadata(plots.plot_drafts(readings))}
    if first_overlay := next((reading.overlay for reading in readings if reading.overlay), None):
        metadata["first_overlay"] = build_image_metadata((home.root / first_overlay).read_bytes())
    yield build_output("draft_readings", rows, metadata)
    refused = [{"source": row.source, "reason": row.reason} for row in readings if row.status == "refused"]
    yield build_warning_check(refused, "Some captures were refused.", "none_refused")
    yield check_refusal_trend(home, visit.name, [reading.status for reading in readings])
