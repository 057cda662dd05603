"""Settles which column, in which unit, gives each hydrostatic curve. The table's physics decides what titles omit."""

import math
import re
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from quaysight.ml.common.arrays import FloatArray
from quaysight.ml.common.errors import BadInputError
from quaysight.ml.common.io.quantities import get_conversion_factor
from quaysight.ml.common.io.units import parse_unit
from quaysight.ml.draft.survey.hydrostatics import Curve, Hydrostatics, measure_tpc_ratio
from quaysight.ml.draft.survey.inputs import Survey
from quaysight.ml.draft.survey.tables.blocks import MIN_FULL_TABLE_ROWS, Block
from quaysight.ml.draft.survey.tables.candidates import (
    Option,
    expand_tons,
    is_imperial_unit,
    list_options,
    list_tpc_units,
    raise_unsettled,
    require_single,
)
from quaysight.ml.draft.survey.tables.columns import Column, read_candidates
from quaysight.ml.draft.survey.tables.notes import check_applicability, find_noted_tons
from quaysight.ml.draft.survey.tables.titles import (
    METRIC_UNITS,
    MOMENT_PER_DEGREE,
    Datum,
    Role,
    is_convertible,
    parse_title,
)

TPC_TOLERANCE = 0.006
"""Of the displacement's slope. Real tables fit to 0.3 %, and the nearest other unit is 0.9 % off."""
DEFAULT_TONNE_RATIOS = (0.99, 1.05)
"""Slope over TPC at which a displacement is still no long ton (0.984), volume (0.976) or short ton (1.102)."""
PLAUSIBLE_RATIOS = (0.6, 1.6)
"""Slope over TPC beyond which a length is in another unit. The nearest ones are 2.54 and 3.28 times off."""
MTC_RATIOS = (0.2, 1.6)
"""MTC over TPC x LBP / 12, which is 1 for a box and about 0.7 for a ship. The nearest other unit is 8.2 times off."""
HALF_INCH_M = 0.0128
_TONS = ("t", "lt", "st")


def interpret_table(block: Block, survey: Survey, units: Mapping[Role, str], with_mtc: bool) -> Hydrostatics:
    """Return the curves of `block`. `units` are the user's. Raise BadInputError if a column or unit is unsettled."""
    roles = [Role.DRAFT, Role.DISPLACEMENT, Role.TPC, Role.LCF, *([Role.MTC] if with_mtc else [])]
    columns = {role: read_candidates(block, role, survey, units.get(role)) for role in roles}
    # A TPC that names no water is for that of one of the displacements.
    titles = [parse_title(title, Role.DISPLACEMENT) for _, title, role in block.columns if role == Role.DISPLACEMENT]
    waters = [None, *{title.water for title in titles} - {None, survey.table_water}]
    noted_tons = find_noted_tons(block)
    tpcs = [
        option
        for column in columns[Role.TPC]
        for water in waters
        for option in list_options([column], Role.TPC, survey, partial(list_tpc_units, noted_tons=noted_tons), water)
    ]

    def list_displacements(tons: Sequence[str], volume_unit: str) -> list[Option]:
        def list_units(column: Column) -> Sequence[str]:
            # A `t` in a title may be any ton where the table is imperial or its notes name another ton.
            if column.unit and (column.unit != "t" or Role.DISPLACEMENT in units):
                return expand_tons(column.unit, noted_tons or _TONS)
            return [volume_unit] if column.title.is_volume else tons

        return list_options(columns[Role.DISPLACEMENT], Role.DISPLACEMENT, survey, list_units)

    draft = _settle_draft(columns[Role.DRAFT], list_displacements(["t"], "m3")[0], tpcs[0], survey)
    is_imperial = draft.is_imperial or tpcs[0].is_imperial
    tons = noted_tons or (_TONS if is_imperial else ["t"])
    displacements = list_displacements(tons, "ft3" if draft.is_imperial else "m3")
    displacement, tpc, flags = _settle_weights(draft, displacements, tpcs)
    # An LCF without a unit follows the table only if the table keeps to one system.
    lcf_units = ["ft" if option.is_imperial else "m" for option in (draft, tpc)]
    lcf_units = list(dict.fromkeys(lcf_units + ["ft"] * bool(re.search(r"(?i)\bin (feet|ft)\b", block.caption))))
    lcfs = list_options(columns[Role.LCF], Role.LCF, survey, lambda column: [column.unit] if column.unit else lcf_units)
    options = {Role.DISPLACEMENT: displacement, Role.TPC: tpc, Role.LCF: require_single(Role.LCF, lcfs)}
    if with_mtc:
        options[Role.MTC] = _settle_mtc(columns[Role.MTC], tpc.values, tpc.unit, survey, flags)
    flags += check_applicability(block, displacement.column, survey)
    is_moulded = re.search(r"(?i)(mou?lded dra(f|ugh)ts?|dra(f|ugh)ts? (are )?mou?lded)\b(?!\W*\d)", block.caption)
    return _build_hydrostatics(block, survey, draft, options, flags, "moulded" if is_moulded else None)


