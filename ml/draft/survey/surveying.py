"""From a survey file to its results, for the command, the Python call and the asset."""

import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from quaysight.ml.common.errors import BadInputError
from quaysight.ml.common.io.files import combine_hashes, escape_path, hash_file
from quaysight.ml.draft.options import ReadOptions
from quaysight.ml.draft.rows import SurveyRow
from quaysight.ml.draft.survey import checks
from quaysight.ml.draft.survey.calculation import Steps, calculate_steps
from quaysight.ml.draft.survey.hydrostatics import Hydrostatics
from quaysight.ml.draft.survey.inputs import (
    POSITIONS,
    Condition,
    DraftInput,
    Survey,
    TableRows,
    read_survey,
    resolve_path,
)
from quaysight.ml.draft.survey.tables.reader import read_hydrostatics

if TYPE_CHECKING:
    from quaysight.ml.draft.batch_inference import Reading

type DraftReader = Callable[[list[Path], ReadOptions], Reading]
"""Returns one reading, with an overlay, for a photo, a clip or the photos of a burst."""

MAX_NAME_LENGTH = 250
MAX_LONE_CONSTANT_FRACTION = 0.5
"""Of the lightship. A survey of one condition with more than this on board is of a loaded ship."""


class ReviewedDraft(NamedTuple):
    """What a person saved on the review page. A `draft_m` of None says that the image cannot be read."""

    draft_m: float | None
    by: str


@dataclass(frozen=True)
class Position:
    """The draft that was used at one of POSITIONS, and its origin."""

    name: str
    input: DraftInput
    reading: Reading | None
    draft_m: float
    uncertainty_m: float

    @property
    def is_overridden(self) -> bool:
        return self.reading is not None and self.input.draft_m is not None


@dataclass(frozen=True)
class ConditionResult:
    condition: Condition
    positions: list[Position]
    table: Hydrostatics
    steps: Steps
    flags: list[str]


@dataclass(frozen=True)
class SurveyResult:
    source: str
    input_hash: str
    survey: Survey
    conditions: list[ConditionResult]
    constant_t: float | None
    table_paths: list[Path]
    """The files that the hydrostatics came from."""

    def to_rows(self) -> list[SurveyRow]:
        """Return one row of the surveys table for each condition."""
        first, rows = self.conditions[0].steps, list[SurveyRow]()
        for result in self.conditions:
            steps, positions = result.steps, result.positions
            numbers = asdict(steps) | {f"{position.name}_m": position.draft_m for position in positions}
            numbers["cargo_t"] = steps.net_displacement_t - first.net_displacement_t
            uncertainty_t = math.hypot(steps.net_uncertainty_t, first.net_uncertainty_t)
            numbers |= {"cargo_uncertainty_t": 0.0 if steps is first else uncertainty_t, "constant_t": self.constant_t}
            readings = [position.reading for position in positions if position.reading]
            row: SurveyRow = {"source": self.source, "input_hash": self.input_hash, "condition": result.condition.name}
            row |= {"status": "ok", "reason": None}
            row |= {name: value and round(value, 6) for name, value in numbers.items()}
            row["flags"] = "; ".join(result.flags) or None
            row["overridden"] = ", ".join(position.name for position in positions if position.is_overridden) or None
            row["model_version"] = readings[0].model_version if readings else None
            rows.append(row)
        return rows


