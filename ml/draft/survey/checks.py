"""Cross-checks of a survey. Each yields flags: messages about an input that is probably wrong."""

import math
import re
from collections.abc import Iterator, Sequence

import numpy as np

from quaysight.ml.common.io.quantities import is_unit, split_header
from quaysight.ml.common.io.text import normalize_name
from quaysight.ml.draft.survey.calculation import Steps, calculate_tpc_difference
from quaysight.ml.draft.survey.deductibles import ThreeDecimalTonnes
from quaysight.ml.draft.survey.hydrostatics import Curve, Hydrostatics
from quaysight.ml.draft.survey.inputs import Condition, Survey
from quaysight.ml.draft.survey.tables.blocks import MIN_FULL_TABLE_ROWS
from quaysight.ml.draft.survey.tables.titles import Role

MAX_LIST_DEG = 0.5
"""Of the UNECE code. Without a breadth, twice this is allowed over the waterplane's mean breadth."""
MAX_UNCORRECTED_HEEL_M = 0.05
MAX_TWIST_M = 0.25
"""By which the sides may differ at an end, beyond the list amidships. Real surveys show up to 0.2 m."""
MAX_BENDING_FRACTION = 1 / 800
"""Of the LBP. More hog or sag is more often a misread draft than a bent ship."""
TRIM_FRACTIONS = (-0.015, 0.04)
"""The plausible trim, as a fraction of the LBP."""
MAX_LCF_SPIKE_FRACTION = 0.001
MAX_LCF_FORWARD_FRACTION = 0.015
"""Of the LBP. The stern widens with the draft, so the LCF of a loaded ship lies aft of the light one's."""
MAX_LIGHT_DRAFT_FRACTION = 0.6
"""Of the deepest draft. A table that starts deeper shows no trend in the LCF."""
MAX_SPIKE_FRACTION = 0.01
"""Of a TPC or MTC."""
MAX_STEP_ERROR_FRACTION = 0.02
"""Of the displacement between two rows, against their TPC."""
MAX_USUAL_STEP_M, MAX_INTERPOLATION_ERROR_M = 1.01, 0.005
"""Rows further apart are flagged if interpolation costs more than this much draft."""
CONSTANT_LIMIT = (300, 0.05)
DECLARED_CONSTANT_TOLERANCE = (100, 0.01)
"""Each is tonnes, plus a fraction of the lightship. Constants are usually 1 to 5 % of it."""
WATER_DENSITY_RANGE = (0.99, 1.04)
"""In t/m³: from warm fresh water weighed in air, 0.993, to the Suez Canal's Bitter Lakes."""
BOX_MTC_RATIOS = (0.45, 1.1)
"""MTC over TPC x LBP / 12: 0.5 for a rhombic waterplane, and 1 for a rectangle, which may overhang the LBP."""


def check_particulars(survey: Survey, condition: Condition, table: Hydrostatics, steps: Steps) -> Iterator[str]:
    """Check the densities, the signs of the mark offsets and the LBP."""
    low, high = WATER_DENSITY_RANGE
    for key, density in (("dock_density", condition.dock_density), ("table_density", survey.table_density)):
        if density and not low <= density <= high:
            yield f"a {key} of {density:g} is implausible: the water of ports lies between {low} and {high}; check it"
    if (marks := condition.mark_offset_m) and marks.aft < 0 < marks.fwd:
        yield "mark_offset_m puts the marks of both ends outside the perpendiculars; check the signs: negative is aft"
    ratio = 12 * table[Role.MTC].interpolate_value(steps.quarter_mean_m) / max(steps.tpc, 0.01) / survey.lbp_m
    if not BOX_MTC_RATIOS[0] <= ratio <= BOX_MTC_RATIOS[1]:
        shortest_m, longest_m = (ratio * survey.lbp_m / limit for limit in BOX_MTC_RATIOS[::-1])
        yield (
            f"lbp_m is {survey.lbp_m:g}, but the table's MTC and TPC are of a ship of {shortest_m:.0f} to "
            f"{longest_m:.0f} m; check it"
        )


