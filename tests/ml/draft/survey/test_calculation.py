import json
import math

import pytest

from quaysight.ml.common.errors import QuaysightError
from quaysight.pipelines import api
from support.surveys import make_condition, run_survey


def test_calculate_steps_corrects_trim_by_the_head(tmp_path):
    """Marks 171 m apart show 1.9 m of trim, so the perpendiculars have 2 m: 9 m forward and 7 m aft."""
    offsets = {"fwd": -3.6, "mid": 0, "aft": 5.4}
    condition = make_condition([8.96, 8.96, 8, 8, 7.06, 7.06], mark_offset_m=offsets, dock_density=1.0045)
    [row] = run_survey(tmp_path, condition)
    first, second = 100 * -2 * 48 * 1.2 / 180, 50 * 4 * 20 / 180
    assert [row[name] for name in ("corrected_fwd_m", "corrected_aft_m", "quarter_mean_m")] == pytest.approx([9, 7, 8])
    assert (row["first_trim_t"], row["second_trim_t"]) == pytest.approx((first, second))
    assert row["net_displacement_t"] == pytest.approx((35_200 + first + second) * 0.98 - 1000) and not row["flags"]


def test_calculate_steps_corrects_list(tmp_path):
    [row] = run_survey(tmp_path, make_condition([8, 8, 8.5, 7.5, 8, 8]), breadth_m=30)
    assert row["list_t"] == pytest.approx(6 * 1 * 1) and "list is 1.91 degrees" in row["flags"]
    assert row["net_displacement_t"] == pytest.approx(35_200 + 6 - 1000)


def test_calculate_steps_uncertainty_matches_finite_differences(tmp_path):
    drafts, exact = [7, 7.1, 8.2, 8.2, 9, 9.1], {"density_uncertainty": 0, "deductibles_uncertainty_t": 0}
    shifted = [make_condition([draft + 0.01 * (i == n) for i, draft in enumerate(drafts)]) for n in range(6)]
    first, *others = run_survey(tmp_path, make_condition(drafts, **exact), *shifted)
    assert first["net_uncertainty_t"] == pytest.approx(math.hypot(*(row["cargo_t"] for row in others)), rel=0.02)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"conditions": [make_condition([30] * 6)]}, "outside the displacement table"),
        ({"conditions": [make_condition([3.2] * 6)]}, "outside the mtc table"),
        ({"lcf_reference": "forward_of_aft_perpendicular"}, "check lcf_reference"),
        ({"mtc_rows": [{"draft_m": 3, "mtc": 460}, {"draft_m": 13, "mtc": 660}]}, "two MTC rows lie 10 m apart"),
    ],
)
def test_calculate_steps_refuses_what_the_table_does_not_cover(tmp_path, changes, message):
    with pytest.raises(QuaysightError, match=message):
        run_survey(tmp_path, **changes)


def run_json_survey(directory, survey):
    (directory / "survey.json").write_text(json.dumps(survey))
    return api.survey(directory / "survey.json")


@pytest.mark.parametrize("index", range(4))
def test_survey_reproduces_published_surveys(real_data, tmp_path, index):
    case = json.loads((real_data / "surveys/cases.json").read_text())["cases"][index]
    for row, condition in zip(run_json_survey(tmp_path, case), case["conditions"], strict=True):
        assert {name: row[name] for name in condition["published"]} == pytest.approx(condition["published"], abs=0.0011)
        assert not row["flags"]
    for condition in case["conditions"] if case["id"] == "bea_luna" else ():
        condition |= {"hydrostatic_rows": str(real_data / "surveys/hydrostatics_bea_luna.csv"), "mtc_rows": None}
    rows = run_json_survey(tmp_path, case | {"source_rounds_each_step_to_3_decimals": False})
    assert rows[-1]["cargo_t"] == pytest.approx(case.get("published_cargo_t", 0), rel=2e-4)


@pytest.mark.parametrize("ship", ["ship-a", "ship-b"])
def test_survey_reproduces_ships_workbooks(real_data, tmp_path, ship):
    directory = real_data / "ship-tables" / ship
    case = json.loads((directory / "case.json").read_text())
    keys = ("name", "drafts_m", "mark_offset_m", "dock_density", "deductibles_t")
    conditions = [{key: condition[key] for key in keys} for condition in case["conditions"]]
    survey = case["particulars"] | {"hydrostatics": str(directory / "tables.xlsx"), "conditions": conditions}
    for row, condition in zip(run_json_survey(tmp_path, survey), case["conditions"], strict=True):
        assert row["net_displacement_t"] == pytest.approx(condition["published"]["net_t"], abs=1) and not row["flags"]
        assert row["constant_t"] == pytest.approx(survey["declared_constant_t"], abs=1)
