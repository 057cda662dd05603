"""Scale decoding, fitting and decision logic, on synthetic marks in crop pixels."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quaysight.ml.draft.localization.column import find_columns
from quaysight.ml.draft.localization.waterline import cross_waterline
from quaysight.ml.draft.marks import Marks
from quaysight.ml.draft.options import ReadOptions
from quaysight.ml.draft.refusal_reasons import RefusalError, RefusalReason
from quaysight.ml.draft.scale.decision import combine_columns, combine_crops
from quaysight.ml.draft.scale.fitting import (
    decode_lowest_value,
    estimate_submerged_px,
    extrapolate_scale,
    find_phase,
    fit_water_level,
)
from quaysight.ml.draft.scale.hough_baseline import apply_equation_4
from quaysight.ml.draft.scale.measurement import Measurement
from quaysight.ml.draft.scale.metre_decoding import group_metre_mark

WATER_Y = 900.0


def format_metric_label(decimetre):
    return str(decimetre % 10) if decimetre % 10 else f"{decimetre // 10}M"


def make_marks(draft_m, row_count=12, label_overrides=None, format_label=format_metric_label, growth=0.0, lean=0.0):
    boxes, characters = [], ""
    first = 2 * int(draft_m * 5 + 1.0001)
    for decimetre in range(first, first + 2 * row_count, 2):
        height_dm = decimetre - draft_m * 10
        bottom = WATER_Y - 20 * height_dm * (1 + growth * height_dm)
        label = (label_overrides or {}).get(decimetre, format_label(decimetre))
        for index in range(len(label)):
            x = 100 + lean * (WATER_Y - bottom) - 17 * (len(label) - 1 - index)
            boxes.append((x - 7, bottom - 20, x + 7, bottom))
        characters += label
    marks = Marks.from_labels(boxes, characters)
    return Marks(marks.boxes, marks.scores * 0.85)


def read_marks(marks, left_edge=0.0):
    try:
        column = find_columns(marks)[0]
        phase = find_phase(column)
        level = fit_water_level(column, phase, WATER_Y)
        lowest, log_odds = decode_lowest_value(column, phase, marks, np.full(1000, left_edge), WATER_Y)
    except RefusalError as error:
        return error.reason
    outcome = combine_crops([make_measurement(lowest + 0.2 * level.row, log_odds)])
    return outcome if isinstance(outcome, RefusalReason) else outcome.draft_m


def make_measurement(draft_m, log_odds=None, uncertainty_m=0.01):
    return Measurement(draft_m, uncertainty_m, np.zeros(2), np.zeros((0, 2)), log_odds or {0: 0.0})


@given(st.floats(1.5, 24), st.floats(-0.004, 0.004), st.floats(-0.3, 0.3), st.integers(6, 15))
def test_scale_is_accurate_under_perspective_and_lean(draft_m, growth, lean, row_count):
    assert read_marks(make_marks(draft_m, row_count, growth=growth, lean=lean)) == pytest.approx(draft_m, abs=0.004)


@pytest.mark.parametrize(
    "label_overrides",
    [{86: "8"}, {84: "", 86: ""}, {90: "3M", 110: "11M"}, {100: "0M"}, {90: "M"}, {90: "9", 100: "10"}],
    ids=["misread", "rusted away", "wrong metre outvoted", "tens lost", "digit lost", "no M"],
)
def test_scale_tolerates_misread_and_missing_marks(label_overrides):
    assert read_marks(make_marks(8.13, 15, label_overrides)) == pytest.approx(8.13, abs=0.003)


def test_extrapolate_scale_follows_lowest_marks_under_flare():
    heights = np.array([0.32, 1.36, 2.42, 3.42, 4.35, 5.24, 6.02, 6.88, 7.56, 8.18, 8.82])
    row, _, sigma = extrapolate_scale(heights, np.arange(11), np.full(11, 0.014))
    assert row == pytest.approx(-0.3, abs=0.03) and sigma < 0.05


def test_scale_ignores_displaced_mark():
    marks = make_marks(8.13)
    marks.boxes[1, [1, 3]] += 7
    assert read_marks(marks) == pytest.approx(8.13, abs=0.004)


@pytest.mark.parametrize(
    "marks, expected",
    [
        (make_marks(8.13, 4), RefusalReason.NO_METRE),
        (make_marks(8.13, 2, {84: "7"}), RefusalReason.FEW_MARKS),
        (make_marks(8.13, 12, {100: "7M"}), RefusalReason.METRE_UNCLEAR),
        (make_marks(4.05, format_label=str), RefusalReason.NO_SCALE),
        (make_marks(0.5, 7, format_label=lambda decimetre: str(decimetre // 2)), RefusalReason.NO_SCALE),
        (make_marks(8.13, 12, dict.fromkeys((82, 84, 86, 88), "")), RefusalReason.WATER_TOO_FAR),
        (make_marks(0.3, 4, format_label=str), RefusalReason.METRE_UNCLEAR),
    ],
    ids=["no metre", "two uncertain marks", "metres disagree", "decimetres", "feet", "ends high", "4 6 8 10"],
)
def test_scale_refuses_ambiguous_marks_with_reason(marks, expected):
    assert read_marks(marks) is expected


def test_metre_is_refused_if_tens_digit_may_be_outside_image():
    assert read_marks(make_marks(3.5, 6)) == pytest.approx(3.5, abs=0.003)
    assert read_marks(make_marks(3.5, 6), left_edge=70) is RefusalReason.METRE_UNCLEAR


def test_metre_is_refused_if_units_digit_may_be_missing():
    marks = make_marks(19.5, 6)
    assert read_marks(marks) == pytest.approx(19.5, abs=0.003)
    zero = marks.characters.index("0")
    marks.boxes[zero - 1, [0, 2]] += 9
    assert read_marks(marks[np.arange(len(marks)) != zero]) is RefusalReason.METRE_UNCLEAR


def test_metre_is_refused_if_box_may_hold_two_digits():
    marks = make_marks(5.7, 5)
    marks.boxes[1, 0] -= 6
    assert marks.characters[1] == "6" and read_marks(marks) is RefusalReason.METRE_UNCLEAR


def test_estimate_submerged_px_detects_reflected_mark():
    [normal], [mirrored] = (
        find_columns(make_marks(8.73, label_overrides=label_overrides))[:1] for label_overrides in (None, {88: "9M"})
    )
    assert estimate_submerged_px(normal, find_phase(normal), WATER_Y) == 0
    assert estimate_submerged_px(mirrored, find_phase(mirrored), WATER_Y) == pytest.approx(34)


@pytest.mark.parametrize("draft_m", [10.45, 10.89])
def test_metre_is_refused_for_single_digit_1(draft_m):
    assert read_marks(make_marks(draft_m, 5, {110: "1M"})) is RefusalReason.METRE_UNCLEAR


def test_find_columns_separates_two_columns():
    left, right = make_marks(8.13), make_marks(8.13, 5)
    columns = find_columns(Marks.concatenate([left, Marks(right.boxes + np.float32([300, -200] * 2), right.scores)]))
    assert [len(column.rows) for column in columns] == [12, 5]


@given(st.floats(20, 80), st.floats(0.5, 4))
def test_cross_waterline_ignores_specks_and_quay(expected_y, softness):
    logits = ((np.arange(200) - expected_y) / softness).clip(-9, 9)
    logits[2:4], logits[150:] = 3, -9
    assert cross_waterline(logits).position == pytest.approx(expected_y, abs=0.01)


def test_cross_waterline_returns_none_without_edge():
    assert cross_waterline(np.full(50, -5.0)) is None and cross_waterline(np.full(50, 5.0)) is None


def test_combine_crops_pools_outcomes():
    nine_metres, three_metres = make_measurement(8.5, {0: 0, -6: -4}), make_measurement(2.5, {0: 0, 6: -4})
    assert combine_crops([nine_metres, three_metres, RefusalReason.NO_WATER]) is RefusalReason.METRE_UNCLEAR
    assert (
        combine_crops([make_measurement(8.5), RefusalReason.METRE_UNCLEAR, RefusalReason.NO_WATER])
        is RefusalReason.METRE_UNCLEAR
    )
    assert (
        combine_crops([make_measurement(8.5), make_measurement(8.6), make_measurement(8.5)])
        is RefusalReason.WATER_UNCLEAR
    )
    assert combine_crops([make_measurement(8.998), make_measurement(9.002)]).draft_m == pytest.approx(9)
    assert combine_columns([make_measurement(8.5), make_measurement(8.7)]) is RefusalReason.COLUMNS_DISAGREE


def test_combine_crops_counts_unreadable_metre_as_uniform_vote():
    one_mark, two_marks = make_measurement(8.5, {0: 0, 10: -3.9}), make_measurement(8.5, {0: 0, 10: -7.8})
    assert combine_crops([one_mark, one_mark, RefusalReason.NO_METRE]) is RefusalReason.METRE_UNCLEAR
    assert combine_crops([one_mark, one_mark, RefusalReason.NO_WATER]).draft_m == pytest.approx(8.5)
    assert combine_crops([two_marks, two_marks, RefusalReason.NO_METRE]).draft_m == pytest.approx(8.5)


def test_combine_crops_needs_near_if_one_crop_has_tens_digit():
    conclusive = [make_measurement(5.2, {0: 0, 10: -7.8})]
    assert combine_crops(
        conclusive, tens_checks=[make_measurement(5.3), RefusalReason.NO_METRE]
    ).draft_m == pytest.approx(5.2)
    assert (
        combine_crops(conclusive, tens_checks=[make_measurement(5.2), make_measurement(15.3)])
        is RefusalReason.METRE_UNCLEAR
    )
    assert combine_crops(conclusive, ReadOptions(near_m=15), [make_measurement(15.3)]).draft_m == pytest.approx(15.2)


def test_metre_is_refused_if_mark_top_is_occluded():
    marks = make_marks(15.3, 4, {160: "10M"})
    marks.boxes[-3:, 1] += 2.5
    assert read_marks(marks) is RefusalReason.NO_METRE
    assert read_marks(make_marks(15.3, 4)) == pytest.approx(15.3, abs=0.003)


def test_group_metre_mark_keeps_tens_digit_on_slanted_baseline():
    boxes = np.array([(x - 7, y - 20, x + 7, y) for x, y in ((73, 519), (100, 500), (130, 486))])
    mark = group_metre_mark(Marks.from_labels(boxes, "14M"), np.array([100.0, 500.0]), 40, 0)
    assert mark.digits.characters == ["1", "4"]


def test_equation_4_handles_metre_mark_above_or_lowest():
    assert apply_equation_4(150, 130, 90, 50, 0.6, 9, metre_is_above=True) == pytest.approx(8.5)
    assert apply_equation_4(150, 130, 90, 50, 0.0, 9, metre_is_above=False) == pytest.approx(8.9)


def test_combine_crops_refuses_if_majority_is_imprecise():
    def make_measurements(*uncertainties_m):
        return [
            Measurement(14.54, value, np.zeros(2), np.zeros((0, 2)), {0: 0.0, 1: -9.0}) for value in uncertainties_m
        ]

    assert combine_crops(make_measurements(0.08, 0.13, 0.02)) is RefusalReason.WATER_UNCLEAR
    assert combine_crops(make_measurements(0.02, 0.13, 0.02)).draft_m == pytest.approx(14.54)
