"""The review page's endpoints for ship labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.io import images
from quaysight.ml.common.io.files import read_file
from quaysight.ml.common.io.video import seek_frame
from quaysight.ml.common.storage.inbox import list_partitions
from quaysight.ml.common.storage.reviews import Reviews, ReviewState, make_review_key
from quaysight.ml.ship3d.geometry.camera import Camera
from quaysight.ml.ship3d.io.box_rows import parse_boxes3d
from quaysight.ml.ship3d.io.frame_labels import get_frame_key
from quaysight.ml.ship3d.io.recording import build_camera
from quaysight.ml.ship3d.labelling.reviewed import (
    BOX3D_COLUMNS,
    Label,
    ReviewedLabel,
    clear_assumed_flags,
    derive_label_rows,
    propagate_edit,
)
from quaysight.ml.ship3d.overlay import BOW_FACE, EDGES, OUTLINE
from quaysight.ml.ship3d.rows import FrameRow
from quaysight.ml.ship3d.schemas import TABLES
from quaysight.pipelines.web.store import ApiRequest, ReviewerName, ReviewStore, format_signature

_TABLES = ("camera_frames", "refined_labels", "camera_calibration")
_MAX_IMAGE_SIDE_PX = 2560
_MAX_PROPAGATED_FRAMES = 300
"""In each direction. Beyond that, a ship may have turned, or its AIS error changed."""


class ItemRequest(ApiRequest):
    recording: str
    index: int = Field(ge=0)


class EditRequest(ItemRequest):
    labels: list[Label] = Field(max_length=300)


class SaveRequest(EditRequest):
    key: str
    base: int
    by: ReviewerName
    carry: bool = True


@dataclass(frozen=True)
class _Recording:
    """A recording's frames in time order, with their labels."""

    frames: list[FrameRow]
    camera: Camera | None
    labels: pa.Table
    frame_indices: np.ndarray
    """Each label's index in `frames`, ascending."""
    doubtful_indices: list[int]

    @classmethod
    def read(cls, files: Sequence[Path]) -> _Recording:
        frames, labels, cameras = (TABLES[name].read([f] * f.exists()) for name, f in zip(_TABLES, files, strict=True))
        rows = frames.sort_by([(name, "ascending") for name in ("time", "source", "frame")]).to_pylist()
        index_by_key = {get_frame_key(row): index for index, row in enumerate(rows)}
        keys = zip(labels["source"].to_pylist(), labels["frame"].to_pylist(), strict=True)
        frame_indices = np.array([index_by_key.get(key, -1) for key in keys], int)
        names = {*Label.model_fields, "reviewed_by", "complete", "corrected"}
        labels = labels.select([name for name in labels.column_names if name in names])
        labels, frame_indices = labels.take(np.argsort(frame_indices, kind="stable")), np.sort(frame_indices)
        doubtful = np.unique(frame_indices[pc.fill_null(labels["doubtful"], False).to_numpy()])
        return cls(rows, build_camera(cameras.to_pylist()), labels, frame_indices, doubtful[doubtful >= 0].tolist())

    def get_key(self, index: int) -> str:
        return make_review_key(self.frames[index]["input_hash"], self.frames[index]["frame"])

    def get_camera(self, index: int) -> Camera:
        if self.camera is None or index >= len(self.frames):
            raise QuaysightError("there is no such frame with a camera; ingest the recording with its camera file")
        return self.camera.resize_image(self.frames[index]["width"], self.frames[index]["height"])

    def get_state(self, index: int, reviews: Reviews) -> ReviewState:
        start, end = np.searchsorted(self.frame_indices, [index, index + 1])
        rows, revision = self.labels.slice(start, end - start).to_pylist(), reviews.latest.get(self.get_key(index))
        # After an undo, the table holds the undone save until it is materialized again.
        if revision and (not revision.state.get("machine") or any(row["reviewed_by"] for row in rows)):
            return revision.state
        labels = [Label(**row).model_dump() for row in rows if row["kind"] != "none"]
        return {"machine": True, "looked": any(row["complete"] and row["corrected"] for row in rows), "labels": labels}


def list_recordings(store: ReviewStore, _: ApiRequest) -> object:
    """Return the names of the ingested recordings."""
    return [
        name for name in list_partitions(store.home, "ships") if store.home.get_table_file(_TABLES[0], name).exists()
    ]


def get_frame(store: ReviewStore, request: ItemRequest) -> object:
    """Return one frame's metadata, and its labels with their drawing geometry."""
    recording, reviews = _open_recording(store, request)
    camera = recording.get_camera(request.index)
    row, key = recording.frames[request.index], recording.get_key(request.index)
    revisions = {index: reviews.get_active_revision(recording.get_key(index)) for index in recording.doubtful_indices}
    pending = [index for index, revision in revisions.items() if not (revision and revision.state["looked"])]
    columns, state = np.linspace(0, camera.width, 17), recording.get_state(request.index, reviews)
    labels = [Label(**label | {"origin": index}) for index, label in enumerate(state["labels"])]
    return {
        **{name: row[name] for name in ("source", "frame", "width", "height")},
        "time": row["time"] and f"{row['time']:%Y-%m-%d %H:%M:%S} UTC",
        "count": len(recording.frames),
        "key": key,
        "next_key": recording.get_key(min(request.index + 1, len(recording.frames) - 1)),
        "base": reviews.get_revision_number(key),
        "reviewed": format_signature(reviews.get_active_revision(key)),
        "waiting": len(pending),
        "next_doubtful": next((index for index in pending if index > request.index), next(iter(pending), None)),
        "pan_deg": camera.pan_deg,
        "view_deg": (np.degrees(camera.view) - camera.pan_deg).tolist(),
        "horizon": np.stack([columns, camera.compute_horizon_rows(columns)], 1).tolist(),
        "labels": _add_drawing_geometry(derive_label_rows(labels, camera), camera),
    }