def interpret_mtc_table(block: Block, survey: Survey, units: Mapping[Role, str], main: Hydrostatics) -> Hydrostatics:
    """Return the MTC curve of `block`. Drafts without a unit or a datum follow the `main` table."""
    drafts, mtcs = (read_candidates(block, role, survey, units.get(role)) for role in (Role.DRAFT, Role.MTC))
    options = list_options(drafts, Role.DRAFT, survey, lambda column: [column.unit or main.units[Role.DRAFT]])
    draft, flags = require_single(Role.DRAFT, options), list[str]()
    mtc = _settle_mtc(mtcs, main[Role.TPC].values, main.units[Role.TPC], survey, flags)
    return _build_hydrostatics(block, survey, draft, {Role.MTC: mtc}, flags, main.datum)


def _settle_draft(columns: list[Column], displacement: Option, tpc: Option, survey: Survey) -> Option:
    """Return the draft. One without a unit takes that in which the displacement's slope is about the TPC."""

    def list_units(column: Column) -> list[str]:
        if column.unit:
            return [column.unit]
        for unit in ("m", "ft", "cm", "mm", "in"):
            drafts_m = column.values * get_conversion_factor(unit, "m")
            ratio, _ = measure_tpc_ratio(drafts_m, displacement.values, tpc.values)
            if PLAUSIBLE_RATIOS[0] < ratio < PLAUSIBLE_RATIOS[1]:
                break
        else:
            raise_unsettled(Role.DRAFT, f"{column.label} has no unit, and in none does {displacement} fit {tpc}")
        return [unit]

    # Where the drafts stand in two units, those in even steps are exact and the others are rounded conversions.
    options = list_options(columns, Role.DRAFT, survey, list_units)
    exact = min(options, key=lambda option: len(np.unique(np.diff(option.values).round(4))))
    others = [
        option
        for option in options
        if option.is_imperial == exact.is_imperial or (abs(option.values - exact.values) > HALF_INCH_M).any()
    ]
    return require_single(Role.DRAFT, [exact, *(option for option in others if option is not exact)])


def _settle_weights(draft: Option, displacements: list[Option], tpcs: list[Option]) -> tuple[Option, Option, list[str]]:
    """Return the displacement and the TPC that fit each other, and a flag if their stated units do not."""

    def measure_misfit(displacement: Option, tpc: Option) -> float:
        ratio, rounding = measure_tpc_ratio(draft.values, displacement.values, tpc.values)
        return abs(ratio - 1) / (TPC_TOLERANCE + rounding)

    fitting = [option for option in displacements if any(measure_misfit(option, tpc) <= 1 for tpc in tpcs)]
    tonnes = [option for option in displacements if option.unit == "t"]
    displacement = require_single(Role.DISPLACEMENT, fitting or (not tpcs[0].is_imperial and tonnes) or displacements)
    tpc = min(tpcs, key=lambda option: measure_misfit(displacement, option))
    ratio, rounding = measure_tpc_ratio(draft.values, displacement.values, tpc.values)
    if abs(ratio - 1) <= 2 * TPC_TOLERANCE + rounding and (fitting or ratio > DEFAULT_TONNE_RATIOS[0]):
        return displacement, tpc, []
    problem = f"{displacement} rises {ratio:.3f} times as fast as {tpc} says"
    low, high = PLAUSIBLE_RATIOS if displacement.unit == displacement.column.unit else DEFAULT_TONNE_RATIOS
    is_excerpt = len(draft.values) < MIN_FULL_TABLE_ROWS and displacement.unit == displacement.column.unit
    if not low < ratio < high and not is_excerpt:  # in a few rows, one typing error can give any ratio
        raise_unsettled(
            Role.DISPLACEMENT, f"{problem}, so one of them is in another unit, for other water, or mistyped"
        )
    return displacement, tpc, [f"{problem}; check the units of both, and which water they are for"]


