"""An invented 180 m ship, and writers of her survey files and hydrostatic tables."""

import csv

import openpyxl
import yaml

from quaysight.ml.draft.survey.inputs import POSITIONS
from quaysight.pipelines import api

FOOT_M, LONG_TON_T, SHORT_TON_T = 0.3048, 1.0160469088, 0.90718474
HEADER = ["Draft (m)", "Displacement (t)", "TPC", "LCF (m)", "MTC (t.m/cm)"]
# The TPC is 40 + d, so the displacement is 4000 d + 50 d^2. The LCF is positive forward.
ROWS = [[d, 4000 * d + 50 * d * d, 40 + d, round(2 - 0.4 * d, 3), 400 + 20 * d] for d in (n / 2 for n in range(6, 27))]
DISPLACEMENTS_T, CARGO_T = [23_623.3, 47_598.0], 35_474.7


def make_condition(drafts, **settings):
    return {"drafts_m": dict(zip(POSITIONS, drafts, strict=True)), "deductibles_t": {"ballast": 1000}} | settings


INITIAL = make_condition([4, 4, 5.5, 5.5, 7, 7], deductibles_t={"ballast": 12_000})
FINAL = make_condition([10, 10, 10.5, 10.5, 11, 11], deductibles_t={"ballast": 500})
SURVEY = {
    "lbp_m": 180,
    "table_density": 1.025,
    "dock_density": 1.025,
    "lcf_reference": "midship_positive_forward",
    "mark_offset_m": {"fwd": -2, "mid": 0, "aft": 6},
    "hydrostatics": "table.csv",
    "conditions": [INITIAL, FINAL],
}


def scale_rows(draft=1, displacement=1, tpc=1, lcf=1, mtc=1):
    """Return ROWS with each column divided by the size of its new unit."""
    units = draft, displacement, tpc, lcf, mtc
    return [[round(value / unit, 5) for value, unit in zip(row, units, strict=True)] for row in ROWS]


def write_csv(path, rows, delimiter=",", encoding="utf-8"):
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)
    return path.name


def write_workbook(path, sheets, cells=None):
    """Write `sheets`, rows by sheet name, and put `cells`, values by address, on the last sheet."""
    workbook = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    for address, value in (cells or {}).items():
        sheet[address] = value
    workbook.save(path)
    return path.name


def write_survey(directory, *conditions, table=(HEADER, *ROWS), **changes):
    """Write table.csv and survey.yaml, which is SURVEY with `changes`; None removes a key. Return the latter's path."""
    write_csv(directory / "table.csv", table)
    survey = SURVEY | changes | ({"conditions": list(conditions)} if conditions else {})
    path = directory / "survey.yaml"
    path.write_text(yaml.safe_dump({key: value for key, value in survey.items() if value is not None}))
    return path


def run_survey(directory, *conditions, report=None, **changes):
    return api.survey(write_survey(directory, *conditions, **changes), report=report)


def assert_control_result(rows):
    """Assert that `rows` are those of SURVEY, with no flag."""
    assert [round(row["displacement_t"], 1) for row in rows] == DISPLACEMENTS_T
    assert round(rows[1]["cargo_t"], 1) == CARGO_T
    assert [row["flags"] for row in rows] == [None, None]
