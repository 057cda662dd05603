import pytest

from support.surveys import FINAL, HEADER, INITIAL, ROWS, assert_control_result, make_condition, run_survey, scale_rows


@pytest.mark.parametrize(
    ("drafts", "flag"),
    [
        ([7, 4, 5.5, 5.5, 4, 7], "by +3.00 m forward and -3.00 m aft, but by +0.00 m amidships"),
        ([4, 4.5, 5.5, 5.5, 7, 7], "by -0.50 m forward"),
        ([4, 4, 5.2, 5.8, 7, 7], "mid_port and mid_stbd differ by 0.60 m"),
        ([8.4, 8.4, 8, 8, 8.4, 8.4], "hog of 0.40 m"),
        ([7, 7, 5.5, 5.5, 4, 4], "by the head is implausible"),
    ],
)
def test_check_drafts_flags_inconsistent_drafts(tmp_path, drafts, flag):
    assert flag in run_survey(tmp_path, make_condition(drafts))[0]["flags"]


@pytest.mark.parametrize(
    ("draft", "column", "value", "flag"),
    [
        (10.5, 3, 2.2, "LCF of 2.2 at 10.5 m does not fit its neighbours, -2 and -2.4"),
        (10.5, 2, 55.0, "TPC of 55 at 10.5 m"),
        (11, 4, 260, "MTC of 260 at 11 m"),
        (10.5, 1, 47_412.5, "displacements at 10.5 and 11 m do not fit the TPC"),
        (4, 1, 10, "not monotonic"),
    ],
)
def test_check_table_flags_a_mistyped_cell(tmp_path, draft, column, value, flag):
    rows = [[*row[:column], value, *row[column + 1 :]] if row[0] == draft else row for row in ROWS]
    assert flag in run_survey(tmp_path, table=[HEADER, *rows])[1]["flags"]


@pytest.mark.parametrize(
    ("rows", "flag"),
    [
        (scale_rows(displacement=1.016), "rises 0.984 times as fast"),
        (scale_rows(mtc=0.01), "the TPC and lbp_m imply about"),
        (scale_rows(lcf=-1), "check lcf_reference"),
        ([[*row[:3], abs(row[3]), row[4]] for row in ROWS], "check for lost signs"),
        ([row for row in ROWS if not 8 < row[0] < 12], "no row between 8 and 12 m"),
    ],
)
def test_check_table_flags_a_wrong_column(tmp_path, rows, flag):
    assert flag in run_survey(tmp_path, table=[HEADER, *rows])[1]["flags"]


def test_check_table_accepts_a_knuckle(tmp_path):
    rows = [[*row[:3], row[3] - 2 * max(row[0] - 10.5, 0), row[4]] for row in ROWS]
    assert not run_survey(tmp_path, table=[HEADER, *rows])[1]["flags"]


def test_check_deductibles_flags_an_item_in_one_condition_only(tmp_path):
    initial = INITIAL | {"deductibles_t": {"ballast": 11_600, "fuel": 400, "slops": 0}}
    rows = run_survey(tmp_path, initial, FINAL | {"deductibles_t": {"ballast": 100}})
    assert not rows[0]["flags"] and "lack fuel (400 t in condition 1);" in rows[1]["flags"]
    assert_control_result(run_survey(tmp_path, initial, FINAL | {"deductibles_t": {"Ballast": 100, "Fuel (t)": 400}}))
    assert_control_result(run_survey(tmp_path, initial, FINAL | {"deductibles_t": 500}))


@pytest.mark.parametrize(
    ("initial", "settings", "constant_t", "flag"),
    [
        ({}, {}, 323, None),
        ({}, {"declared_constant_t": 300}, 323, None),
        ({"deductibles_t": {"ballast": 10_200}}, {}, 2123, "constant of 2123 t, 19% of the lightship, is implausible"),
        ({"deductibles_t": {"ballast": 10_200}, "cargo_on_board_t": 1800}, {}, 323, None),
        ({"deductibles_t": {"ballast": 11_600}}, {"declared_constant_t": 300}, 723, "against 300 t declared"),
        ({"deductibles_t": {"ballast": 12_500}}, {}, -177, "under the lightship's"),
    ],
)
def test_check_constant_uses_the_lightest_condition(tmp_path, initial, settings, constant_t, flag):
    loaded, light = run_survey(tmp_path, FINAL, INITIAL | initial, lightship_t=11_300, **settings)
    assert round(light["constant_t"]) == constant_t and not loaded["flags"]
    assert flag in light["flags"] if flag else not light["flags"]


def test_check_constant_skips_a_lone_loaded_condition(tmp_path):
    [row] = run_survey(tmp_path, FINAL, lightship_t=11_300)
    assert row["constant_t"] is None and not row["flags"]


@pytest.mark.parametrize(
    ("changes", "flag"),
    [
        ({"dock_density": 1.102}, "dock_density of 1.102 is implausible"),
        ({"table_density": 1.25}, "table_density of 1.25 is implausible"),
        ({"mark_offset_m": {"fwd": 2, "mid": 0, "aft": -6}}, "outside the perpendiculars"),
        ({"lbp_m": 108}, "lbp_m is 108"),
    ],
)
def test_check_particulars_flags_implausible_values(tmp_path, changes, flag):
    assert flag in run_survey(tmp_path, **changes)[1]["flags"]


@pytest.mark.parametrize(("fuel", "is_flagged"), [("400", True), ("1.200", True), ("400.125", False), ("0.500", False)])
def test_check_thousands_separators_uses_the_other_weights(tmp_path, fuel, is_flagged):
    [row] = run_survey(tmp_path, INITIAL | {"deductibles_t": {"ballast": "11.600", "fuel": fuel}})
    assert ("may be 11600 t" in (row["flags"] or "")) == is_flagged