def check_drafts(
    survey: Survey, condition: Condition, table: Hydrostatics, drafts_m: Sequence[float], steps: Steps
) -> Iterator[str]:
    """Check the six `drafts_m`, in the order of POSITIONS, against each other."""
    fwd_heel, mid_heel, aft_heel = (port - stbd for port, stbd in zip(drafts_m[::2], drafts_m[1::2], strict=True))
    if abs(mid_heel) > MAX_UNCORRECTED_HEEL_M and calculate_tpc_difference(condition, table, drafts_m) is None:
        yield "no list correction was made, since the table does not reach both midship drafts; add list_tpc"
    mean_breadth_m = 100 * steps.tpc / survey.table_density / survey.lbp_m
    if (steps.list_deg or 0) > MAX_LIST_DEG:
        yield f"the list is {steps.list_deg:.2f} degrees, over the {MAX_LIST_DEG} of good practice"
    elif steps.list_deg is None and abs(mid_heel) > mean_breadth_m * math.radians(2 * MAX_LIST_DEG):
        yield f"mid_port and mid_stbd differ by {abs(mid_heel):.2f} m, a list of about a degree or more; check them"
    low, high = min(mid_heel, 0) - MAX_TWIST_M, max(mid_heel, 0) + MAX_TWIST_M
    if not low <= min(fwd_heel, aft_heel) <= max(fwd_heel, aft_heel) <= high:
        yield (
            f"the sides differ (port less starboard) by {fwd_heel:+.2f} m forward and {aft_heel:+.2f} m aft, "
            f"but by {mid_heel:+.2f} m amidships, which no list explains; check for swapped or misread drafts"
        )
    if abs(steps.sag_m) > MAX_BENDING_FRACTION * survey.lbp_m:
        yield f"a {'sag' if steps.sag_m > 0 else 'hog'} of {abs(steps.sag_m):.2f} m is implausible; check the drafts"
    if not TRIM_FRACTIONS[0] <= steps.true_trim_m / survey.lbp_m <= TRIM_FRACTIONS[1]:
        end = "stern" if steps.true_trim_m > 0 else "head"
        yield f"a trim of {abs(steps.true_trim_m):.2f} m by the {end} is implausible; check the fwd and aft drafts"


def check_table(survey: Survey, table: Hydrostatics, steps: Steps) -> Iterator[str]:
    """Check the table against itself: its trends as a whole, and the rows that `steps` used."""
    displacement, draft_m, half_m = table[Role.DISPLACEMENT], steps.quarter_mean_m, survey.mtc_half_interval_m
    if (falls := np.diff(displacement.values) <= 0).any():
        yield f"the table is not monotonic: displacement falls after {displacement.drafts_m[falls.argmax()]:g} m"
    yield from _check_displacement_step(table, draft_m)
    for role, drafts_m, tolerance in (
        (Role.TPC, [draft_m], MAX_SPIKE_FRACTION * steps.tpc + 0.1),
        (Role.LCF, [draft_m], MAX_LCF_SPIKE_FRACTION * survey.lbp_m),
        (Role.MTC, [draft_m - half_m, draft_m + half_m], MAX_SPIKE_FRACTION * np.median(table[Role.MTC].values)),
    ):
        curve = table[role]
        for index in sorted({index for draft in drafts_m for index in curve.find_bracket(draft)}):
            if _is_spike(curve, index, tolerance):
                neighbours = [f"{curve.values[i]:g}" for i in (index - 1, index + 1) if 0 <= i < len(curve.values)]
                yield (
                    f"the {role.upper()} of {curve.values[index]:g} at {curve.drafts_m[index]:g} m does not fit "
                    f"its neighbours, {' and '.join(neighbours)}; check that row"
                )
    yield from _check_lcf_trend(survey, table[Role.LCF])


def _check_displacement_step(table: Hydrostatics, draft_m: float) -> Iterator[str]:
    displacement, tpc = table[Role.DISPLACEMENT], table[Role.TPC]
    if len(bracket := displacement.find_bracket(draft_m)) < 2:
        return
    low_m, high_m = displacement.drafts_m[bracket]
    tpcs = np.interp([low_m, high_m], tpc.drafts_m, tpc.values)
    expected_t = 100 * tpcs.mean() * (high_m - low_m)
    rounding_t = 1 + 0.1 * tpcs.mean() + expected_t * 0.05 / max(tpcs.mean(), 0.05)
    if abs(np.diff(displacement.values[bracket])[0] - expected_t) > MAX_STEP_ERROR_FRACTION * expected_t + rounding_t:
        yield f"the displacements at {low_m:g} and {high_m:g} m do not fit the TPC; check those rows"
    error_t = 100 * abs(tpcs[1] - tpcs[0]) * (draft_m - low_m) * (high_m - draft_m) / (2 * (high_m - low_m))
    if high_m - low_m > MAX_USUAL_STEP_M and error_t > 100 * tpcs.mean() * MAX_INTERPOLATION_ERROR_M:
        yield f"the table has no row between {low_m:g} and {high_m:g} m, which costs about {error_t:.0f} t; add rows"


def _is_spike(curve: Curve, index: int, tolerance: float) -> bool:
    """Return True if no line through two nearby rows predicts row `index`. One side still predicts a knuckle."""
    drafts, values = curve.drafts_m, curve.values
    pairs = [(index + a, index + b) for a, b in ((-1, 1), (-1, -2), (1, 2))]
    exceeds_tolerance = []
    for near, far in (pair for pair in pairs if min(pair) >= 0 and max(pair) < len(values)):
        change = (values[far] - values[near]) * (drafts[index] - drafts[near]) / (drafts[far] - drafts[near])
        exceeds_tolerance.append(abs(values[near] + change - values[index]) > tolerance + abs(change) / 2)
    return bool(exceeds_tolerance) and all(exceeds_tolerance)


