"""Splits a dataset by visit or recording, since images of one ship would leak across a random split."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Literal, ReadOnly, TypedDict

from quaysight.ml.common.io.files import combine_hashes, write_bytes
from quaysight.ml.common.storage.home import Home
from quaysight.ml.common.storage.state import StateFile, read_state
from quaysight.ml.common.storage.tables import TableSpec

VALIDATION_FRACTION = 0.2

type Split = Literal["train", "validation"]
type Assignments = dict[str, Split]
"""The first split of each group, under `/<name>`, and of each file, under its hash."""


class ExcludableRow(TypedDict):
    """The columns that both tasks' datasets have. A `note` says why the row is excluded."""

    source: ReadOnly[str]
    input_hash: ReadOnly[str | None]
    note: str | None


class _SplitFile(StateFile):
    sides: Assignments


def assign_persistent_splits(
    home: Home, name: str, table: TableSpec, rows: Sequence[Mapping[str, object]], group_column: str
) -> list[dict[str, object]]:
    """Return `rows` with their `split`. The home stores each assignment, so renaming or deleting changes none."""
    path, assignments = home.state / f"{name}-splits.json", {}
    with home.get_lock(path.name):
        if path.exists():
            assignments = read_state(path, _SplitFile, f"restore it, or delete it to rebuild it from {name}").sides
        if not assignments:
            _record_assignments(assignments, table.read(home.list_table_files(name)).to_pylist(), group_column)
        split_rows = assign_splits(rows, group_column, assignments)
        _record_assignments(assignments, split_rows, group_column)
        write_bytes(path, _SplitFile(sides=assignments).model_dump_json().encode())
    return split_rows


def assign_splits(
    rows: Sequence[Mapping[str, object]], group_column: str, assignments: Assignments
) -> list[dict[str, object]]:
    """Return `rows` with their `split`. A row with a `note` is excluded.

    A new group is assigned by a hash of its name, or to a split that would otherwise be empty.
    """
    votes: dict[str, list[Split]] = defaultdict(list)
    for row in (row for row in rows if not row.get("note")):
        keys = _get_keys(row, group_column)
        votes[str(row[group_column])] += [assignments[key] for key in keys if key in assignments]
    draws = {group: int(combine_hashes([group])[:8], 16) / 16**8 for group, splits in votes.items() if not splits}
    group_splits: dict[str, str] = {group: max(splits, key=splits.count) for group, splits in votes.items() if splits}
    group_splits |= {group: "validation" if draw < VALIDATION_FRACTION else "train" for group, draw in draws.items()}
    for split, select in (("train", max), ("validation", min)):
        if draws and split not in group_splits.values() and (split == "train" or len(group_splits) > 1):
            group_splits[select(draws, key=draws.__getitem__)] = split

    def assign_split(row: Mapping[str, object]) -> dict[str, object]:
        if row.get("note"):
            return {**row, "split": "excluded"}
        split = group_splits[str(row[group_column])]
        if (previous := assignments.get(str(row["input_hash"]), split)) != split:
            note = f"it was in the {previous} split, and its {group_column} is not"
            return {**row, "split": "excluded", "note": note}
        return {**row, "split": split}

    return list(map(assign_split, rows))


def exclude_demo_and_copies(rows: Sequence[ExcludableRow], group_column: str, demo_prefix: str) -> None:
    """Set `note` on each copy of an earlier row's file, and on the demo's rows if there are any others."""
    rows = [row for row in rows if not row.get("note")]
    demo_flags = [str(row.get(group_column)).startswith(demo_prefix) for row in rows]
    has_site_data = not all(demo_flags)
    first_sources: dict[str | None, str] = {}
    for row, is_demo in zip(rows, demo_flags, strict=True):
        if has_site_data and is_demo:
            row["note"] = f"the demo's {group_column}s are left out once the home has other labelled {group_column}s"
        elif (first_source := first_sources.setdefault(row["input_hash"], row["source"])) != row["source"]:
            row["note"] = f"it is a copy of {first_source}"


def _get_keys(row: Mapping[str, object], group_column: str) -> tuple[str, str]:
    """Return the keys in Assignments of `row`'s group and of its file."""
    return f"/{row[group_column]}", str(row["input_hash"])


def _record_assignments(assignments: Assignments, rows: Sequence[Mapping[str, object]], group_column: str) -> None:
    for row in (row for row in rows if row["split"] != "excluded"):
        for key in _get_keys(row, group_column):
            assignments.setdefault(key, "train" if row["split"] == "train" else "validation")
