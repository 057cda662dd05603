"""The web app's access to the home, cached until the underlying files change."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from threading import RLock
from typing import Annotated, Literal, cast

from pydantic import BaseModel, ConfigDict, StringConstraints

from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.storage.home import Home
from quaysight.ml.common.storage.inbox import InboxPartition
from quaysight.ml.common.storage.reviews import Reviews, Revision

ReviewerName = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]


class ApiRequest(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class UndoRequest(ApiRequest):
    task: Literal["draft", "ships"]
    partition_name: str
    number: int
    by: ReviewerName


class ReviewStore:
    """The home's reviews and tables, shared by all requests. Writes hold `lock`."""

    def __init__(self, home: Home) -> None:
        self.home, self.lock, self._reviews = home, RLock(), dict[tuple[str, str], Reviews]()

    def get_reviews(self, task: str, partition_name: str) -> Reviews:
        """Return the up-to-date reviews of one visit or recording."""
        (partition := InboxPartition(self.home, task, partition_name)).require_existing()
        with self.lock:
            if (task, partition_name) not in self._reviews:
                self._reviews[task, partition_name] = Reviews(partition)
            self._reviews[task, partition_name].refresh()
            return self._reviews[task, partition_name]

    def undo_save(self, request: UndoRequest) -> object:
        """Revert the save `request.number`, and return the number of the reverting save."""
        with self.lock:
            reviews = self.get_reviews(request.task, request.partition_name)
            return {"number": reviews.undo_save(request.by, request.number)}

    def resolve_source(self, source: str) -> Path:
        """Return the path of a row's `source`, which must lie inside the home."""
        path = self.home.root / source
        if not path.resolve().is_relative_to(self.home.root):
            raise QuaysightError(f"{source} lies outside the home, so it is not shown; copy it in")
        return path

    def load_cached[T](self, load: Callable[[Sequence[Path]], T], files: Sequence[Path]) -> T:
        """Return `load(files)`, cached by the files' modification times."""
        modification_times = tuple(file.stat().st_mtime_ns if file.exists() else 0 for file in files)
        return cast(T, _load_cached(load, tuple(files), modification_times))


@lru_cache(maxsize=4)
def _load_cached(load: Callable[[Sequence[Path]], object], files: tuple[Path, ...], _: tuple[int, ...]) -> object:
    return load(files)


def format_signature(revision: Revision | None) -> str | None:
    """Return the author and time of `revision` as text, or None."""
    return f"{revision.reviewer}, {revision.saved_at:%Y-%m-%d %H:%M} UTC" if revision else None
