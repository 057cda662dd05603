"""Homes that earlier releases wrote. Each archive holds the tables of one rendered visit and one recording."""

import json
import shutil
from pathlib import Path

import duckdb
import pyarrow.parquet as pq
import pytest

from quaysight.assets.schemas import TABLES
from quaysight.ml.common.storage.home import Home
from quaysight.ml.common.storage.migrations import migrate_tables
from quaysight.pipelines.automation.ledger import edit_ledger
from quaysight.pipelines.tables import current, lineage

DATA = Path(__file__).parents[3] / "data"


@pytest.mark.parametrize("version", [1, 2])
def test_released_home_opens_whole_before_and_after_migration(tmp_path, version):
    shutil.unpack_archive(DATA / f"home-format-{version}.tar.xz", tmp_path)
    home = Home(tmp_path)
    expected = {file.parent.name: pq.read_table(file) for file in tmp_path.glob("tables/*/*.parquet")}
    assert len(expected["draft_readings"]) == 2 and len(expected["ship_detections"])
    for _ in range(2):
        for name, rows in expected.items():
            assert current(name, home=tmp_path).select(rows.column_names).to_pylist() == rows.to_pylist(), name
        assert lineage(expected["draft_readings"]["source"][0].as_py(), home=tmp_path)[0]["is_current"]
        migrate_tables(home, TABLES)
    for name in expected:
        assert duckdb.read_parquet(str(home.list_table_files(name)[0])).columns == TABLES[name].stored.schema.names


def test_edit_ledger_reads_released_ledger(tmp_path):
    shutil.unpack_archive(DATA / "home-format-2.tar.xz", tmp_path)
    expected = json.loads((path := tmp_path / "state/visits.json").read_text())["folders"]["a"]
    with edit_ledger(path, pytest.fail) as ledger:
        assert ledger["a"].model_dump().items() >= expected.items()
