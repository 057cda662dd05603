"""The promotion policy for draft models."""

from quaysight.ml.common.models.promotion import PromotionPolicy

PROMOTION_POLICY = PromotionPolicy(
    subset_column="condition",
    count_column="known_drafts",
    count_description="known drafts",
    min_count=20,
    min_subset_count=1,
    directions={"gross_errors": -1, "refused_share": -1, "mae_m": -1},
    # Rendered scenes also expose site labels that all have the same bias.
    rendered_tolerances={"gross_errors": 0.0, "refused_share": 0.05, "mae_m": 0.002},
)
