"""Ship sizes to assume where AIS gives none. AIS never gives a height."""

from dataclasses import dataclass
from typing import TypedDict


class Particulars(TypedDict):
    """The columns of ais_tracks that describe a ship's type, size and antenna position."""

    ship_type: float | None
    length_m: float | None
    beam_m: float | None
    to_bow_m: float | None
    to_stern_m: float | None
    to_port_m: float | None
    to_starboard_m: float | None


@dataclass(frozen=True)
class _Prior:
    types: range
    length_m: float
    slenderness: float
    """Length over beam."""
    height_m: tuple[float, float]
    """Intercept and slope of the masthead height as a linear function of length."""


_PRIORS = (
    _Prior(range(30, 31), 20, 3.5, (3, 0.32)),  # fishing
    _Prior(range(31, 33), 30, 3.2, (7, 0.28)),  # towing
    _Prior(range(36, 37), 12, 3.3, (0, 1.2)),  # sailing
    _Prior(range(37, 38), 12, 3.3, (1, 0.28)),  # pleasure
    _Prior(range(50, 60), 25, 3.3, (6, 0.28)),  # pilots, tugs and other harbour craft
    _Prior(range(60, 70), 60, 5.5, (6, 0.16)),  # passengers
    _Prior(range(70, 90), 130, 6.3, (12, 0.13)),  # cargo and tankers
)
_DEFAULT_PRIOR = _Prior(range(100), 60, 5.5, (6, 0.15))


def estimate_dimensions(ship: Particulars) -> tuple[tuple[float, float, float], tuple[float, float]]:
    """Return (length, beam, height) and the hull centre's (forward, port) offset from the antenna, in metres."""
    prior = next((prior for prior in _PRIORS if int(ship["ship_type"] or 0) in prior.types), _DEFAULT_PRIOR)
    length = ship["length_m"] or (ship["beam_m"] or 0) * prior.slenderness or prior.length_m
    sizes = length, ship["beam_m"] or length / prior.slenderness, prior.height_m[0] + prior.height_m[1] * length
    distances = (ship["to_bow_m"], ship["to_stern_m"]), (ship["to_port_m"], ship["to_starboard_m"])
    forward, port = (0.0 if near is None or far is None else (near - far) / 2 for near, far in distances)
    return sizes, (forward, port)
