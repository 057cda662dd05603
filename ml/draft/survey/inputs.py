"""The survey file."""

import re
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, ValidationError, field_validator, model_validator

from quaysight.ml.common.errors import BadInputError
from quaysight.ml.common.io.paths import is_system_file
from quaysight.ml.common.io.yaml_loader import format_validation_error, read_document
from quaysight.ml.common.storage.inbox import InboxPartition
from quaysight.ml.draft.class_lists import is_class_list
from quaysight.ml.draft.options import Units
from quaysight.ml.draft.survey.deductibles import Deductibles
from quaysight.ml.draft.survey.fields import (
    Density,
    DensityUncertainty,
    Draft,
    Length,
    Offset,
    Section,
    Tonnes,
    Tpc,
    normalize_key,
    parse_units,
)
from quaysight.ml.draft.survey.tables.titles import Datum, Role, Water, detect_role

TableRows = str | list[dict[str, str]]
"""A file's path, or the rows themselves."""
_Units = Annotated[Units, BeforeValidator(parse_units)]
_Role = Annotated[Role, BeforeValidator(lambda name: detect_role(str(name)) or name)]
_MAX_FRESH_DENSITY = 1.0125
"""Halfway between fresh and salt water."""


class DraftInput(Section):
    """One position's draft: typed, read from images, or read and then overridden."""

    draft_m: Draft | None = None
    files: list[str] = Field(default=[], max_length=500)
    uncertainty_m: Length = Field(default=0.01, ge=0, le=1)
    """Of a typed value."""
    near_m: Draft | None = None
    units: _Units | None = None
    by: str | None = None
    reason: str | None = None

    @field_validator("files", mode="before")
    @classmethod
    def _wrap_single_file(cls, files: Any) -> Any:
        return [files] if isinstance(files, str) else files

    @model_validator(mode="wrap")
    @classmethod
    def _expand_shorthand(cls, value: Any, validate: Any) -> Self:
        """Accept a bare draft, a bare file name or a list of file names."""
        if isinstance(value, str) and not re.search(r"\\|(?<!\d)/|/(?!\d)|\.([a-z]\w\w+|3gp)$", value, re.IGNORECASE):
            value = {"draft": value}
        elif not isinstance(value, dict):
            value = {"files": value}
        draft: Self = validate(value)
        if draft.draft_m is None and not draft.files:
            raise ValueError("give a draft, a photo or a clip")
        if draft.units is Units.FEET and not draft.files and re.fullmatch(r"[\d.,]+", str(value.get("draft_m"))):
            raise ValueError("draft_m is in metres, but units is feet; write `draft:`, or remove units")
        return draft


class Drafts(Section):
    fwd_port: DraftInput
    fwd_stbd: DraftInput
    mid_port: DraftInput
    mid_stbd: DraftInput
    aft_port: DraftInput
    aft_stbd: DraftInput
    units: _Units | None = None


POSITIONS = tuple(Drafts.model_fields)[1:-1]


class MarkOffsets(Section):
    """How far each set of marks lies forward of its perpendicular."""

    fwd: Offset
    mid: Offset
    aft: Offset


class ListTpc(Section):
    port: Tpc
    stbd: Tpc


class _InheritedSettings(Section):
    """What a condition takes from the survey unless it states it."""

    units: _Units | None = None
    mark_offset_m: MarkOffsets | None = None
    hydrostatics: TableRows | None = None
    hydrostatics_sheet: str | None = None
    hydrostatics_columns: dict[_Role, str] = Field(default={})
    hydrostatics_units: dict[_Role, str] = Field(default={})
    mtc_rows: TableRows | None = None
    dock_density: Density | None = None
    density_uncertainty: DensityUncertainty = 0.0005


class Condition(_InheritedSettings):
    name: str | None = None
    drafts_m: Drafts
    deductibles_t: Deductibles
    deductibles_uncertainty_t: Tonnes | None = None
    cargo_on_board_t: Tonnes | None = None
    list_tpc: ListTpc | None = None


