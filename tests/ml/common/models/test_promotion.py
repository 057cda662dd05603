import pytest

from quaysight.ml.draft.evaluation.promotion import PROMOTION_POLICY as DRAFT_POLICY
from quaysight.ml.ship3d.evaluation.promotion import PROMOTION_POLICY as SHIP_POLICY

POLICIES = pytest.mark.parametrize("policy", [DRAFT_POLICY, SHIP_POLICY], ids=["draft", "ships"])
SUBSETS = [("validation", "all"), ("validation", "night"), ("rendered", "all")]


def create_rows(policy):
    metrics = {policy.count_column: policy.min_count} | dict.fromkeys(policy.directions, 10.0)
    return {
        (role, image_set, subset): {"role": role, "pictures": image_set, policy.subset_column: subset} | metrics
        for role in ("candidate", "champion")
        for image_set, subset in SUBSETS
    }


@POLICIES
@pytest.mark.parametrize("subset", SUBSETS)
def test_policy_rejects_worse_or_missing_metric(policy, subset):
    tolerances = policy.rendered_tolerances if subset[0] == "rendered" else dict.fromkeys(policy.directions, 0)
    for name, tolerance in tolerances.items():
        rows, limit = create_rows(policy), 10 - policy.directions[name] * tolerance
        rows["candidate", *subset][name] = limit
        assert policy.find_rejection_reason(rows.values()) is None
        for value in (limit - policy.directions[name] * 0.001, None, float("nan")):
            rows["candidate", *subset][name] = value
            assert f"its {name} on" in policy.find_rejection_reason(rows.values())


@POLICIES
def test_policy_rejects_metric_missing_from_both_models(policy):
    rows = [row | {"gross_errors": None} for row in create_rows(policy).values()]
    assert policy.find_rejection_reason(rows) == "its gross_errors on validation images is missing"


@POLICIES
@pytest.mark.parametrize("key", [("champion", *SUBSETS[0]), *(("candidate", *subset) for subset in SUBSETS)])
def test_policy_rejects_missing_row(policy, key):
    rows = create_rows(policy)
    del rows[key]
    assert policy.find_rejection_reason(rows.values())


@POLICIES
def test_policy_skips_small_subset_and_rejects_small_validation_set(policy):
    rows = create_rows(policy)
    rows["champion", "validation", "night"][policy.count_column] = policy.min_subset_count - 1
    rows["candidate", "validation", "night"]["gross_errors"] = 99
    assert policy.find_rejection_reason(rows.values()) is None
    rows["candidate", "validation", "all"][policy.count_column] -= 1
    assert f"only {policy.min_count - 1}" in policy.find_rejection_reason(rows.values())
