import numpy as np
import pytest

from quaysight.ml.draft.evaluation.metrics import Case, compute_condition_metrics, compute_metrics
from quaysight.ml.draft.marks import Marks

TRUE_MARKS = Marks.from_labels([(0, 0, 10, 10), (0, 20, 10, 30)], "88")


def create_case(draft_m=5.0, predicted=TRUE_MARKS, visible_fractions=None, condition="normal"):
    confusion = np.array([[0.5, 0.1], [0.0, 0.4]])
    return Case("a", condition, 5.0, draft_m, 0.01, None, predicted, TRUE_MARKS, visible_fractions, confusion)


def test_metrics_report_errors_beside_refusals():
    metrics = compute_condition_metrics(
        [create_case(5.002), create_case(4.996), create_case(None), create_case(6.0, condition="rusted")]
    )
    assert metrics["normal"]["mae_m"] == pytest.approx(0.003)
    assert (metrics["all"]["refused_share"], metrics["all"]["gross_errors"]) == (0.25, 1)
    assert metrics["all"]["covered_share"] == pytest.approx(2 / 3)
    assert metrics["all"]["miou"] == pytest.approx((5 / 6 + 4 / 5) / 2)


def test_average_precision_matches_coco():
    assert compute_metrics([create_case()])["map50"] == 1
    # Half the recall at full precision is 51 of COCO's 101 points.
    assert compute_metrics([create_case(predicted=TRUE_MARKS[[0]])])["map50"] == pytest.approx(51 / 101)
    assert compute_metrics([create_case(predicted=TRUE_MARKS[[0]], visible_fractions=np.array([1, 0.5]))])["map50"] == 1
    assert compute_metrics([create_case(predicted=Marks.from_labels(TRUE_MARKS.boxes, "66"))])["map50"] == 0


def test_metrics_keep_condition_named_all_apart_from_overall():
    metrics = compute_condition_metrics([create_case(condition=name) for name in ("all", '"all"', "/", "/")])
    assert {name: row["cases"] for name, row in metrics.items()} == {"all": 4, '"all"': 1, '""all""': 1, "/": 2}
