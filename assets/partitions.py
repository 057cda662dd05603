"""Partitions: one for each directory in a task's inbox."""

from collections.abc import Mapping
from dataclasses import dataclass

import dagster as dg

from quaysight.ml.common.storage.history import retire_rows
from quaysight.ml.common.storage.home import Home
from quaysight.ml.common.storage.inbox import InboxPartition
from quaysight.ml.common.storage.tables import TableSpec
from quaysight.ml.draft import schemas as draft
from quaysight.ml.ship3d import schemas as ships


@dataclass(frozen=True)
class InboxPartitions:
    task: str
    name: str
    tables: Mapping[str, TableSpec]
    result_table: str
    """The table whose file shows that a partition has been processed."""
    rejects_table: str

    @property
    def definition(self) -> dg.DynamicPartitionsDefinition:
        return dg.DynamicPartitionsDefinition(name=self.name)

    def get_partition(self, context: dg.AssetExecutionContext, home: Home) -> InboxPartition:
        """Return the run's partition. A missing one is an error, so that its stored rows are not emptied."""
        partition = InboxPartition(home, self.task, context.partition_key)
        partition.require_existing()
        return partition

    def retire_partition(self, home: Home, partition_key: str, *tables: str) -> None:
        """Remove a partition's rows from the current view of `tables`, or by default of all."""
        for name in tables or self.tables:
            retire_rows(home, name, self.tables[name], partition_key)


VISITS = InboxPartitions("draft", "visits", draft.TABLES, "draft_readings", "capture_rejects")
RECORDINGS = InboxPartitions("ships", "recordings", ships.TABLES, "ship_detections", "frame_rejects")

ARRIVAL_TAG = "quaysight/arrival"
"""The tag of the runs that the inbox's sensor starts."""
