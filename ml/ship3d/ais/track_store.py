"""AIS messages in a temporary file, from which tracks are built for one time window at a time."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from quaysight.ml.common.arrays import FloatArray
from quaysight.ml.ship3d.ais.tracks import (
    WINDOW_MARGIN_S,
    build_tracks,
    get_epoch_seconds,
    get_latest_particulars,
    mask_window,
)
from quaysight.ml.ship3d.schemas import FIX, FIX_QUALITY, MESSAGES

_FIX_SCHEMA = pa.schema([(field.name, field.type) for field in (*FIX, FIX_QUALITY)])


@dataclass(frozen=True)
class TrackStore:
    """The timed fixes of some logs, on disk. Only each ship's particulars stay in memory."""

    reader: pa.ipc.RecordBatchFileReader
    time_spans: FloatArray
    """(batches, 2): the first and last time of each stored batch, in epoch seconds."""
    particulars: pa.Table

    def __len__(self) -> int:
        """Return the number of stored batches, which is 0 only if no fix has a time."""
        return len(self.time_spans)


@contextmanager
def open_track_store(parts: Iterable[pa.Table]) -> Iterator[TrackStore]:
    """Yield a store of the `parts` of a messages table. Its file is deleted on exit."""
    time_spans, particulars = [], get_latest_particulars(MESSAGES.from_rows([]))
    with tempfile.TemporaryFile() as file:
        with pa.ipc.new_file(file, _FIX_SCHEMA, options=pa.ipc.IpcWriteOptions(compression="lz4")) as writer:
            for part in parts:
                if len(latest := get_latest_particulars(part)):
                    particulars = get_latest_particulars(pa.concat_tables([particulars, latest]))
                fixes = part.select(_FIX_SCHEMA.names).filter(pc.and_(part["time"].is_valid(), part["lat"].is_valid()))
                for batch in filter(len, fixes.to_batches()):
                    writer.write_batch(batch)
                    time_spans.append(np.quantile(get_epoch_seconds(batch), (0, 1)))
        yield TrackStore(pa.ipc.open_file(file), np.reshape(time_spans, (-1, 2)), particulars)


def select_tracks(tracks: TrackStore | pa.Table, seconds: FloatArray, margin_s: float = WINDOW_MARGIN_S) -> pa.Table:
    """Return the rows of `tracks` within `margin_s` of any of the epoch `seconds`. NaN is ignored."""
    seconds = np.unique(seconds[~np.isnan(seconds)])
    if isinstance(tracks, pa.Table):
        return tracks.filter(mask_window(get_epoch_seconds(tracks), seconds, margin_s))
    first, last = tracks.time_spans.T
    overlaps = np.searchsorted(seconds, first - margin_s) < np.searchsorted(seconds, last + margin_s, "right")
    batches = (pa.table(tracks.reader.get_batch(index)) for index in np.flatnonzero(overlaps))
    fixes = (select_tracks(batch, seconds, margin_s) for batch in batches)
    tables = [_FIX_SCHEMA.empty_table(), *fixes, tracks.particulars]
    return build_tracks(pa.concat_tables(tables, promote_options="default"))
