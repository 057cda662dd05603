import pytest

from quaysight.ml.common.errors import QuaysightError
from support.surveys import HEADER, LONG_TON_T, ROWS, assert_control_result, run_survey, scale_rows

LONG_TON_TABLE = [
    ["Draft (m)", "Displ (T)", "TPC", "LCF", "MTC"],
    *scale_rows(1, LONG_TON_T, LONG_TON_T, 1, LONG_TON_T),
]


@pytest.mark.parametrize(
    "note",
    [
        *("Specific Gravity = 1.000", "S.G. 1.00", "Density of water: 1000 kg/m3", "Dichte 1,000 t/m3"),
        *("Water density|1.020|t/m3", "Basis 1.020", "62.4 lb/ft3", "36 cu ft/ton", "Values are for fresh water"),
    ],
)
def test_check_applicability_flags_other_water_above_or_below_the_table(tmp_path, note):
    for table in ([note.split("|"), *[["MV Aurora"]] * 4, HEADER, *ROWS], [HEADER, *ROWS, [], note.split("|")]):
        assert "but table_density is 1.025" in run_survey(tmp_path, table=table)[0]["flags"]


def test_check_applicability_flags_another_density_in_a_title(tmp_path):
    table = [["Draft", "Displ at 1.020", *HEADER[2:]], *ROWS]
    assert "a density of 1.020" in run_survey(tmp_path, table=table)[0]["flags"]


@pytest.mark.parametrize(
    "note", ["S.G. 1.025", "1025 kg/m3", "35 ft3/ton", "Frame spacing 1.000 m", "Dock density 1.018", "Hull 1000"]
)
def test_check_applicability_accepts_other_notes(tmp_path, note):
    assert_control_result(run_survey(tmp_path, table=[[note], HEADER, *ROWS]))


def test_find_noted_tons_applies_a_declared_ton(tmp_path):
    assert_control_result(run_survey(tmp_path, table=[["All weights in long tons"], *LONG_TON_TABLE]))
    assert_control_result(run_survey(tmp_path, table=[*LONG_TON_TABLE, ["Displacement is in long tons"]]))


def test_find_noted_tons_leaves_a_mentioned_ton_unsettled(tmp_path):
    table = [["One ton is 2240 lb"], *LONG_TON_TABLE]
    with pytest.raises(QuaysightError, match="hydrostatics_units"):
        run_survey(tmp_path, table=table)
    assert_control_result(run_survey(tmp_path, table=table, hydrostatics_units={"displacement": "LT"}))
