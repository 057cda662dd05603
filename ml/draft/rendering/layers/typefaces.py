"""Glyph outlines: from font packages, and procedural ones, because hull numerals are blockier than type."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, reduce
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import shapely
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import TextPath
from shapely.geometry.base import BaseGeometry

from quaysight.ml.common.arrays import FloatArray

_TRAINING_FONTS = {
    "font_roboto": ["Roboto-Regular.ttf", "Roboto-Medium.ttf", "Roboto-Bold.ttf", "Roboto-Black.ttf"],
    "font_source_sans_pro": ["SourceSansPro-Semibold.ttf", "SourceSansPro-Bold.ttf", "SourceSansPro-Black.ttf"],
    "font_fjallaone": ["FjallaOne-Regular.ttf"],
    "font_hanken_grotesk": ["HankenGrotesk-Medium.otf", "HankenGrotesk-Bold.otf"],
    "font_manrope": ["Manrope-SemiBold.ttf", "Manrope-ExtraBold.ttf"],
    "matplotlib": ["DejaVuSans.ttf", "DejaVuSans-Bold.ttf", "DejaVuSansMono-Bold.ttf", "DejaVuSerif-Bold.ttf"],
}
_HELD_OUT_FONTS = {
    "font_lato": ["Lato-Regular.ttf", "Lato-Bold.ttf", "Lato-Black.ttf"],
    "font_rhd": ["RedHatDisplay-SemiBold.ttf", "RedHatDisplay-Bold.ttf", "RedHatDisplay-ExtraBold.ttf"],
}


@dataclass(frozen=True)
class Glyph:
    rings: list[FloatArray]
    """Closed outlines, filled even-odd. x runs from 0 to `width`, y from 0 (bottom) to 1 (top)."""
    width: float


Typeface = Callable[[str], Glyph]


def draw_font_typeface(rng: np.random.Generator, held_out: bool) -> Typeface:
    """Return a random font at a random weight."""
    fonts = list_font_files(held_out)
    font, weight = fonts[rng.integers(len(fonts))], float(rng.choice([0, 0, 0.015, 0.035]))
    return lambda character: _load_font_glyph(font, character, weight)


def draw_numeral_typeface(rng: np.random.Generator, held_out: bool) -> Typeface:
    """Return a random font or procedural typeface for digits, M and Roman numerals. No procedural one recurs."""
    if rng.random() < (0.7 if held_out else 0.4):
        return draw_font_typeface(rng, held_out)
    width, stroke = rng.uniform(0.55, 0.95), rng.uniform(0.12, 0.27)
    stroke = min(stroke, width * 0.36)
    radius, steps = (rng.uniform(0.05, 0.16), 2) if rng.random() < 0.3 else (rng.uniform(0.05, 0.4), 6)
    skeletons = _draw_skeletons(rng)
    widths = {
        "1": width * rng.uniform(0.6, 0.9),
        "4": width * rng.uniform(1, 1.15),
        "M": width * rng.uniform(1.05, 1.4),
        "I": stroke * 1.01,
    }

    @cache
    def make_glyph(character: str) -> Glyph:
        size = np.array([widths.get(character, width), 1.0])
        lines = [_round_corners(np.array(line), size, stroke, radius, steps) for line in skeletons[character]]
        ink = shapely.union_all([line.buffer(stroke / 2, cap_style="flat", join_style="mitre") for line in lines])
        return _normalize_glyph(ink.intersection(shapely.box(0, 0, *size)))

    return make_glyph


@cache
def list_font_files(held_out: bool) -> tuple[Path, ...]:
    """Return the training fonts or, if `held_out`, the families that only test scenes use."""
    files = []
    for package, names in (_HELD_OUT_FONTS if held_out else _TRAINING_FONTS).items():
        spec = find_spec(package)
        assert spec and spec.origin, f"{package} is a declared dependency"
        files += [next(Path(spec.origin).parent.rglob(name)) for name in names]
    return tuple(files)


@cache
def _load_font_glyph(font: Path, character: str, weight: float) -> Glyph:
    path = TextPath((0, 0), character, size=140, prop=FontProperties(fname=font))
    rings: list[BaseGeometry] = [shapely.Polygon(np.asarray(ring) / 100).buffer(0) for ring in path.to_polygons()]
    return _normalize_glyph(
        reduce(lambda ink, ring: ink ^ ring, rings).buffer(weight, join_style="mitre", mitre_limit=2)
    )


def _normalize_glyph(ink: BaseGeometry) -> Glyph:
    x1, y1, x2, y2 = ink.bounds
    rings = shapely.get_rings(shapely.get_parts(ink))
    return Glyph([(shapely.get_coordinates(ring) - (x1, y1)) / (y2 - y1) for ring in rings], (x2 - x1) / (y2 - y1))


_Line = list[tuple[float, float, float]]


def _draw_skeletons(rng: np.random.Generator) -> dict[str, list[_Line]]:
    """Return centre lines by character, as (x, y, roundness) in a unit box. Ends outside the box are clipped."""

    def pick_variant(*variants: list[_Line]) -> list[_Line]:
        return variants[rng.integers(len(variants))]

    def make_loop(left: float, right: float, low: float, high: float) -> _Line:
        corners = [(right, low, 1.0), (right, high, 1.0), (left, high, 1.0), (left, low, 1.0)]
        return [(0.5, low, 0), *corners, (0.52, low, 0)]

    def pick_six() -> list[_Line]:
        bowl = [(0, 0, 1), (1, 0, 1), (1, waist + 0.06, 1), (0, waist + 0.06, 0)]
        return pick_variant(
            [[(1, 1 - hook, 0), (1, 1, 1), (0, 1, 1), *bowl]],
            [[(0.95, 1, 0), (0, 1, 1.5), *bowl]],
            [[(0.75, 1.2, 0), (0, 0.5, 0.5), (0, 0.3, 0)], make_loop(0, 1, 0, waist + 0.06)],
        )

    waist, hook, bar, inset = (
        rng.uniform(0.48, 0.57),
        rng.uniform(0.12, 0.24),
        rng.uniform(0.18, 0.32),
        rng.uniform(0, 0.1),
    )
    stem: _Line = [(0.6, -0.3, 0), (0.6, 1.3, 0)]
    flag: _Line = [(0.6, 1.02, 0), (rng.uniform(-0.3, 0.1), rng.uniform(0.7, 0.95), 0)]
    top: _Line = [(0, 0.94 - hook, 0), (0, 1, 1), (1, 1, 1)]
    lower_bowl: _Line = [(1, 0, 1), (0, 0, 1), (0, hook + 0.04, 0)]
    closed_four: list[_Line] = [
        [(0.78, -0.3, 0), (0.78, 1.3, 0)],
        [(0.74, 1.08, 0), (0, bar + 0.04, 0)],
        [(-0.3, bar, 0), (1.4, bar, 0)],
    ]
    sixes = pick_six()
    return {
        "0": [make_loop(0, 1, 0, 1)],
        "1": pick_variant([stem], [stem], [stem, flag], [stem, flag], [stem, flag, [(0, 0, 0), (1.2, 0, 0)]]),
        "2": pick_variant(
            [[*top, (1, 0.58, 0.7), (0, 0.1, 0), (0, -0.3, 0)], [(0, 0, 0), (1.4, 0, 0)]],
            [[*top, (1, waist + 0.03, 1), (0, waist - rng.uniform(0, 0.2), 1), (0, 0, 0), (1.4, 0, 0)]],
        ),
        "3": pick_variant(
            [[*top, (1, waist, 0.8), (0.3, waist, 0)], [(0.3, waist, 0), (1, waist, 0.8), *lower_bowl]],
            [[(-0.1, 1, 0), (0.9, 1, 0), (0.35, 0.58, 0)], [(0.3, 0.58, 0), (1, 0.58, 1), *lower_bowl]],
        ),
        "4": pick_variant(
            *[closed_four] * 3, [[(0.78, -0.3, 0), (0.78, 0.7, 0)], [(0.45, 1.2, 0), (0, bar, 0), (1.4, bar, 0)]]
        ),
        "5": [[(1.1, 1, 0), (inset, 1, 0), (0, 0.58, 0), (1, 0.62, 1), *lower_bowl]],
        "6": sixes,
        "7": [[(-0.4, 1, 0), (1.3, 1, 0)], [(1.02, 1, 0), (rng.uniform(0.1, 0.45), -0.2, 0)]],
        "8": [make_loop(0, 1, 0, waist), make_loop(inset, 1 - inset, waist, 1)],
        "9": [[(1 - x, 1 - y, roundness) for x, y, roundness in line] for line in sixes],
        "I": [[(0.5, -0.3, 0), (0.5, 1.3, 0)]],
        "V": [[(-0.15, 1.3, 0), (0.52, -0.15, 0)], [(1.15, 1.3, 0), (0.48, -0.15, 0)]],
        "X": [[(-0.15, 1.3, 0), (1.15, -0.3, 0)], [(1.15, 1.3, 0), (-0.15, -0.3, 0)]],
        "L": [[(0, 1.3, 0), (0, 0, 0), (1.2, 0, 0)]],
        "M": [
            [(0, -0.3, 0), (0, 1.3, 0)],
            [(1, -0.3, 0), (1, 1.3, 0)],
            [(0, 1.15, 0), (0.5, rng.uniform(0.1, 0.55), 0), (1, 1.15, 0)],
        ],
    }


def _round_corners(line: FloatArray, size: FloatArray, stroke: float, radius: float, steps: int) -> shapely.LineString:
    """Return `line` scaled to `size`, with arcs for its rounded corners. Two `steps` make a chamfer."""
    points = line[:, :2] * (size - stroke) + stroke / 2
    t = np.linspace(0, 1, steps)[:, None]
    path = [points[:1]]
    for before, corner, after, roundness in zip(points, points[1:], points[2:], line[1:, 2], strict=False):
        start, end = (
            corner + (side - corner) * min(0.49, radius * roundness / np.linalg.norm(side - corner))
            for side in (before, after)
        )
        path.append((1 - t) ** 2 * start + 2 * t * (1 - t) * corner + t**2 * end if roundness else corner[None])
    return shapely.LineString(np.concatenate([*path, points[-1:]]))
