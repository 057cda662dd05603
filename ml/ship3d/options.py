"""The user's overrides for what an AIS log does not settle itself."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import tzinfo
from enum import StrEnum


class DateOrder(StrEnum):
    """The order of day and month in a date such as 01/06/2018."""

    DMY = "dmy"
    MDY = "mdy"


@dataclass(frozen=True)
class AisOptions:
    """Validated overrides, as `ingestion.parse_ais_options` returns them."""

    date_order: DateOrder | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    """Column key to the column's name or 1-based number. An empty name leaves the key unused."""
    units: Mapping[str, str] = field(default_factory=dict)
    """Column key to its unit, such as `km/h` or `0.1 kn`."""
    time_zone: tzinfo | None = None
    """The zone of times that name none."""
    encoding: str | None = None
