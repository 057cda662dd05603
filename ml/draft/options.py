"""The options of a reading: the measurement method, and what a user knows about the scale."""

from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.io.quantities import parse_quantity
from quaysight.ml.common.io.units import QuantityError, parse_unit

MAX_NEAR_M = 35
"""Above the deepest draft of any ship."""


class Method(StrEnum):
    SCALE = "scale"
    """Fits the whole column of marks, and intersects it with the waterline."""
    PAPER = "paper"
    """The paper's Hough line and its eq. 3 and 4."""


class Units(StrEnum):
    METRES = "metres"
    FEET = "feet"

    @classmethod
    def _missing_(cls, value: object) -> Units | None:
        """Accept other spellings of these two units, such as `m`, `Meters` or `ft`, and no other unit."""
        text = str(value).strip().casefold()
        with suppress(QuantityError):
            unit = parse_unit({"metric": "m", "imperial": "ft", "f": "ft"}.get(text, text))
            return cls.METRES if unit == parse_unit("m") else cls.FEET if unit == parse_unit("ft") else None
        return None


@dataclass(frozen=True)
class ReadOptions:
    near_m: float | None = None
    """An approximate draft, which selects the metre where the marks are ambiguous."""
    units: Units | None = None
    max_uncertainty_m: float = 0.05
    """A reading with a larger uncertainty is refused. A clip's frames are averaged, so their limit is larger."""

    def __post_init__(self) -> None:
        if self.near_m is not None and not 0 < self.near_m <= MAX_NEAR_M:
            raise QuaysightError(f"near must be a draft in (0, {MAX_NEAR_M}] metres, got {self.near_m:g}")

    @classmethod
    def from_user_input(cls, near: float | str | None, units: str | None) -> Self:
        """Parse the values of `--near`, such as `7.5`, `7,5 m` or `24' 6"`, and `--units`. Raise QuaysightError."""
        try:
            near_m = parse_quantity(near, "m", bounds=(0, MAX_NEAR_M)) if isinstance(near, str) else near
            return cls(near_m, None if units is None else Units(units))
        except QuantityError as error:
            raise QuaysightError(f"near: {error}") from error
        except ValueError as error:
            raise QuaysightError(f"units must be {' or '.join(Units)}, got {units!r}") from error


DEFAULT_OPTIONS = ReadOptions()