def _settle_mtc(columns: list[Column], tpcs: FloatArray, tpc_unit: str, survey: Survey, flags: list[str]) -> Option:
    """Return the MTC, in the unit that suits the ship's TPC and length. Append to `flags` if a stated one does not."""
    is_imperial = is_imperial_unit(tpc_unit)
    ton = next((symbol for symbol, _ in parse_unit(tpc_unit) if symbol in _TONS), "t")

    def list_units(column: Column) -> list[str]:
        if column.unit and any(
            is_convertible(column.unit, unit) for unit in (METRIC_UNITS[Role.MTC], MOMENT_PER_DEGREE)
        ):
            units = [column.unit]
        else:
            per_inch = ["in"] if is_imperial or is_imperial_unit(column.unit or "") else []
            lengths = [column.title.per_length] if column.title.per_length else ["cm", "m", *per_inch]
            metric = "t m" if is_imperial else "ton m"
            units = [f"{column.unit or ('ft ton' if is_imperial_unit(per) else metric)}/{per}" for per in lengths]
        return [expand_tons(unit, ["lt" if is_imperial_unit(unit) and not is_imperial else ton])[0] for unit in units]

    options = list_options(columns, Role.MTC, survey, list_units)
    box_mtc = float(np.nanmedian(tpcs)) * survey.lbp_m / 12
    low, high = (ratio * box_mtc for ratio in MTC_RATIOS)
    if fitting := [option for option in options if low < np.nanmedian(option.values) < high]:
        return require_single(Role.MTC, fitting)
    problem = (
        f"{options[0]} gives about {np.nanmedian(options[0].values):.0f} t·m/cm, "
        f"but the TPC and lbp_m imply about {0.7 * box_mtc:.0f}"
    )
    if options[0].unit != options[0].column.unit:
        raise_unsettled(Role.MTC, problem)
    flags.append(f"{problem}; check its unit and lbp_m")
    return require_single(Role.MTC, options)


def _build_hydrostatics(
    block: Block,
    survey: Survey,
    draft: Option,
    options: dict[Role, Option],
    flags: list[str],
    default_datum: Datum | None,
) -> Hydrostatics:
    """Return the curves of `options`, over drafts that include the keel's thickness."""
    datum = survey.table_drafts or draft.column.title.datum or default_datum
    if survey.keel_thickness_m and datum is None:
        raise BadInputError(
            f"keel_thickness_m is given, but {draft.column.label} does not say whether its drafts include the keel; "
            "set `table_drafts: moulded` (they do not) or `table_drafts: extreme`"
        )
    if datum == "moulded" and survey.keel_thickness_m is None:
        flags.append("the table's drafts are moulded, but marks are read from under the keel; add keel_thickness_m")
    keel_m = (survey.keel_thickness_m or 0.0) * (datum == "moulded")
    curves = {}
    for role, option in options.items():
        values: dict[float, float] = {}
        for row, draft_m, value in zip(block.rows, draft.values.tolist(), option.values.tolist(), strict=True):
            if math.isfinite(draft_m + value) and values.setdefault(round(draft_m + keel_m, 9), value) != value:
                raise BadInputError(f"row {row.line} gives {draft_m:g} m a second, different {role}; keep one")
        if not values:
            raise BadInputError(f"{option.column.label} has no numbers; fill it in")
        curves[role] = Curve(role, *np.array(sorted(values.items())).T)
    options = {Role.DRAFT: draft} | options
    provenance = f"{block}: {', '.join(map(str, options.values()))}"
    provenance += f"; {keel_m:g} m of keel added to its moulded drafts" if keel_m else ""
    return Hydrostatics(curves, {role: option.unit for role, option in options.items()}, datum, flags, provenance)
