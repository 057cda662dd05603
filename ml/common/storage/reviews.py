"""Saves from the review page: one immutable file for each, in the partition's directory."""

import json
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.io.files import combine_hashes, write_bytes
from quaysight.ml.common.storage.inbox import LOOSE_FILES, InboxPartition
from quaysight.ml.common.storage.state import StateFile, read_state

REVIEWS = "reviews"
_FILE_NAME = re.compile(r"review-(\d+)\.json")

ReviewState = dict[str, Any]
"""One frame's labels, in the JSON structure of the task's review page."""


class ConflictError(QuaysightError):
    """Another reviewer has saved since this one loaded the frame."""


class _Change(BaseModel):
    was: ReviewState
    state: ReviewState


class _ReviewFile(StateFile):
    by: str
    at: datetime
    changes: dict[str, _Change]


@dataclass(frozen=True)
class Revision:
    number: int
    reviewer: str
    saved_at: datetime
    file: Path
    state: ReviewState
    previous_state: ReviewState
    """The model's output, or the state of the previous revision."""


def make_review_key(input_hash: str, frame: int = 0) -> str:
    """Return a frame's review key. It depends on content alone, so that a review survives renaming the file."""
    return f"{input_hash}/{frame}"


def is_review(file: Path) -> bool:
    return file.parent.name == REVIEWS and bool(_FILE_NAME.fullmatch(file.name))


def get_review_directory(partition: InboxPartition) -> Path:
    """Return the directory of the partition's review files. That of the loose files is outside the inbox."""
    parent = partition.home.state / f"loose-{partition.task}" if partition.name == LOOSE_FILES else partition.directory
    return parent / REVIEWS


class Reviews:
    """The latest revision of each reviewed frame of one partition."""

    def __init__(self, partition: InboxPartition) -> None:
        self.partition, self.directory, self.count = partition, get_review_directory(partition), 0
        self.latest: dict[str, Revision] = {}
        self.refresh()

    def refresh(self) -> None:
        """Load the files that were saved since the last call."""
        matches = ((_FILE_NAME.fullmatch(file.name), file) for file in self.directory.glob("*"))
        for number, file in sorted((int(match[1]), file) for match, file in matches if match):
            if number > self.count:
                review = read_state(file, _ReviewFile, "restore it, or move it away")
                for key, change in review.changes.items():
                    self.latest[key] = Revision(number, review.by, review.at, file, change.state, change.was)
                self.count = number

    def get_active_revision(self, key: str) -> Revision | None:
        """Return the latest revision of `key`, or None if there is none or it restored the model's output."""
        revision = self.latest.get(key)
        return None if revision is None or revision.state.get("machine") else revision

    def get_revision_number(self, key: str) -> int:
        """Return the number of the latest revision of `key`, or 0."""
        return self.latest[key].number if key in self.latest else 0

    def save(
        self, reviewer: str, changes: dict[str, tuple[ReviewState, ReviewState]], base_numbers: dict[str, int]
    ) -> int:
        """Save `changes`, each key's old and new state, and return the new revision number.

        Raises ConflictError if a key's latest revision is not the one in `base_numbers`.
        """
        with self.partition.home.get_lock(f"reviews-{combine_hashes([str(self.directory)])[:16]}"):
            self.partition.require_existing()
            self.refresh()
            for key in (key for key in changes if self.get_revision_number(key) != base_numbers[key]):
                cause = "its reviews were removed"
                if other := self.latest.get(key):
                    cause = f"{other.reviewer} saved this at {other.saved_at:%H:%M:%S} UTC"
                raise ConflictError(f"Not saved: {cause}. Reload to see that, then make your change again.")
            document = {
                "format_version": 1,
                "by": reviewer,
                "at": datetime.now(UTC).isoformat(),
                "changes": {key: {"was": old, "state": new} for key, (old, new) in changes.items()},
            }
            path = self.directory / f"review-{self.count + 1:06}.json"
            write_bytes(path, json.dumps(document, allow_nan=False).encode())
            self.refresh()
            return self.count

    def undo_save(self, reviewer: str, number: int) -> int:
        """Restore what revision `number` replaced, where nothing newer exists, and return the new revision number."""
        self.refresh()
        changes = {key: (last.state, last.previous_state) for key, last in self.latest.items() if last.number == number}
        if not changes:
            raise ConflictError("Not undone: a later save has replaced that one.")
        return self.save(reviewer, changes, dict.fromkeys(changes, number))
