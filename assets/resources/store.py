"""The home as a Dagster resource, and the I/O manager that stores every asset in it as Parquet."""

import dagster as dg
import pyarrow as pa

from quaysight.assets.partitions import RECORDINGS, VISITS
from quaysight.assets.schemas import TABLES
from quaysight.assets.version import get_code_version
from quaysight.ml.common.storage.history import Provenance, store_rows
from quaysight.ml.common.storage.home import Home
from quaysight.ml.common.storage.inbox import list_partitions
from quaysight.ml.common.storage.migrations import migrate_tables


class HomeResource(dg.ConfigurableResource[Home]):
    """Provides the Home, with its tables in the current format."""

    path: str | None = None
    """Defaults to $QUAYSIGHT_HOME, then ./data."""

    def create_resource(self, context: dg.InitResourceContext) -> Home:
        migrate_tables(home := Home.from_path(self.path), TABLES)
        return home


class ParquetStore(dg.ConfigurableIOManager):
    """Stores one file per partition in <home>/tables/<asset>/. A multi-partition input is those still in the inbox."""

    home: dg.ResourceDependency[Home]
    run_lock: dg.ResourceDependency[None]
    """Declared here because every step needs the I/O manager, so every run acquires the lock."""

    def handle_output(self, context: dg.OutputContext, obj: pa.Table) -> None:
        name = context.asset_key.path[-1]
        partition_key = context.asset_partition_key if context.has_asset_partitions else None
        provenance = Provenance(context.run_id, get_code_version())
        path = store_rows(self.home, name, TABLES[name], partition_key, obj, provenance)
        context.add_output_metadata({"path": dg.MetadataValue.path(str(path))})

    def load_input(self, context: dg.InputContext) -> pa.Table:
        name = context.asset_key.path[-1]
        if context.has_asset_partitions and not context.has_partition_key:
            task = (VISITS if name in VISITS.tables else RECORDINGS).task
            files = [self.home.get_table_file(name, key) for key in list_partitions(self.home, task)]
            return TABLES[name].read(file for file in files if file.exists())
        file = self.home.get_table_file(name, context.asset_partition_key if context.has_asset_partitions else None)
        if not file.exists():
            raise dg.Failure(f"{name} has not been materialized yet; materialize it first")
        return TABLES[name].read([file])
