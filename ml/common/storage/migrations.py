"""Upgrades the table files that an earlier release stored."""

import os
from collections.abc import Mapping
from contextlib import suppress

import pyarrow.parquet as pq

from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.io.files import write_bytes
from quaysight.ml.common.storage.home import Home
from quaysight.ml.common.storage.tables import TableSpec, get_format_version, write_table


def migrate_tables(home: Home, tables: Mapping[str, TableSpec]) -> None:
    """Rewrite files of an older format, so that one query can read a whole table. Later calls return at once."""
    marker = home.state / "table-formats"
    versions = repr({name: table.version for name, table in tables.items()}).encode()
    if marker.is_file() and marker.read_bytes() == versions:
        return
    for name, table in tables.items():
        with home.get_lock(name):
            for path in home.list_table_files(name):
                with suppress(QuaysightError):  # a damaged file is reported by the steps that need it
                    if not table.find_schema_error(path) and get_format_version(pq.read_schema(path)) < table.version:
                        stat = path.stat()
                        write_table(table.read_stored([path]), path)
                        os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    write_bytes(marker, versions)
