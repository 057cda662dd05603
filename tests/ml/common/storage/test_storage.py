"""History, the current view, migrations and the persistent splits."""

import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quaysight.assets.common.health import check_ais_freshness, check_refusal_trend
from quaysight.assets.schemas import TABLES
from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.storage.history import retire_rows
from quaysight.ml.common.storage.home import Home
from quaysight.ml.common.storage.migrations import migrate_tables
from quaysight.ml.common.storage.splits import assign_persistent_splits
from quaysight.pipelines.tables import current
from support.storage import make_reading, store_visit_rows

ROOT = Path(__file__).parents[4]
RELEASED = json.loads((ROOT / "tests/released_schemas.json").read_text())


def read_history(home, name="draft_readings"):
    return sorted(
        pd.read_parquet(home.get_table_directory(name))[["input_hash", "run_id", "is_current"]].itertuples(False, None)
    )


def test_store_rows_keeps_history_and_restores_equal_rows(tmp_path):
    home = Home(tmp_path)
    mtime = store_visit_rows(home, "1", [make_reading("p"), make_reading("q")]).stat().st_mtime_ns
    assert store_visit_rows(home, "2", [make_reading("p"), make_reading("q")]).stat().st_mtime_ns == mtime
    store_visit_rows(home, "3", [make_reading("p", 5.1, "m2"), make_reading("q")])
    assert read_history(home) == [("p", "1", False), ("p", "3", True), ("q", "1", True)]
    store_visit_rows(home, "4", [make_reading("p")])
    assert read_history(home) == [("p", "1", True), ("p", "3", False), ("q", "1", False)]
    retire_rows(home, "draft_readings", TABLES["draft_readings"], "a")
    assert len(read_history(home)) == 3 and not len(current("draft_readings", home=tmp_path))


def test_store_rows_without_history_keeps_only_deleted_inputs(tmp_path):
    home = Home(tmp_path)
    (home.get_inbox("draft") / "a").mkdir(parents=True)
    (home.get_inbox("draft") / "a" / "present.jpg").touch()
    store_visit_rows(home, "1", [{"input_hash": name} for name in ("present", "deleted")], name="ms400_captures")
    store_visit_rows(home, "2", [], name="ms400_captures")
    assert read_history(home, "ms400_captures") == [("deleted", "1", False)]


def test_store_rows_loses_nothing_under_concurrency(tmp_path):
    home = Home(tmp_path)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda run: store_visit_rows(home, str(run), [make_reading("p", run)]), range(16)))
    assert len(read_history(home)) == 16 and len(current("draft_readings", home=tmp_path)) == 1


def test_store_rows_on_full_disk_damages_nothing(tmp_path):
    store_visit_rows(home := Home(tmp_path), "1", [make_reading("p")])
    code = """if True:
        import resource, signal, sys, support.storage as t
        from quaysight.ml.common.storage.home import Home
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        t.store_visit_rows(Home.from_path(sys.argv[1]), "2", [t.make_reading("q")])"""
    result = subprocess.run([sys.executable, "-c", code, tmp_path], cwd=ROOT / "tests", capture_output=True, text=True)
    assert "File too large" in result.stderr and read_history(home) == [("p", "1", True)]
    assert len(list(home.get_table_directory("draft_readings").iterdir())) == 1


def test_current_matches_documented_queries(tmp_path, monkeypatch):
    home = Home(tmp_path / "data")
    store_visit_rows(home, "1", [make_reading("p", 4), make_reading("gone")])
    store_visit_rows(home, "2", [make_reading("p", 5, "m2")])
    store_visit_rows(home, "3", [make_reading("p", 5, "m2"), make_reading("q", 7)], visit="copy")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("QUAYSIGHT_HOME")
    namespace = {}
    for example in re.findall(r"```python\n(.*?)```", (ROOT / "docs/tables.md").read_text(), re.DOTALL):
        exec(example, namespace)
    for view in (namespace["by_duckdb"].df(), namespace["by_pandas"], namespace["by_call"]):
        assert sorted(zip(view.visit, view.draft_m, strict=True)) == [("a", 5), ("copy", 7)]


@pytest.mark.parametrize(
    "name", [name for name, table in TABLES.items() if f"{name} v1" in RELEASED and table.version > 1]
)
def test_migrate_tables_preserves_every_format_1_column(tmp_path, name):
    released = RELEASED[f"{name} v1"]
    home, declared = Home(tmp_path), TABLES[name]

    def get_released_type(data_type, text):
        if pa.types.is_list(data_type):
            return pa.list_(get_released_type(data_type.value_type, text))
        return (
            pa.struct([f for f in data_type if f"{f.name}: " in text]) if pa.types.is_struct(data_type) else data_type
        )

    def make_value(data_type):
        if pa.types.is_nested(data_type):
            return (
                {f.name: make_value(f.type) for f in data_type}
                if pa.types.is_struct(data_type)
                else [make_value(data_type.value_type)]
            )
        return {"string": "x", "binary": b"x", "bool": True}.get(str(data_type), 1)

    columns = dict(column.split(": ", 1) for column in released)
    schema = pa.schema(
        [(key, get_released_type(declared.schema.field(key).type, text)) for key, text in columns.items()]
    )
    assert [f"{f.name}: {f.type}" for f in schema] == released
    old = pa.Table.from_pylist([{f.name: make_value(f.type) for f in schema}], schema)
    home.get_table_directory(name).mkdir(parents=True)
    pq.write_table(old.replace_schema_metadata({"quaysight.format_version": "1"}), home.get_table_file(name))
    for _ in range(2):
        assert (
            declared.read(home.list_table_files(name)).select(schema.names).cast(schema).to_pylist() == old.to_pylist()
        )
        migrate_tables(home, TABLES)
    assert duckdb.read_parquet(f"{home.get_table_directory(name)}/*.parquet").columns == declared.stored.schema.names


def test_store_rows_names_file_with_other_columns(tmp_path):
    path = store_visit_rows(Home(tmp_path), "1", [make_reading("p")])
    pq.write_table(pq.read_table(path).drop_columns("draft_m"), path)
    with pytest.raises(QuaysightError, match="breaks its schema at draft_m"):
        store_visit_rows(Home(tmp_path), "2", [make_reading("q")])


@given(st.lists(st.dictionaries(st.sampled_from("pqrstuvw"), st.sampled_from("abcdef"), min_size=1), max_size=5))
def test_splits_survive_renaming_merging_and_deleting(tmp_path_factory, days):
    home, splits = Home(tmp_path_factory.mktemp("home")), {}
    for visit_by_image in days:
        rows = [{"visit": visit, "input_hash": image} for image, visit in visit_by_image.items()]
        rows = assign_persistent_splits(home, "draft_dataset", TABLES["draft_dataset"], rows, "visit")
        used = [row for row in rows if row["split"] != "excluded"]
        assert all(splits.setdefault(row["input_hash"], row["split"]) == row["split"] for row in used)
        assert len({(row["visit"], row["split"]) for row in used}) == len({row["visit"] for row in used})


def test_health_checks_warn_of_rising_refusals_and_stale_ais(tmp_path):
    store_visit_rows(home := Home(tmp_path), "1", [make_reading(str(n)) for n in range(60)])
    assert check_refusal_trend(home, "b", ["ok"] * 29 + ["refused"]).passed
    assert not check_refusal_trend(home, "b", ["ok", "refused"] * 15).passed
    early, late = (pa.table({"time": [datetime(2024, 1, 1, hour, tzinfo=UTC)]}) for hour in (1, 2))
    assert check_ais_freshness(early, late).passed and not check_ais_freshness(late, early).passed
