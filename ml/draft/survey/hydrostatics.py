"""A ship's hydrostatic curves, in metres and tonnes."""

from dataclasses import dataclass

import numpy as np

from quaysight.ml.common.arrays import FloatArray
from quaysight.ml.common.errors import BadInputError
from quaysight.ml.draft.survey.tables.titles import Datum, Role

_DRAFT_TOLERANCE_M = 1e-4
"""The rounding error allowed at the ends of a table that was converted from feet."""


@dataclass(frozen=True)
class Curve:
    """`values` at ascending `drafts_m`, which are measured from the underside of the keel."""

    role: Role
    drafts_m: FloatArray
    values: FloatArray

    def covers_draft(self, draft_m: float) -> bool:
        return bool(self.drafts_m[0] - _DRAFT_TOLERANCE_M <= draft_m <= self.drafts_m[-1] + _DRAFT_TOLERANCE_M)

    def interpolate_value(self, draft_m: float) -> float:
        """Return the value at `draft_m`. It never extrapolates."""
        if not self.covers_draft(draft_m):
            raise BadInputError(
                f"a draft of {draft_m:.3f} m lies outside the {self.role} table, which runs from "
                f"{self.drafts_m[0]:g} to {self.drafts_m[-1]:g} m; add rows on both sides of it"
            )
        return float(np.interp(draft_m, self.drafts_m, self.values))

    def find_bracket(self, draft_m: float) -> list[int]:
        """Return the indices of the two rows that are interpolated at `draft_m`, or [0] if there is one row."""
        upper = min(max(int(np.searchsorted(self.drafts_m, draft_m)), 1), len(self.drafts_m) - 1)
        return [upper - 1, upper] if upper else [0]


@dataclass(frozen=True)
class Hydrostatics:
    """Displacement in t, TPC in t/cm and MTC in t·m/cm at the survey's `table_density`; LCF in m from its reference."""

    curves: dict[Role, Curve]
    units: dict[Role, str]
    """The unit of each column in the source table."""
    datum: Datum | None
    """Of the source table's drafts, if known."""
    flags: list[str]
    provenance: str
    """For the report: the table's location, and each column with the unit that it was read in."""

    def __getitem__(self, role: Role) -> Curve:
        return self.curves[role]


def measure_tpc_ratio(drafts_m: FloatArray, displacements_t: FloatArray, tpcs: FloatArray) -> tuple[float, float]:
    """Return the displacement's slope over the TPC, which is 1 in a consistent table, and its rounding error.

    The arrays are one value per row, in any order, with NaN for an empty cell. The median over long windows makes it
    insensitive to a few mistyped rows.
    """
    rows = np.column_stack([drafts_m, displacements_t, tpcs])
    rows = rows[np.isfinite(rows).all(axis=1) & (tpcs > 0)]
    drafts, displacements, tpcs = rows[np.unique(rows[:, 0], return_index=True)[1]].T
    if len(drafts) < 2:
        return 1.0, 0.0
    integral = np.r_[0, np.cumsum(100 * np.diff(drafts) * (tpcs[1:] + tpcs[:-1]) / 2)]
    window = max(len(drafts) // 4, 1)
    expected_t = integral[window:] - integral[:-window]
    ratio = np.median((displacements[window:] - displacements[:-window]) / expected_t)
    return float(ratio), float(1 / np.median(expected_t) + 0.05 / np.median(tpcs))