@dataclass
class _InputLoader:
    """Loads the tables and images that one survey names, and records their hashes."""

    path: Path
    survey: Survey
    read_draft: DraftReader
    root_directory: Path | None
    reviews: Mapping[str, ReviewedDraft]
    hashes: list[str] = field(default_factory=list)
    table_paths: list[Path] = field(default_factory=list)
    _tables: dict[str, Hydrostatics] = field(default_factory=dict)
    _first_positions: dict[str, str] = field(default_factory=dict)
    """The first position that used each image, by its hash and by its path."""

    def locate_file(self, name: str) -> Path:
        file = resolve_path(self.path, name)
        if "\0" in name or len(name) > MAX_NAME_LENGTH or not file.exists():
            raise BadInputError(f"there is no file {name[:MAX_NAME_LENGTH]!r} beside the survey")
        if self.root_directory and not file.resolve().is_relative_to(self.root_directory.resolve()):
            raise BadInputError(f"{name} lies outside the visit's directory; copy it in")
        return file

    def load_table(self, condition: Condition) -> Hydrostatics:
        """Return the hydrostatics of `condition`, which are read once for all conditions that share them."""
        assert condition.hydrostatics
        key = repr([value for name, value in condition if name.startswith(("hydrostatics", "mtc_rows"))])
        if key not in self._tables:
            table = self._read_table(condition.hydrostatics, condition, None)
            self._tables[key] = self._read_table(condition.mtc_rows, condition, table) if condition.mtc_rows else table
        return self._tables[key]

    def _read_table(self, rows: TableRows, condition: Condition, main: Hydrostatics | None) -> Hydrostatics:
        source = self.locate_file(rows) if isinstance(rows, str) else rows
        try:
            table = read_hydrostatics(source, self.survey, condition, main)
        except BadInputError as error:
            name = source.name if isinstance(source, Path) else "mtc_rows" if main else "hydrostatics"
            raise BadInputError(f"{name}: {error}") from error
        if isinstance(source, Path) and source.resolve() not in self.table_paths:
            self.hashes.append(hash_file(source))
            self.table_paths.append(source.resolve())
        return table

    def load_position(self, condition: Condition, name: str, flags: list[str]) -> Position:
        """Return the draft at position `name`. Append to `flags` if its image already stands for another."""
        draft: DraftInput = getattr(condition.drafts_m, name)
        files = list(map(self.locate_file, draft.files))
        units = draft.units or condition.drafts_m.units or condition.units
        reading = self.read_draft(files, ReadOptions(draft.near_m, units)) if files else None
        if reading and reading.input_hash:
            self.hashes.append(reading.input_hash)
            if draft.draft_m is None and (review := self.reviews.get(reading.input_hash)):
                if review.draft_m is None:
                    raise BadInputError(
                        f"{name}: {review.by} saved {draft.files[0]} on the review page without a draft, so it "
                        "cannot be read; use another photo, or add draft_m beside it"
                    )
                draft = DraftInput(draft_m=review.draft_m, by=review.by, reason="on the review page")
        if draft.draft_m is not None:
            return Position(name, draft, reading, draft.draft_m, draft.uncertainty_m)
        assert reading
        if reading.draft_m is None or reading.uncertainty_m is None:
            raise BadInputError(f"{name}: {draft.files[0]} was refused: {reading.reason}; or add draft_m beside it")
        label = f"{name} of {condition.name}"
        identities = [reading.input_hash, *(str(file.resolve()) for file in files)]
        if others := {self._first_positions.setdefault(key, label) for key in identities if key} - {label}:
            labels = f"{min(others)} and {label}"
            flags.append(f"one photo, {draft.files[0]}, stands for both {labels}; use one for each position")
        return Position(name, draft, reading, reading.draft_m, reading.uncertainty_m)


def run_survey(
    path: Path,
    read_draft: DraftReader,
    root_directory: Path | None = None,
    reviews: Mapping[str, ReviewedDraft] | None = None,
) -> SurveyResult:
    """Return the results of the survey file `path`, or raise BadInputError at the first unusable input.

    The files that it names must lie within `root_directory`, if that is set. `reviews` are keyed by input hash.
    """
    survey = read_survey(path)
    loader = _InputLoader(path, survey, read_draft, root_directory, reviews or {}, [hash_file(path)])
    results = []
    for condition in survey.conditions:
        try:
            results.append(_calculate_condition(survey, condition, loader))
        except BadInputError as error:
            raise BadInputError(f"{condition.name}: {error}") from error

    lightest = min(results, key=lambda result: result.steps.net_displacement_t)
    constant_t = checks.calculate_constant(survey, lightest.condition, lightest.steps)
    is_lone = len(results) == 1 and lightest.condition.cargo_on_board_t is None and survey.declared_constant_t is None
    if constant_t is None or (is_lone and constant_t > MAX_LONE_CONSTANT_FRACTION * (survey.lightship_t or 0)):
        constant_t = None
    else:
        lightest.flags.extend(checks.check_constant(survey, constant_t, lightest.steps.net_uncertainty_t))
    input_hash = combine_hashes(loader.hashes) if loader.hashes[1:] else loader.hashes[0]
    return SurveyResult(escape_path(path), input_hash, survey, results, constant_t, loader.table_paths)


def _calculate_condition(survey: Survey, condition: Condition, loader: _InputLoader) -> ConditionResult:
    table = loader.load_table(condition)
    flags = list(table.flags)
    positions = [loader.load_position(condition, name, flags) for name in POSITIONS]
    drafts_m = [position.draft_m for position in positions]
    steps = calculate_steps(survey, condition, table, drafts_m, [position.uncertainty_m for position in positions])
    flags += checks.check_particulars(survey, condition, table, steps)
    flags += checks.check_thousands_separators(survey, condition, steps)
    flags += checks.check_drafts(survey, condition, table, drafts_m, steps)
    flags += checks.check_table(survey, table, steps)
    flags += checks.check_deductibles(condition, survey.conditions)
    return ConditionResult(condition, positions, table, steps, flags)
