"""Packaging, docs and stored formats."""

import json
import re
import shutil
import subprocess
import sys
import tomllib
from collections import Counter
from dataclasses import make_dataclass
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from quaysight.assets.schemas import TABLES
from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.io.files import write_atomically
from quaysight.ml.common.models.champion import SHIPPED_MODELS
from quaysight.ml.common.models.model_card import ModelCard
from quaysight.ml.common.storage.tables import write_table
from quaysight.ml.draft.schemas import READINGS

ROOT = Path(__file__).parent.parent
SOURCE_DIRECTORIES = ("ml", "assets", "pipelines")


def list_requirement_names(requirements):
    return {re.match(r"[\w-]+", requirement)[0] for requirement in requirements}


def test_light_group_is_a_subset_of_the_dependencies():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    light, full = project["dependency-groups"]["light"], project["project"]["dependencies"]
    assert list_requirement_names(light) < list_requirement_names(full)


def test_no_directory_has_over_fifteen_modules():
    counts = Counter(file.parent for name in SOURCE_DIRECTORIES for file in (ROOT / name).rglob("[!_]*.py"))
    assert max(counts.values()) <= 15, counts.most_common(1)


def apply_hunk(source_root, hunk):
    """Insert a hunk's `+` lines after its context lines, or append them if it has none."""
    name, *lines = hunk.splitlines(keepends=True)
    context, changed = ("".join(line[1:] for line in lines if line[0] in marks) for marks in (" ", " +"))
    text = (path := source_root / name.strip()).read_text()
    assert context in text, hunk
    path.write_text(text.replace(context, changed, 1) if context else f"{text}\n\n{changed}")


def test_contributing_examples_work(tmp_path):
    for name in SOURCE_DIRECTORIES:
        shutil.copytree(ROOT / name, tmp_path / "quaysight" / name, ignore=shutil.ignore_patterns("weights"))
    page = (ROOT / "CONTRIBUTING.md").read_text()
    diffs, checks = (re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL) for language in ("diff", "python"))
    assert len(diffs) == len(checks) == 3
    for hunk in "".join(diffs).split("--- ")[1:]:
        apply_hunk(tmp_path / "quaysight", hunk)
    result = subprocess.run([sys.executable, "-c", "\n".join(checks)], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_docs_name_every_table_and_column():
    sections = dict(re.findall(r"### `(\w+)`(.*?)(?=\n##|\Z)", (ROOT / "docs/tables.md").read_text(), re.DOTALL))
    for name, table in TABLES.items():
        assert set(table.schema.names) - {"visit", "recording", "source", "input_hash"} <= set(
            re.findall(r"`(\w+)`", sections[name])
        ), name


def test_stored_schemas_change_only_with_their_version():
    """A table's columns are a promise to whoever stored it. To change one, raise its version and migrate."""
    released = json.loads((ROOT / "tests/released_schemas.json").read_text())
    assert {
        f"{name} v{table.version}": [f"{f.name}: {f.type}" for f in table.columns] for name, table in TABLES.items()
    }.items() <= released.items()


def test_newer_stored_formats_are_refused(tmp_path):
    pq.write_table(
        READINGS.from_rows([]).replace_schema_metadata({"quaysight.format_version": "99"}), tmp_path / "a.parquet"
    )
    with pytest.raises(QuaysightError, match="newer Quaysight"):
        READINGS.read([tmp_path / "a.parquet"])
    (tmp_path / "model.json").write_text(
        json.dumps(json.loads((SHIPPED_MODELS["draft"] / "model.json").read_text()) | {"format_version": 99})
    )
    with pytest.raises(QuaysightError, match="newer Quaysight"):
        ModelCard.read(tmp_path)


def test_write_atomically_keeps_the_old_file_on_failure(tmp_path):
    write_table(
        READINGS.from_rows([dict.fromkeys(READINGS.schema.names) | {"source": "a.jpg"}]), path := tmp_path / "a.parquet"
    )
    with pytest.raises(OSError, match="full"), write_atomically(path) as temporary_path:
        temporary_path.write_bytes(b"half")
        raise OSError("full")
    assert list(tmp_path.iterdir()) == [path] and READINGS.read([path])["source"].to_pylist() == ["a.jpg"]


def test_from_rows_rejects_a_missing_column():
    with pytest.raises(KeyError, match="source"):
        READINGS.from_rows([{"path": "a.jpg"}])
    renamed = make_dataclass("Reading", [name.replace("draft_m", "draught_m") for name in READINGS.schema.names])
    with pytest.raises(KeyError, match="draft_m"):
        READINGS.from_rows([renamed(*[None] * len(READINGS.schema))])