def get_image(store: ReviewStore, request: ItemRequest) -> bytes:
    """Return the frame as JPEG."""
    recording = _open_recording(store, request)[0]
    recording.get_camera(request.index)
    row = recording.frames[request.index]
    if images.is_image(read_file(path := store.resolve_source(row["source"]), max_bytes=16)) and not row["frame"]:
        rgb = images.convert_to_rgb(images.load_image(path))
    else:
        first = next(other for other in recording.frames if other["source"] == row["source"])
        seconds = (row["time"] - first["time"]).total_seconds() if row["time"] and first["time"] else None
        rgb = seek_frame(path, row["frame"], seconds).convert_to_rgb()
    return images.encode_image(images.Pyramid(rgb).resize_to_fit(_MAX_IMAGE_SIDE_PX))


def project_labels(store: ReviewStore, request: EditRequest) -> object:
    """Return the edited labels with their derived columns and drawing geometry."""
    camera = store.load_cached(_Recording.read, _get_table_files(store, request)).get_camera(request.index)
    return _add_drawing_geometry(derive_label_rows(request.labels, camera), camera)


def save_review(store: ReviewStore, request: SaveRequest) -> object:
    """Store the frame's labels, and return the save's number and the count of frames that it was propagated to."""
    with store.lock:
        recording, reviews = _open_recording(store, request)
        rows = derive_label_rows(request.labels, recording.get_camera(request.index))
        previous = recording.get_state(request.index, reviews)
        if recording.get_key(request.index) != request.key:
            raise QuaysightError("Not saved: the recording's frames have changed. Reload the page.")
        before: dict[int | None, ReviewedLabel] = dict(enumerate(previous["labels"]))
        labels = [clear_assumed_flags(row, before.get(row["origin"])) for row in rows]
        labels_by_origin = {label["origin"]: label for label in labels}
        edits = {
            old["mmsi"]: (old, labels_by_origin.get(origin))
            for origin, old in before.items()
            if old["mmsi"] and old["kind"] == "ship" and _is_edited(old, labels_by_origin.get(origin))
        }
        changes = _propagate_edits(recording, reviews, request.index, edits) if request.carry and edits else {}
        base_revisions = {key: reviews.get_revision_number(key) for key in changes} | {request.key: request.base}
        state = {"looked": True, "labels": labels}
        number = reviews.save(request.by, changes | {request.key: (previous, state)}, base_revisions)
    return {"number": number, "carried": len(changes)}


def _is_edited(old: ReviewedLabel, new: ReviewedLabel | None) -> bool:
    return new is None or any(new.get(name) != old.get(name) for name in ("kind", *BOX3D_COLUMNS))


def _propagate_edits(
    recording: _Recording, reviews: Reviews, index: int, edits: dict[int, tuple[ReviewedLabel, ReviewedLabel | None]]
) -> dict[str, tuple[ReviewState, ReviewState]]:
    """Return the (previous, new) states of neighbouring frames, except those that a person has saved."""
    changes = {}
    start, end = max(index - _MAX_PROPAGATED_FRAMES, 0), min(index + _MAX_PROPAGATED_FRAMES + 1, len(recording.frames))
    for other in range(start, end):
        previous = recording.get_state(other, reviews)
        affected = [label for label in previous["labels"] if label["kind"] == "ship" and label["mmsi"] in edits]
        if other == index or previous["looked"] or not affected:
            continue
        labels = [label for label in previous["labels"] if label not in affected]
        for label in affected:
            old, new = edits[label["mmsi"]]
            # Elsewhere the ship may be in sight, so a deleted one is ignored there, and never background.
            if new is None or new["kind"] != "ship":
                labels.append(label | {"kind": "ignored", "carried": True})
            else:
                labels.append(propagate_edit(label, old, new, recording.get_camera(other)))
        changes[recording.get_key(other)] = (previous, {"looked": False, "labels": labels})
    return changes


def _add_drawing_geometry(rows: list[ReviewedLabel], camera: Camera) -> list[ReviewedLabel]:
    """Set `drawn` in each ship of `rows`, in frame pixels and, for `plan`, in metres. Return `rows`."""
    boxes3d = parse_boxes3d(ships := [row for row in rows if row["kind"] == "ship"])
    corners = camera.project_points(boxes3d.transform_points())
    bottom_centres = camera.project_points(boxes3d.bottom_centres)
    # From above, with the camera at the origin and looking up the page.
    plans = boxes3d.transform_points(OUTLINE) @ camera.level.camera_from_world[[0, 2]].T * (1, -1)
    geometry = {"edges": corners[:, EDGES], "bow": corners[:, BOW_FACE], "foot": bottom_centres, "plan": plans}
    geometry["distances"] = camera.compute_pixel_distances(bottom_centres)
    for index, ship in enumerate(ships):
        ship["drawn"] = {name: points[index].round(2).tolist() for name, points in geometry.items()}
    return rows


def _get_table_files(store: ReviewStore, request: ItemRequest) -> list[Path]:
    return [store.home.get_table_file(name, request.recording) for name in _TABLES]


def _open_recording(store: ReviewStore, request: ItemRequest) -> tuple[_Recording, Reviews]:
    recording = store.load_cached(_Recording.read, _get_table_files(store, request))
    return recording, store.get_reviews("ships", request.recording)
