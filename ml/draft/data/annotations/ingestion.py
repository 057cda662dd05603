"""Converts a visit's annotation files to rows: shapes, known drafts and rejects."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from pathlib import Path, PureWindowsPath
from typing import cast

import numpy as np

from quaysight.ml.common.errors import BadInputError
from quaysight.ml.common.io import images
from quaysight.ml.common.io.files import read_file
from quaysight.ml.common.storage.inbox import InboxPartition
from quaysight.ml.common.storage.reviews import Reviews, is_review, make_review_key
from quaysight.ml.draft.capture.loading import describe_error
from quaysight.ml.draft.class_lists import is_class_list, is_yaml, read_class_list
from quaysight.ml.draft.data.annotations.drafts import read_known_drafts
from quaysight.ml.draft.data.annotations.formats import is_annotation_file, read_annotations
from quaysight.ml.draft.data.annotations.labels import get_role
from quaysight.ml.draft.data.annotations.reviewed import Review, get_review_shapes
from quaysight.ml.draft.data.annotations.shapes import Shape
from quaysight.ml.draft.data.ingestion import build_file_row, build_reject_row
from quaysight.ml.draft.rows import CaptureRow, KnownDraftRow, RejectRow, ShapeRow
from quaysight.ml.draft.survey.inputs import find_survey_documents

REVIEW_FORMAT = "review"
METADATA_REASON = "it describes an export and holds no labels; no action is needed"
_METADATA_NAME = re.compile(r"readme(\..*)?\.txt|(train|val|valid|test|trainval|default)\.txt", re.IGNORECASE)


@dataclass
class AnnotationRows:
    shapes: list[ShapeRow] = field(default_factory=list)
    known_drafts: list[KnownDraftRow] = field(default_factory=list)
    rejects: list[RejectRow] = field(default_factory=list)


def ingest_annotations(visit: InboxPartition, captures: Iterable[CaptureRow] = ()) -> AnnotationRows:
    """Return rows that together name every annotation file of `visit`. Reviews are matched to `captures` by hash."""
    survey_inputs = find_survey_documents(visit)
    files = [f for f in visit.files.values() if is_annotation_file(f) and f not in survey_inputs and not is_review(f)]
    reader, result = _VisitReader(visit, files), AnnotationRows()
    for file in (file for file in files if file not in reader.class_lists):
        try:
            is_drafts_file = file.name.lower() in ("drafts.csv", "drafts.tsv")
            rows = list(map(asdict, read_known_drafts(file))) if is_drafts_file else reader.read_shape_rows(file)
            if not rows:
                raise BadInputError("it holds no labels; label the image, or delete the file")
            provenance = build_file_row(visit, file)
            if is_drafts_file:
                result.known_drafts += [cast(KnownDraftRow, {**provenance, **row}) for row in rows]
            else:
                result.shapes += [cast(ShapeRow, {**provenance, **row}) for row in rows]
        except Exception as error:
            result.rejects.append(build_reject_row(visit, file, describe_error(error)))
    used_sources, reason = (
        {row.get("class_list") for row in result.shapes},
        "no YOLO file takes its class names from it",
    )
    result.rejects += [
        build_reject_row(visit, f, reason) for f in reader.class_lists if visit.get_source(f) not in used_sources
    ]
    reviews = Reviews(visit)
    for capture in captures:
        if revision := reviews.get_active_revision(make_review_key(capture["input_hash"] or "")):
            review = Review(**revision.state)
            shared = {
                **build_file_row(visit, revision.file),
                "image": capture["source"],
                "reviewed_by": revision.reviewer,
                "reviewed_at": revision.saved_at,
            }
            shapes = get_review_shapes(review, capture["source"], capture["width"], capture["height"])
            result.shapes += [
                cast(ShapeRow, shared | _build_shape_row(shape) | {"format": REVIEW_FORMAT}) for shape in shapes
            ]
            result.known_drafts += [cast(KnownDraftRow, shared | {"draft_m": review.draft_m})] * bool(review.draft_m)
    return result


def parse_shape_row(row: ShapeRow) -> Shape:
    """Return the shape that a row of `draft_annotations` stores."""
    size = (row["image_width"], row["image_height"]) if row["image_width"] and row["image_height"] else None
    return Shape(row["image"], row["label"], row["shape_type"], np.array(row["points"]), size, row["mask_png"])


def normalize_file_name(name: str) -> str:
    """Return `name` in a form that is equal across Windows' letter case and macOS' decomposed accents."""
    return unicodedata.normalize("NFC", name.strip()).casefold()


def get_proximity(a: Path, b: Path) -> tuple[int, int]:
    """Return how many ancestors and directory names two files share, so labels/val/ is nearest to images/val/."""
    return len(set(a.parents) & set(b.parents)), len(set(a.parent.parts) & set(b.parent.parts))


class _VisitReader:
    """Reads shape files, and resolves the images and class lists that they refer to."""

    def __init__(self, visit: InboxPartition, annotation_files: list[Path]) -> None:
        self.visit, self.read_class_list = visit, cache(read_class_list)
        self.class_lists = list(filter(is_class_list, annotation_files))
        self.images_by_stem: dict[str, list[Path]] = defaultdict(list)
        for file in visit.files.values():
            if file.suffix.lower() in images.SUFFIXES:
                self.images_by_stem[normalize_file_name(file.stem)].append(file)
        self.yolo_directories = {
            file.parent
            for file in annotation_files
            if file.suffix.lower() == ".txt" and self.find_images(file, file.stem)
        }

    def read_shape_rows(self, file: Path) -> list[dict[str, object]]:
        same_stem_images = self.find_images(file, file.stem)
        if file.suffix.lower() == ".txt":
            return self.read_yolo_rows(file, same_stem_images)
        annotations = read_annotations(file)
        shapes = annotations.shapes
        if annotations.format in ("labelme", "voc") and shapes and same_stem_images:
            # Renaming an image together with its annotation file leaves the old name inside the file.
            stated_images = self.find_images(file, PureWindowsPath(shapes[0].image).stem)
            image = max([same_stem_images[0], *stated_images], key=lambda image: get_proximity(file, image))
            if image not in stated_images:
                shapes = [replace(shape, image=self.visit.get_source(image)) for shape in shapes]
        return [_build_shape_row(shape) | {"format": annotations.format, "class_list": None} for shape in shapes]

    def read_yolo_rows(self, file: Path, candidates: list[Path]) -> list[dict[str, object]]:
        if not candidates and _METADATA_NAME.fullmatch(file.name):
            raise BadInputError(METADATA_REASON)
        if len({image.parent for image in candidates}) > 1:
            sources = " or ".join(map(self.visit.get_source, candidates[:3]))
            raise BadInputError(f"it may label {sources}; move it beside its image")
        class_list, classes = self.find_class_list(file)
        image, size = None, None
        if candidates:
            image, header = self.visit.get_source(candidates[0]), images.inspect_image(read_file(candidates[0]))
            size = header.upright_jpeg_size or header.decode().shape[1::-1]
        shapes = read_annotations(file, image, size, classes).shapes
        if shapes and class_list is None:
            raise BadInputError(
                "a YOLO file holds class indices only, and its export has no class list; add labels.txt, with one "
                "label a line, or data.yaml to its directory"
            )
        return [_build_shape_row(shape) | {"format": "yolo", "class_list": class_list} for shape in shapes]

    def find_images(self, file: Path, stem: str) -> list[Path]:
        """Return the images named `stem` that are nearest to `file`."""
        candidates = self.images_by_stem.get(normalize_file_name(stem), [])
        best = max((get_proximity(file, image) for image in candidates), default=None)
        return [image for image in candidates if get_proximity(file, image) == best]

    def find_class_list(self, file: Path) -> tuple[str | None, dict[int, str] | None]:
        """Return the source and classes of the list in the directory of `file`, or else in its nearest ancestor.

        A plain list with YOLO files beside it is a complete export, so it does not apply to subdirectories.
        """
        for directory in file.parents:
            candidates = [path for path in self.class_lists if path.parent == directory]
            if directory == file.parent:
                candidates = [path for path in candidates if not is_yaml(path)] or candidates
            elif directory in self.yolo_directories:
                candidates = list(filter(is_yaml, candidates))
            if candidates:
                sources = list(map(self.visit.get_source, candidates))
                try:
                    classes, *others = map(self.read_class_list, candidates)
                except BadInputError as error:
                    raise BadInputError(f"its class list {' or '.join(sources)} is invalid: {error}") from error
                if any(other != classes for other in others):
                    raise BadInputError(f"class lists {' and '.join(sources)} differ; keep the one of this export")
                return sources[0], classes
        return None, None


def _build_shape_row(shape: Shape) -> dict[str, object]:
    return {
        "role": get_role(shape),
        **vars(shape),
        "points": shape.points.tolist(),
        **dict(zip(("image_width", "image_height"), shape.image_size or (None, None), strict=True)),
        **dict(zip(("x_min", "y_min", "x_max", "y_max"), shape.box.tolist(), strict=True)),
    }
