"""The promotion policy for ship models."""

from quaysight.ml.common.models.promotion import PromotionPolicy

PROMOTION_POLICY = PromotionPolicy(
    subset_column="subset",
    count_column="ships",
    count_description="labelled ships",
    min_count=200,
    min_subset_count=30,
    directions={"ap_2d": 1, "aos": 1, "range_error": -1, "gross_errors": -1},
    rendered_tolerances={"ap_2d": 3.0},
)
