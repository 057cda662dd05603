"""The promotion gate: whether a candidate model may replace the champion."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

type Metrics = dict[str, float]

OVERALL = "all"
"""The subset that holds every example."""


def escape_subset_name(name: str, reserved_names: Collection[str] = (OVERALL,)) -> str:
    """Return a user's condition name, in quotes if it would collide with a built-in subset. No two names collide."""
    return f'"{name}"' if name.strip('"') in reserved_names else name


@dataclass(frozen=True)
class PromotionPolicy:
    """What one task requires of a candidate, in terms of the columns of its evaluation table."""

    subset_column: str
    count_column: str
    count_description: str
    min_count: int
    """Of the whole validation set."""
    min_subset_count: int
    """A smaller validation subset is not compared."""
    directions: Mapping[str, int]
    """The metrics compared on the validation set: 1 if higher is better, -1 if lower is."""
    rendered_tolerances: Mapping[str, float]
    """How much each metric may worsen on the rendered set, while the model adapts to a site."""

    def find_rejection_reason(self, evaluation: Iterable[Mapping[str, object]]) -> str | None:
        """Return why the candidate must not be promoted, or None if it may be.

        The candidate needs every metric on the whole validation set, and elsewhere each one that the champion has.
        """
        rows = {(str(row["role"]), str(row["pictures"]), str(row[self.subset_column])): row for row in evaluation}

        def get_metric(role: str, image_set: str, subset: str, name: str) -> float | None:
            value = rows.get((role, image_set, subset), {}).get(name)
            return value if isinstance(value, int | float) and not math.isnan(value) else None

        if (count := get_metric("candidate", "validation", OVERALL, self.count_column) or 0) < self.min_count:
            return f"the validation set has only {count:.0f} {self.count_description}; promotion needs {self.min_count}"
        if ("champion", "validation", OVERALL) not in rows:
            return "the champion has no metrics on the validation set; materialize the evaluation again"
        comparisons = [
            (image_set, subset, name, 0.0)
            for role, image_set, subset in rows
            if (role, image_set) == ("champion", "validation")
            if subset == OVERALL
            or (get_metric(role, image_set, subset, self.count_column) or 0) >= self.min_subset_count
            for name in self.directions
        ]
        comparisons += [("rendered", OVERALL, name, tolerance) for name, tolerance in self.rendered_tolerances.items()]
        for image_set, subset, name, tolerance in comparisons:
            candidate, champion = (get_metric(role, image_set, subset, name) for role in ("candidate", "champion"))
            label = f"{name} on {image_set if subset == OVERALL else f'{subset} {image_set}'} images"
            if candidate is None and (champion is not None or (image_set, subset) == ("validation", OVERALL)):
                return f"its {label} is missing"
            if (
                candidate is not None
                and champion is not None
                and self.directions[name] * (candidate - champion) < -tolerance - 1e-12
            ):
                return f"its {label} is {candidate:.4g}, against the champion's {champion:.4g}"
        return None
