"""What is painted on the hull: columns of marks, and the load lines and tank names that stand near them."""

from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from quaysight.ml.common.arrays import FloatArray
from quaysight.ml.draft.marks import FOOT_M, II, III, NUMERAL_M, format_roman
from quaysight.ml.draft.rendering.canvas import Canvas
from quaysight.ml.draft.rendering.layers.typefaces import Glyph, Typeface

_WORDS = (
    "APT",
    "CWT",
    "FPT",
    "WBT",
    "TUG",
    "WNA",
    "TF",
    "F",
    "T",
    "S",
    "W",
    "LR",
    "NK",
    "AB",
    "DNV",
    "BV",
    "CS",
    "HOLD",
)
_LETTERS = "ABCCDEEFGHKLNNPRSSTUVWWXY"


class Numbering(StrEnum):
    METRIC = "metric"
    BARE = "metric without M"
    TICKED = "metric with ticks"
    DECIMETRES = "decimetres"
    FEET = "feet"
    ROMAN = "roman"
    TWO = "two scales"
    RIVER = "river"
    """3.8, 4M, 4.2, with a comb beside them."""
    RANDOM = "random"
    """No real scale. The detector must classify each character without using its neighbours."""
    RANDOM_ROMAN = "random roman"
    RANDOM_RIVER = "random river"

    @property
    def numeral_m(self) -> float:
        """What one unit of the hull's coordinates measures."""
        return FOOT_M / 2 if self in (Numbering.FEET, Numbering.ROMAN, Numbering.RANDOM_ROMAN) else NUMERAL_M


@dataclass(frozen=True)
class Shape:
    rings: list[FloatArray]
    """In hull coordinates."""
    character: str | None = None
    """None for paint that is no draft mark."""
    is_leading: bool = False
    """Whether it is the first character of a number that has several."""
    is_in_column: bool = True
    """False for the digits of names and gauges."""


def make_columns(
    canvas: Canvas, typeface: Typeface, draft_m: float, numbering: Numbering, is_crowded: bool = False
) -> list[Shape]:
    """Return the shapes of the column at the origin and, for TWO, of a column in feet beside it."""
    if numbering is not Numbering.TWO:
        return make_column(canvas, typeface, draft_m, numbering, is_crowded=is_crowded)
    feet = canvas.choice([Numbering.FEET, Numbering.FEET, Numbering.ROMAN])
    zoom = feet.numeral_m / NUMERAL_M
    along = canvas.choice([-1, 1]) * (canvas.uniform(3.5, 7) + 3 * (feet is Numbering.ROMAN))
    along -= 2.5 * (along < 0)
    return make_column(canvas, typeface, draft_m, Numbering.METRIC) + [
        replace(shape, rings=[ring * zoom + (along, 0) for ring in shape.rings])
        for shape in make_column(canvas, typeface, draft_m, feet)
    ]