class LcfReference(StrEnum):
    MIDSHIP_POSITIVE_AFT = "midship_positive_aft"
    MIDSHIP_POSITIVE_FORWARD = "midship_positive_forward"
    FORWARD_OF_AFT_PERPENDICULAR = "forward_of_aft_perpendicular"
    AFT_OF_FORWARD_PERPENDICULAR = "aft_of_forward_perpendicular"

    @property
    def aft_sign(self) -> int:
        """The sign of an LCF aft of midships, or 0 if it is not measured from midships."""
        return (1, -1, 0, 0)[list(LcfReference).index(self)]

    def convert_to_aft_of_midship(self, lcf_m: float, lbp_m: float) -> float:
        """Return `lcf_m`, which is measured from this reference, in metres aft of midship."""
        return (lcf_m, -lcf_m, lbp_m / 2 - lcf_m, lcf_m - lbp_m / 2)[list(LcfReference).index(self)]


class Survey(_InheritedSettings):
    lbp_m: Length = Field(ge=10, le=500)
    breadth_m: Length | None = Field(default=None, ge=2, le=100)
    lightship_t: Tonnes | None = None
    declared_constant_t: Tonnes | None = None
    keel_thickness_m: Length | None = Field(default=None, ge=0, le=0.5)
    table_drafts: Datum | None = None
    table_density: Density
    lcf_reference: LcfReference
    mtc_half_interval_m: Length = Field(default=0.5, gt=0, le=1)
    round_steps: bool = False
    conditions: list[Condition] = Field(min_length=1, max_length=100)

    @property
    def table_water(self) -> Water:
        return "fresh" if self.table_density < _MAX_FRESH_DENSITY else "salt"

    @field_validator("lcf_reference", "table_drafts", mode="before")
    @classmethod
    def _normalize_choice(cls, value: Any) -> Any:
        key = normalize_key(value).replace("molded", "moulded")
        return next((reference for reference in LcfReference if normalize_key(reference) == key), key)

    @model_validator(mode="after")
    def _inherit_settings(self) -> Self:
        for number, condition in enumerate(self.conditions, 1):
            condition.name = condition.name or f"condition {number}"
            for key in _InheritedSettings.model_fields.keys() - condition.model_fields_set:
                setattr(condition, key, getattr(self, key))
            required = ("mark_offset_m", "hydrostatics", "dock_density")
            if missing := [key for key in required if not getattr(condition, key)]:
                raise ValueError(f"{condition.name} lacks {' and '.join(missing)}; add that there, or at the top")
        return self


def read_survey(path: Path) -> Survey:
    """Return the validated survey in the YAML or JSON file `path`."""
    try:
        return Survey.model_validate(read_document(path))
    except ValidationError as error:
        raise BadInputError(format_validation_error(error)) from error


def resolve_path(survey_path: Path, name: str) -> Path:
    """Return the path of a file that a survey names, perhaps with Windows' separators."""
    return survey_path.parent / name.replace("\\", "/")


def find_survey_files(visit: InboxPartition) -> list[Path]:
    """Return the visit's YAML files other than class lists, and its JSON files with `survey` in their names."""
    return [
        file
        for file in visit.files.values()
        if re.fullmatch(r".*\.ya?ml|.*survey.*\.json", file.name, re.IGNORECASE)
        and not (is_system_file(file) or is_class_list(file))
    ]


def find_survey_documents(visit: InboxPartition) -> set[Path]:
    """Return the visit's survey files and the tables that they name, which are neither images nor labels."""
    paths = set(find_survey_files(visit))
    for file in list(paths):
        with suppress(BadInputError):
            for condition in read_survey(file).conditions:
                tables = (condition.hydrostatics, condition.mtc_rows)
                paths |= {resolve_path(file, table) for table in tables if isinstance(table, str)}
    return paths
