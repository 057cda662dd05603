"""Meshes of quadrilaterals and rods, in metres forward, to port and up."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from quaysight.ml.common.arrays import FloatArray

Span = tuple[float, float]
Point = tuple[float, float, float]

_BOX_SIDES = np.array([(0, 1, 5, 4), (1, 2, 6, 5), (2, 3, 7, 6), (3, 0, 4, 7), (4, 5, 6, 7)])


class Pattern(NamedTuple):
    """A grid of patches on upright faces: windows, ribs or containers."""

    colours: Sequence[FloatArray]
    pitch_m: Span
    """Along the face, and up it."""
    filled: Span = (0.55, 0.35)


@dataclass(frozen=True)
class Part:
    faces: FloatArray
    """(n, 4, 3), anticlockwise from outside, the lower edge first. A rod has its two ends twice."""
    colours: FloatArray
    anchor: Point
    """The depth-sorting key. Parts with equal x and y form one stack."""
    pattern: Pattern | None = None
    rod_m: float = 0.0
    is_shell: bool = False
    """True for a hull's sides, which are drawn last because they occlude everything on deck."""


class Mesh:
    """A list of parts. Each `add_` method appends one part to the current stack."""

    def __init__(self) -> None:
        self.parts: list[Part] = []
        self._anchor = (0.0, 0.0)

    def start_stack(self, x: float, y: float = 0.0) -> None:
        """Set the anchor of the parts that are added next."""
        self._anchor = (x, y)

    def add_faces(
        self, faces: FloatArray, colour: FloatArray, z: float, pattern: Pattern | None = None, rod_m: float = 0
    ) -> None:
        """Add (n, 4, 3) `faces`, depth-sorted by the height `z`. With `rod_m` they are rods of that thickness."""
        self.parts.append(Part(faces, colour, (*self._anchor, z), pattern, rod_m))

    def add_box(
        self, x: Span, y: Span, z: Span, colour: FloatArray, pattern: Pattern | None = None, taper: float = 1
    ) -> None:
        """Add a box whose top is scaled by `taper`."""
        (x1, x2), (y1, y2) = sorted(x), sorted(y)
        dx, dy = (x2 - x1) * (1 - taper) / 2, (y2 - y1) * (1 - taper) / 2
        bottom = [(x1, y1), (x2, y1), (x2, y2), (x1, y2)]
        top = [(x1 + dx, y1 + dy), (x2 - dx, y1 + dy), (x2 - dx, y2 - dy), (x1 + dx, y2 - dy)]
        self.add_faces(np.column_stack([bottom + top, np.repeat(z, 4)])[_BOX_SIDES], colour, sum(z) / 2, pattern)

    def add_block(
        self, x: Span, half_width: float, z: Span, colour: FloatArray, pattern: Pattern | None = None, taper: float = 1
    ) -> None:
        """Add a box that is centred on y = 0."""
        self.add_box(x, (-half_width, half_width), z, colour, pattern, taper)

    def add_post(self, x: float, y: float, side: float, z: Span, colour: FloatArray, taper: float = 1) -> None:
        """Add a box of square section that is centred on (`x`, `y`)."""
        self.add_box((x - side / 2, x + side / 2), (y - side / 2, y + side / 2), z, colour, taper=taper)

    def add_rods(self, ends: Sequence[tuple[Point, Point]], thickness: float, colour: FloatArray) -> None:
        """Add one rod between each pair of `ends`, `thickness` metres across."""
        self.add_faces(np.array(ends)[:, [0, 1, 1, 0]], colour, ends[0][1][2], rod_m=thickness)

    def add_cabin(
        self,
        x: Span,
        half_width: float,
        z: Span,
        colour: FloatArray,
        pattern: Pattern | None,
        nose: float,
        rake: float = 0,
    ) -> None:
        """Add a deckhouse whose front is rounded over `nose` metres, and leans back by `rake` metres."""
        nose, rake = min(nose, 0.6 * (x[1] - x[0])), min(rake, 0.3 * (x[1] - x[0]))
        stations = np.array([x[0], x[1] - nose, x[1] - 0.35 * nose, x[1]])
        along = np.array([stations, stations - (0, rake, rake, rake)])
        sides, top = loft_surface(along, np.array([[1, 1, 0.8, 0.35]]) * half_width, np.array(z)[:, None])
        self.add_faces(np.concatenate([sides.reshape(-1, 4, 3), top]), colour, sum(z) / 2, pattern)

    def add_solid_of_revolution(
        self, x: float, y: float, radii: Sequence[float], levels: Sequence[float], colour: FloatArray
    ) -> None:
        """Add a funnel, a tank or a dome with `radii` at the heights `levels`."""
        angles, radius = np.linspace(np.pi, 0, 6), np.array(radii)[:, None]
        sides, top = loft_surface(x + radius * np.cos(angles), radius * np.sin(angles), np.array(levels)[:, None])
        faces = np.concatenate([sides.reshape(-1, 4, 3), top]) + np.array([0, y, 0])
        self.add_faces(faces, colour, (levels[0] + levels[-1]) / 2)


def loft_surface(along: FloatArray, half_width: FloatArray, up: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the sides (bands, faces, 4, 3) and the top (faces, 4, 3) of a port-starboard symmetric body.

    The arguments have the shape (levels, stations), with stations running forward.
    """
    port = np.empty((*along.shape, 3))
    port[..., 0], port[..., 1], port[..., 2] = along, half_width, up
    starboard = port * (1, -1, 1)
    rings = np.concatenate([starboard, port[:, ::-1], starboard[:, :1]], 1)
    sides = np.stack([rings[:-1, :-1], rings[:-1, 1:], rings[1:, 1:], rings[1:, :-1]], 2)
    return sides, np.stack([starboard[-1, :-1], starboard[-1, 1:], port[-1, 1:], port[-1, :-1]], 1)
