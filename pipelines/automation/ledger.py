"""The inbox sensor's record of each partition. It is a file, because a sensor cursor cannot hold thousands."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import BaseModel

from quaysight.ml.common.io.files import combine_hashes, write_bytes
from quaysight.ml.common.storage.state import DamagedStateError, StateFile, read_state


class Arrival(BaseModel):
    """One state of one partition's files."""

    fingerprint: str
    seen_at: float
    done: bool = False
    attempts: int = 0
    """Runs requested so far."""
    content_hash: str | None = None
    """Of the files that were processed. It tells a chmod from a change."""

    def get_run_key(self, partition_key: str) -> str:
        return f"{combine_hashes([partition_key, repr(self.seen_at)])[:20]}-{self.attempts}"


class _LedgerFile(StateFile):
    folders: dict[str, Arrival]


@contextmanager
def edit_ledger(path: Path, report_error: Callable[[str], None]) -> Iterator[dict[str, Arrival]]:
    """Yield the arrivals by partition key, and save them if they change. A damaged file is reported and replaced."""
    ledger, saved_json = _LedgerFile(folders={}), None
    try:
        ledger = read_state(path, _LedgerFile, "it is being rebuilt from the tables") if path.exists() else ledger
        saved_json = ledger.model_dump_json()
    except DamagedStateError as error:
        report_error(str(error))
    yield ledger.folders
    if (updated_json := ledger.model_dump_json()) != saved_json:
        write_bytes(path, updated_json.encode())
