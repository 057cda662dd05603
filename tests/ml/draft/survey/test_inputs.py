import pytest

from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.draft.survey.inputs import POSITIONS
from support.surveys import FINAL, FOOT_M, INITIAL, LONG_TON_T, assert_control_result, make_condition, run_survey


@pytest.mark.parametrize(
    ("draft", "settings"),
    [
        *((text, {}) for text in ("12' 6\"", "12'-06\"", "12.5'", "12ft6", "12 feet 6 inches", "12\u2032 6\u2033")),
        *((text, {}) for text in ("12' 5 2/2\"", "12,5 ft", "150 in", "381 cm", "3,810")),
        ({"draft": 12.5, "units": "feet"}, {}),
        ({"draft_ft": 12.5}, {}),
        ({"draft_m": 3.81}, {"units": "feet"}),
        ({"draft": 3.81, "units": "metres"}, {"units": "feet"}),
        (12.5, {"units": "feet"}),
        ("12-06", {"Units": "Imperial"}),
    ],
)
def test_read_survey_converts_drafts(tmp_path, draft, settings):
    [row] = run_survey(tmp_path, make_condition([draft] * 6), **settings)
    assert row["displacement_t"] == pytest.approx(15_968.75)


def test_read_survey_takes_units_from_keys(tmp_path):
    conditions = [
        {
            "Drafts (ft)": {name: condition["drafts_m"][name] / FOOT_M for name in POSITIONS},
            "deductibles": {"ballast_lt": condition["deductibles_t"]["ballast"] / LONG_TON_T},
        }
        for condition in (INITIAL, FINAL)
    ]
    offsets = {"forward": -2 / FOOT_M, "midships": 0, "aft": "6 m"}
    removed = dict.fromkeys(["lbp_m", "mark_offset_m", "dock_density"])
    settings = {"lbp_ft": 180 / FOOT_M, "mark_offset_ft": offsets, "dock_density_kg_m3": 1025}
    assert_control_result(run_survey(tmp_path, *conditions, **removed, **settings))


def test_read_survey_passes_remarks_to_the_report(tmp_path):
    remarks = {
        "ship": "MV Aurora 2",
        "berth": "1st pier",
        "wind": "10 kn",
        "swell": "0.3 m",
        "remarks": {"keel": "flat"},
    }
    assert_control_result(run_survey(tmp_path, report=tmp_path / "r.html", **remarks))
    assert all(
        text in (tmp_path / "r.html").read_text() for text in ("ship: MV Aurora 2", "swell: 0.3 m", "keel: flat")
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"conditions": [make_condition([5, 5, None, 5, 5, 5])]}, "mid_port: Field required"),
        ({"conditions": [make_condition([5, 5, "gone.jpg", 5, 5, 5])]}, "no file 'gone.jpg'"),
        ({"conditions": [make_condition([5, 5, "table.csv", 5, 5, 5])]}, "mid_port: table.csv was refused"),
        ({"conditions": [make_condition(["5 yards"] * 6)]}, "'yards' is unknown"),
        ({"conditions": [make_condition([{"draft_m": 12.5, "units": "feet"}] * 6)]}, "draft_m is in metres"),
        ({"conditions": [INITIAL | {"ballast_t": 300}]}, "no setting 'ballast_t'"),
        ({"conditions": [INITIAL | {"slops": "about 300 MT"}]}, "no setting 'slops'"),
        ({"conditions": [INITIAL | {"deductibles_t": "8,266"}]}, "may be 8.266 or 8266"),
        ({"conditions": [INITIAL | {"deductibles_t": "900 tons"}]}, "ambiguous"),
        ({"conditions": [INITIAL | {"deductibles_t": {"ballast (m3)": 900}}]}, "cannot be converted to t"),
        ({"conditions": [INITIAL | {"deductibles_t": {"a": 9, "b": 5, "Total": 14}}]}, "count twice"),
        ({"conditions": [{"drafts": INITIAL["drafts_m"], "deductibles": 9}], "units": "ft"}, "tonnes or long tons"),
        ({"weights": "long tons"}, "no setting 'weights'"),
        ({"lcf_sign": "aft is positive"}, "no setting 'lcf_sign'"),
        ({"units": "fathoms"}, "units must be metres or feet"),
        ({"lbp_ft": 590}, "lbp_m is given twice"),
        ({"keel_thickness": 18}, "keel_thickness_m: Input should be less"),
        ({"lcf_reference": None}, "lcf_reference"),
        ({"dock_density": None}, "lacks dock_density"),
    ],
)
def test_read_survey_refuses_missing_or_ambiguous_values(tmp_path, changes, message):
    with pytest.raises(QuaysightError, match=message):
        run_survey(tmp_path, **changes)


@pytest.mark.parametrize(
    ("items", "message"),
    [
        *(({name: 9}, "by its density") for name in ("lube_gal", "lube (l)", "lube_L", "lube_kl", "fuel_bbl")),
        *(({name: 991}, "no weight") for name in ("fuel_density", "Fuel S.G.", "ballast %")),
        ({"lube (drums)": 9}, "'drums' is unknown"),
        ({"ballast": {"peak": 9}}, "nested items"),
        ({"1P": 11, "600": ""}, "comma in `1P: 11,600`"),
    ],
)
def test_read_survey_refuses_deductibles_that_are_no_weights(tmp_path, items, message):
    with pytest.raises(QuaysightError, match=message):
        run_survey(tmp_path, INITIAL | {"deductibles_t": items})


def test_read_survey_accepts_tank_labels(tmp_path):
    items = dict.fromkeys(["DB 1 (P)", "DB 1 ST", "Fuel (HFO)", "wing L", "wing R", "tank G"], 1)
    [row] = run_survey(tmp_path, INITIAL | {"deductibles_t": items | {"lube (drums)": "2 t"}})
    assert row["deductibles_t"] == 8


def test_read_survey_takes_the_sign_of_an_offset_from_its_side(tmp_path):
    assert_control_result(run_survey(tmp_path, mark_offset_m={"fwd": "2.0 m aft of FP", "mid": 0, "aft": "6F"}))
    with pytest.raises(QuaysightError, match="both a sign and a side"):
        run_survey(tmp_path, mark_offset_m={"fwd": "-2 aft", "mid": 0, "aft": 6})