def make_column(
    canvas: Canvas,
    typeface: Typeface,
    draft_m: float,
    numbering: Numbering,
    along: float = 0,
    lowest: float = -14,
    is_crowded: bool = False,
) -> list[Shape]:
    """Return the shapes of one column at `along`, from `lowest` numeral heights above the water upwards."""
    style = _draw_style(canvas, numbering)
    if is_crowded:
        large = canvas.uniform(1.4, 2.1) if style.anchor == "M" and canvas.bernoulli(0.75) else 1.0
        style = replace(style, large=large, gap=canvas.uniform(0, 0.12), narrow=canvas.uniform(0.45, 0.95))
    top = float(canvas.up[0].max()) + 2
    if canvas.bernoulli(0.2):
        top = min(top, canvas.uniform(14, 50))
    shapes: list[Shape] = []
    level = draft_m / numbering.numeral_m
    for row in range(max(1, int(np.ceil((level + lowest) / 2))), (int(level + top) + 1) // 2):
        text = _format_row(canvas, numbering, row, style)
        large = text[-1] == "M" and (numbering is not Numbering.RANDOM or row % 2 == 0)
        shapes += [
            replace(shape, rings=[ring + np.array([along, 2 * row - level]) for ring in shape.rings])
            for shape in _make_row(typeface, text, style, large)
        ]
    return shapes


@dataclass(frozen=True)
class _Style:
    """One shipyard's lettering style. Lengths are in numeral heights."""

    height: float
    large: float
    """How many times as tall a metre's digits are, and `narrow` how much slimmer."""
    gap: float
    narrow: float
    m_height: float
    anchor: str
    """What stands on the column: M, middle, digit, left or right. "no M" is middle."""
    ticks: int
    """On the right (1), on the left (-1) or none."""
    slant: float
    tick_sizes: tuple[float, float, float]
    """The thickness, and the lengths at a numeral's baseline and top."""


def _draw_style(canvas: Canvas, numbering: Numbering) -> _Style:
    rng = canvas.numpy
    height = float(np.clip(rng.normal(1.01, 0.04), 0.92, 1.12))
    large = float(rng.choice([1, 1, 1, 1.5, 1.8, 2, 2]))
    gap = canvas.log_uniform(0.06, 0.9 if large == 1 else 0.4)
    narrow = canvas.uniform(0.7, 1) if large > 1 else 1.0
    m_height = canvas.uniform(0.6, 0.9) if canvas.bernoulli(0.1) else height
    anchor = str(rng.choice(["M", "middle", "digit", "no M"], p=[0.55, 0.27, 0.1, 0.08]))
    ticks = int(canvas.bernoulli(0.08))
    slant = rng.normal(0, 0.2) if canvas.bernoulli(0.25) else 0.0
    if numbering is Numbering.BARE:
        anchor = "no M"
    elif numbering is Numbering.TICKED:
        ticks = canvas.choice([-1, 1])
        anchor = "left" if ticks < 0 else anchor
    elif numbering not in (Numbering.METRIC, Numbering.RANDOM):
        gap, anchor = canvas.log_uniform(0.08, 0.4), canvas.choice(["no M", "no M", "middle", "left", "right"])
        ticks = canvas.choice([0, 0, 0, -1, 1]) if numbering.numeral_m == NUMERAL_M else 0
    large, narrow = (large, narrow) if anchor == "M" else (1.0, 1.0)
    sizes = (0.14, 1.3, 0.7)
    if numbering is not Numbering.METRIC:
        sizes = (canvas.log_uniform(0.1, 0.3), length := canvas.log_uniform(0.4, 1.8), length * canvas.uniform(0.5, 1))
    return _Style(height, large, gap, narrow, m_height, anchor, ticks, slant, sizes)


def _format_row(canvas: Canvas, numbering: Numbering, row: int, style: _Style) -> str:
    metre, rest = divmod(2 * row, 10)
    match numbering:
        case Numbering.DECIMETRES:
            return f"{metre}M" if not rest and style.anchor == "middle" else str(2 * row)
        case Numbering.FEET:
            return str(row)
        case Numbering.ROMAN:
            return format_roman(min(row, 89))
        case Numbering.RANDOM_ROMAN:
            return format_roman(canvas.randint(1, 65))
        case Numbering.RANDOM:
            digits = canvas.numpy.choice(list("01123345566778899"), 1 + canvas.bernoulli(0.6))
            return "".join(digits) + "M" * canvas.bernoulli(0.55)
    return str(rest) if rest else str(metre) + "M" * (style.anchor != "no M")


def _make_row(typeface: Typeface, text: str, style: _Style, large: bool) -> list[Shape]:
    """Return the shapes of `text` and its ticks, with the baseline at 0."""
    digit = (style.height * style.large * style.narrow, style.height * style.large) if large else (style.height,) * 2
    sizes = [(style.m_height,) * 2 if character == "M" else digit for character in text]
    glyphs = [_make_glyph(typeface, character, style.gap) for character in text]
    widths = np.array([glyph.width * size[0] for glyph, size in zip(glyphs, sizes, strict=True)])
    lefts = np.cumsum(widths + style.gap) - widths - style.gap
    right = lefts[-1] + widths[-1]
    centre = right / 2
    if text[-1] == "M" and style.anchor in ("M", "digit"):
        centre = (lefts + widths / 2)[-1 if style.anchor == "M" else -2]
    elif style.anchor in ("left", "right"):
        half = 1.2 if text[0] in "XL" else 0.4
        centre = half if style.anchor == "left" else right - half
    shapes: list[Shape] = []
    for character, glyph, size, left in zip(text, glyphs, sizes, lefts, strict=True):
        rings = [ring * size for ring in glyph.rings]
        rings = [ring + np.outer(ring[:, 1] - 0.5, (style.slant, 0)) + (left - centre, 0) for ring in rings]
        shapes.append(Shape(rings, character, is_leading=len(text) > 1 and not shapes))
    if style.ticks:
        start = right - centre + 0.3 if style.ticks > 0 else -centre - 0.3
        thickness, *lengths = style.tick_sizes
        for up, length in enumerate(lengths):
            shapes.append(
                make_bar((start, up + thickness / 2), (start + style.ticks * length, up + thickness / 2), thickness)
            )
    return shapes


def _make_glyph(typeface: Typeface, character: str, gap: float) -> Glyph:
    if character not in (II, III):
        return typeface(character)
    stroke_glyph, strokes = typeface("I"), 2 if character == II else 3
    rings = [
        ring + np.array([n * (stroke_glyph.width + gap), 0]) for n in range(strokes) for ring in stroke_glyph.rings
    ]
    return Glyph(rings, strokes * (stroke_glyph.width + gap) - gap)


def make_signage(canvas: Canvas, typeface: Typeface) -> list[Shape]:
    """Return words, lines and load line rings beside the column. A line may pass between two marks."""
    rng = canvas.numpy
    half_width = canvas.view.width * canvas.pixel_size / 2
    top = max(float(canvas.up[0].mean()), 3)
    shapes: list[Shape] = []
    for _ in range(rng.integers(1, 6)):
        side, up = int(rng.choice([-1, 1])), canvas.uniform(-1, top)
        start_along = side * canvas.uniform(2.2 if side > 0 else 4.5, max(half_width, 6))
        kind = rng.random()
        if kind < 0.55:
            word = (
                rng.choice(_WORDS) if canvas.bernoulli(0.6) else "".join(rng.choice(list(_LETTERS), rng.integers(1, 5)))
            )
            shapes += make_word(
                typeface, str(word), start_along, up, canvas.log_uniform(0.55, 1.5), leftwards=bool(side < 0)
            )
        elif kind < 0.85:
            stem_height, arm, thickness = canvas.uniform(2, 8), canvas.uniform(1, 5), canvas.uniform(0.1, 0.3)
            shapes.append(make_bar((start_along, up), (start_along, up + stem_height), thickness))
            for level in rng.uniform(up, up + stem_height, rng.integers(1, 5)):
                shapes.append(make_bar((start_along, level), (start_along + side * arm, level), thickness))
            if canvas.bernoulli(0.25):
                shapes.append(make_bar((start_along, up + stem_height), (-side * 3, up + stem_height), thickness * 0.7))
        else:
            centre, angles = (start_along + side * 2.3, up), np.linspace(0, 2 * np.pi, 32)
            circle = np.stack([np.cos(angles), np.sin(angles)], 1)
            shapes += [
                Shape([circle * 1.5 + centre, circle * 1.25 + centre]),
                make_bar((start_along, up), (start_along + side * 4.6, up), 0.25),
            ]
    return shapes


def make_word(
    typeface: Typeface, text: str, along: float, up: float, size: float, leftwards: bool = False
) -> list[Shape]:
    """Return the shapes of `text`, `size` tall, starting (or if `leftwards`, ending) at (`along`, `up`)."""
    advances = np.array([(typeface(character).width + 0.2) * size for character in text])
    lefts = along + np.cumsum(advances) - advances - leftwards * advances.sum()
    return [
        Shape([ring * size + (left, up) for ring in typeface(c).rings], c if c.isdigit() else None, is_in_column=False)
        for c, left in zip(text, lefts, strict=True)
    ]


def make_bar(start: tuple[float, float], end: tuple[float, float], thickness: float) -> Shape:
    """Return the rectangle from `start` to `end`, grown by half of `thickness` on each side."""
    (x1, x2), (y1, y2) = sorted((start[0], end[0])), sorted((start[1], end[1]))
    x1, y1, x2, y2 = x1 - thickness / 2, y1 - thickness / 2, x2 + thickness / 2, y2 + thickness / 2
    return Shape([np.array([(x1, y1), (x2, y1), (x2, y2), (x1, y2)])])