def _check_lcf_trend(survey: Survey, lcf: Curve) -> Iterator[str]:
    if len(lcf.values) < MIN_FULL_TABLE_ROWS or lcf.drafts_m[0] > MAX_LIGHT_DRAFT_FRACTION * lcf.drafts_m[-1]:
        return
    ends, magnitudes = (float(np.median(lcf.values[:3])), float(np.median(lcf.values[-3:]))), abs(lcf.values)
    light_m, loaded_m = (survey.lcf_reference.convert_to_aft_of_midship(end, survey.lbp_m) for end in ends)
    is_unsigned = lcf.values.min() >= 0 and magnitudes.min() <= np.median(abs(np.diff(lcf.values)))
    if survey.lcf_reference.aft_sign and is_unsigned and min(ends) > 2 * MAX_LCF_SPIKE_FRACTION * survey.lbp_m:
        yield f"the LCF falls to zero at {lcf.drafts_m[magnitudes.argmin()]:g} m and rises again; check for lost signs"
    elif light_m - loaded_m > MAX_LCF_FORWARD_FRACTION * survey.lbp_m:
        yield (
            f"the LCF moves {light_m - loaded_m:.1f} m forward as the draft rises, where that of nearly every ship "
            "moves aft; check lcf_reference"
        )


def check_deductibles(condition: Condition, conditions: Sequence[Condition]) -> Iterator[str]:
    """Check that `condition`, if it lists items, has each item that another of `conditions` has."""

    def normalize_item(item: str) -> str:
        name, unit = split_header(item)
        return normalize_name(name if unit and unit.casefold() not in ("s", "l") and is_unit(unit) else item)

    items = set(map(normalize_item, condition.deductibles_t))
    missing = {
        item: f"{item} ({tonnes:g} t in {other.name})"
        for other in conditions[::-1]
        for item, tonnes in other.deductibles_t.items()
        if tonnes and normalize_item(item) not in items | {"all"}
    }
    if missing and items != {"all"}:
        yield f"the deductibles lack {', '.join(list(missing.values())[:10])}; add each, as 0 if none is on board"


def check_thousands_separators(survey: Survey, condition: Condition, steps: Steps) -> Iterator[str]:
    """Check for a deductible like `11.600` that would fit on board as thousands, unless another has true decimals."""
    weights = [tonnes for other in survey.conditions for tonnes in other.deductibles_t.values()]
    max_thousands = steps.displacement_t / 1000
    if any(isinstance(tonnes, ThreeDecimalTonnes) and not 1 <= tonnes < max_thousands for tonnes in weights):
        return
    for item, tonnes in condition.deductibles_t.items():
        if isinstance(tonnes, ThreeDecimalTonnes):
            yield (
                f"{item} is read as {tonnes:g} t, but may be {1000 * tonnes:.0f} t; write it without a thousands "
                "separator, or with two or four decimals"
            )


def calculate_constant(survey: Survey, condition: Condition, steps: Steps) -> float | None:
    """Return the weight in `condition` that is not lightship, cargo or a deductible; None without a lightship."""
    if not survey.lightship_t:
        return None
    items = condition.deductibles_t.items()
    deducted_t = sum(tonnes for item, tonnes in items if re.search(r"(?i)constant|light.?(ship|weight)", item))
    return steps.net_displacement_t + deducted_t - survey.lightship_t - (condition.cargo_on_board_t or 0)


def check_constant(survey: Survey, constant_t: float, uncertainty_t: float) -> Iterator[str]:
    """Check the ship's constant against the declared one, or else against the typical range for her lightship."""
    lightship_t, declared_t = survey.lightship_t or 0, survey.declared_constant_t
    advice = "check the deductibles and drafts, or state cargo_on_board_t if she was not empty"
    if constant_t < 0:
        yield f"the constant is {constant_t:.0f} t: the net displacement is under the lightship's; check deductibles"
    elif declared_t is not None:
        tolerance_t = DECLARED_CONSTANT_TOLERANCE[0] + DECLARED_CONSTANT_TOLERANCE[1] * lightship_t
        if abs(constant_t - declared_t) > max(tolerance_t, uncertainty_t):
            yield f"the constant is {constant_t:.0f} t, against {declared_t:g} t declared; {advice}"
    elif constant_t > CONSTANT_LIMIT[0] + CONSTANT_LIMIT[1] * lightship_t:
        fraction = constant_t / lightship_t
        yield f"a constant of {constant_t:.0f} t, {fraction:.0%} of the lightship, is implausible; {advice}"
