"""One condition's calculation: from six drafts to the net displacement."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from quaysight.ml.common.errors import BadInputError
from quaysight.ml.draft.survey.hydrostatics import Curve, Hydrostatics
from quaysight.ml.draft.survey.inputs import Condition, Survey
from quaysight.ml.draft.survey.tables.titles import Role

MAX_MARK_OFFSET_FRACTION = 1 / 4
MAX_LCF_FRACTION = 1 / 5
"""Of the LBP, from midships. Beyond it, `lcf_reference` or the LCF's unit is wrong."""
DEFAULT_DEDUCTIBLES_UNCERTAINTY_FRACTION = 0.005
MTC_INTERVAL_TOLERANCE = 0.1
"""The fraction by which two looked-up MTC rows may deviate from their nominal distance."""


@dataclass(frozen=True, kw_only=True)
class Steps:
    """The intermediate results, named as the columns of the surveys table, which describe them."""

    apparent_trim_m: float
    lbm_m: float
    corrected_fwd_m: float
    corrected_mid_m: float
    corrected_aft_m: float
    true_trim_m: float
    sag_m: float
    list_deg: float | None
    quarter_mean_m: float
    table_displacement_t: float
    tpc: float
    lcf_aft_of_midship_m: float
    mtc_change: float
    first_trim_t: float
    second_trim_t: float
    list_t: float
    density_t: float
    displacement_t: float
    deductibles_t: float
    net_displacement_t: float
    net_uncertainty_t: float


def calculate_steps(
    survey: Survey,
    condition: Condition,
    table: Hydrostatics,
    drafts_m: Sequence[float],
    uncertainties_m: Sequence[float],
) -> Steps:
    """Return every step for the six `drafts_m` and their `uncertainties_m`, both in the order of POSITIONS."""
    assert condition.mark_offset_m and condition.dock_density

    def round_step(value: float) -> float:
        return round(value + math.copysign(1e-9, value), 3) if survey.round_steps else float(value)

    lbp, marks = survey.lbp_m, condition.mark_offset_m
    offsets, lbm = (marks.fwd, marks.mid, marks.aft), lbp + marks.fwd - marks.aft
    if max(map(abs, offsets)) > MAX_MARK_OFFSET_FRACTION * lbp:
        raise BadInputError("a mark lies over a quarter of the length from its perpendicular; check mark_offset_m")
    means = [round_step((port + stbd) / 2) for port, stbd in zip(drafts_m[::2], drafts_m[1::2], strict=True)]
    apparent_trim = means[2] - means[0]
    fwd, mid, aft = (
        round_step(mean + round_step(offset * apparent_trim / lbm)) for mean, offset in zip(means, offsets, strict=True)
    )
    trim, quarter_mean = round_step(aft - fwd), round_step((fwd + 6 * mid + aft) / 8)

    table_displacement, tpc, lcf = (
        round_step(table[role].interpolate_value(quarter_mean)) for role in (Role.DISPLACEMENT, Role.TPC, Role.LCF)
    )
    lcf = survey.lcf_reference.convert_to_aft_of_midship(lcf, lbp)
    if abs(lcf) > MAX_LCF_FRACTION * lbp:
        raise BadInputError(f"the LCF would lie {abs(lcf):.1f} m from midships; check lcf_reference and lbp_m")
    mtc_change = _calculate_mtc_change(table[Role.MTC], quarter_mean, survey.mtc_half_interval_m)
    first_trim = round_step(100 * trim * tpc * lcf / lbp)
    second_trim = round_step(50 * trim**2 * mtc_change / lbp)
    heel_m = abs(drafts_m[2] - drafts_m[3])
    list_t = round_step(6 * heel_m * (calculate_tpc_difference(condition, table, drafts_m) or 0))
    in_table_water = table_displacement + first_trim + second_trim + list_t
    density_ratio = condition.dock_density / survey.table_density
    density_t, deductibles = round_step(in_table_water * (density_ratio - 1)), sum(condition.deductibles_t.values())

    # Each perpendicular's draft is linear in the three means, and each mean is of two independent readings.
    jacobian = np.eye(3) + np.outer(offsets, (-1, 0, 1)) / lbm
    per_trim = 100 * (tpc * lcf + trim * mtc_change) / lbp
    per_draft = (100 * tpc * np.array([1, 6, 1]) / 8 + per_trim * np.array([-1, 0, 1])) @ jacobian * density_ratio / 2
    deductibles_uncertainty = condition.deductibles_uncertainty_t
    if deductibles_uncertainty is None:
        deductibles_uncertainty = DEFAULT_DEDUCTIBLES_UNCERTAINTY_FRACTION * deductibles
    density_uncertainty = in_table_water * condition.density_uncertainty / survey.table_density
    draft_uncertainties = np.repeat(per_draft, 2) * uncertainties_m
    return Steps(
        apparent_trim_m=apparent_trim,
        lbm_m=lbm,
        corrected_fwd_m=fwd,
        corrected_mid_m=mid,
        corrected_aft_m=aft,
        true_trim_m=trim,
        sag_m=mid - (fwd + aft) / 2,
        list_deg=math.degrees(math.atan(heel_m / survey.breadth_m)) if survey.breadth_m else None,
        quarter_mean_m=quarter_mean,
        table_displacement_t=table_displacement,
        tpc=tpc,
        lcf_aft_of_midship_m=lcf,
        mtc_change=mtc_change,
        first_trim_t=first_trim,
        second_trim_t=second_trim,
        list_t=list_t,
        density_t=density_t,
        displacement_t=in_table_water + density_t,
        deductibles_t=deductibles,
        net_displacement_t=in_table_water + density_t - deductibles,
        net_uncertainty_t=math.hypot(*draft_uncertainties, density_uncertainty, deductibles_uncertainty),
    )


def calculate_tpc_difference(condition: Condition, table: Hydrostatics, drafts_m: Sequence[float]) -> float | None:
    """Return the difference in TPC between the two midship drafts, or None if the table does not reach both."""
    if condition.list_tpc:
        return abs(condition.list_tpc.port - condition.list_tpc.stbd)
    curve, (port, stbd) = table[Role.TPC], drafts_m[2:4]
    is_covered = curve.covers_draft(port) and curve.covers_draft(stbd)
    return abs(curve.interpolate_value(port) - curve.interpolate_value(stbd)) if is_covered else None


def _calculate_mtc_change(mtc: Curve, draft_m: float, half_interval_m: float) -> float:
    """Return the change in MTC over one metre of draft. Two rows count as looked up already."""
    if len(mtc.drafts_m) != 2:
        upper, lower = (mtc.interpolate_value(draft_m + sign * half_interval_m) for sign in (1, -1))
        return (upper - lower) / (2 * half_interval_m)
    mtc.interpolate_value(draft_m)  # raises if the rows are on one side of the draft
    interval_m, change = float(np.diff(mtc.drafts_m)[0]), float(np.diff(mtc.values)[0])
    for nominal_m in (1, 2 * half_interval_m):
        if abs(interval_m / nominal_m - 1) <= MTC_INTERVAL_TOLERANCE:
            return change / nominal_m
    raise BadInputError(
        f"the two MTC rows lie {interval_m:g} m apart; give them 0.5 m either side of {draft_m:.3f} m, "
        "or set mtc_half_interval_m"
    )
