"""The review page's endpoints for draft readings."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from pydantic import Field

from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.io import images
from quaysight.ml.common.models.champion import get_champion_directory
from quaysight.ml.common.models.model_card import load_cached_model
from quaysight.ml.common.storage.inbox import list_partitions
from quaysight.ml.common.storage.reviews import ReviewState, make_review_key
from quaysight.ml.draft.capture.capture import Bands, Capture, CaptureFiles
from quaysight.ml.draft.capture.multispectral_image import MultispectralImage
from quaysight.ml.draft.data.annotations.reviewed import Drawing, Review, build_initial_drawing, measure_drawing
from quaysight.ml.draft.inference import read_image
from quaysight.ml.draft.model.predictor import DraftPredictor
from quaysight.ml.draft.refusal_reasons import RefusalError
from quaysight.ml.draft.rows import ReadingRow
from quaysight.ml.draft.schemas import TABLES
from quaysight.pipelines.web.store import ApiRequest, ReviewerName, ReviewStore, format_signature

REVIEW_UNCERTAINTY_M = 0.03  # a reading that is less certain is highlighted in the queue
_PAGE_SIZE = 200
_MAX_IMAGE_PX = 3000
_RESPONSE_COLUMNS = ("visit", "source", "status", "reason", "draft_m", "uncertainty_m", "model_version")


class QueueRequest(ApiRequest):
    start: int = Field(default=0, ge=0)


class ItemRequest(ApiRequest):
    visit: str
    source: str


class EditRequest(ApiRequest, Drawing):
    pass


class SaveRequest(ItemRequest, Review):
    key: str
    base: int
    by: ReviewerName


def get_queue(store: ReviewStore, request: QueueRequest) -> object:
    """Return one page of readings: refused ones first, then by falling uncertainty, and reviewed ones last."""
    visits = list_partitions(store.home, "draft")
    stored_rows = store.load_cached(_load_readings, store.home.list_table_files("draft_readings"))
    rows = [row for row in stored_rows if row["visit"] in visits]
    reviews = {visit: store.get_reviews("draft", visit) for visit in {row["visit"] for row in rows}}
    queue = [(row, reviews[row["visit"]].get_active_revision(make_review_key(row["input_hash"]))) for row in rows]
    queue.sort(key=lambda item: (item[1] is not None, -(item[0]["uncertainty_m"] or np.inf)))
    entries = [
        _select_columns(row)
        | {"reviewed": format_signature(revision), "doubtful": (row["uncertainty_m"] or 0) > REVIEW_UNCERTAINTY_M}
        for row, revision in queue[request.start : request.start + _PAGE_SIZE]
    ]
    return {"count": len(queue), "page": _PAGE_SIZE, "entries": entries}


def get_photo(store: ReviewStore, request: ItemRequest) -> object:
    """Return one reading with its current review, or else with the model's marks and waterline."""
    row, reviews = _find_reading(store, request), store.get_reviews("draft", request.visit)
    key, bands = make_review_key(row["input_hash"]), _load_bands(store, row)
    revision = reviews.get_active_revision(key)
    state = revision.state if revision else _build_machine_state(row)
    if not revision and not bands.is_clip:
        detector = load_cached_model(DraftPredictor, get_champion_directory(store.home, "draft"))
        image = MultispectralImage(bands.rgb)
        state |= build_initial_drawing(read_image(detector, image), image).model_dump()
    photo = {"height": bands.rgb.shape[0], "width": bands.rgb.shape[1], "is_clip": bands.is_clip}
    review = {"key": key, "base": reviews.get_revision_number(key), "reviewed": format_signature(revision)}
    return _select_columns(row) | photo | review | {"review": state}


def get_image(store: ReviewStore, request: ItemRequest) -> bytes:
    """Return the reading's photo as JPEG."""
    rgb = _load_bands(store, _find_reading(store, request)).rgb
    return images.encode_image(images.Pyramid(rgb).resize_to_fit(_MAX_IMAGE_PX))


def measure_draft(_: ReviewStore, request: EditRequest) -> object:
    """Return the draft that the edited marks and waterline give, or the reason why they give none."""
    try:
        return {"draft_m": round(measure_drawing(request), 3)}
    except RefusalError as error:
        return {"reason": error.reason.value.partition(";")[0]}


def save_review(store: ReviewStore, request: SaveRequest) -> object:
    """Store the review, and return the save's number."""
    with store.lock:
        row, reviews = _find_reading(store, request), store.get_reviews("draft", request.visit)
        if make_review_key(row["input_hash"]) != request.key:
            raise QuaysightError("Not saved: the photo has changed. Reload the page.")
        revision = reviews.get_active_revision(request.key)
        previous = revision.state if revision else _build_machine_state(row)
        state = request.model_dump(include=set(Review.model_fields))
        return {"number": reviews.save(request.by, {request.key: (previous, state)}, {request.key: request.base})}


def _select_columns(row: Mapping[str, object]) -> dict[str, object]:
    return {name: row[name] for name in _RESPONSE_COLUMNS}


def _build_machine_state(row: ReadingRow) -> ReviewState:
    return Review(draft_m=row["draft_m"]).model_dump() | {"machine": True, "model_version": row["model_version"]}


def _load_readings(files: Sequence[Path]) -> list[ReadingRow]:
    rows: list[ReadingRow] = []
    for file in files:
        try:
            rows += TABLES["draft_readings"].read([file]).to_pylist()
        except QuaysightError as error:  # one damaged file must not hide the other visits
            logging.getLogger(__name__).warning("%s", error)
    return [row for row in rows if row["input_hash"]]


def _find_reading(store: ReviewStore, request: ItemRequest) -> ReadingRow:
    file = store.home.get_table_file("draft_readings", request.visit)
    for row in _load_readings([file] * file.exists()):
        if row["source"] == request.source:
            return row
    raise QuaysightError("there is no such reading; reload the page")


def _load_bands(store: ReviewStore, row: ReadingRow) -> Bands:
    return CaptureFiles(Capture(store.resolve_source(row["source"]))).decode()
