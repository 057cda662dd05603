"""River ships: decimal marks (3.8, 4M, 4.2) with a comb beside them, and the ship's name."""

import numpy as np

from quaysight.ml.common.arrays import FloatArray
from quaysight.ml.draft.marks import NUMERAL_M
from quaysight.ml.draft.rendering.canvas import Canvas
from quaysight.ml.draft.rendering.layers.lettering import Shape, make_bar, make_word
from quaysight.ml.draft.rendering.layers.typefaces import Typeface

PAINTS = [(190, 30, 80), (130, 20, 70), (225, 60, 120), (100, 30, 50), (25, 60, 160), (35, 65, 105), (30, 38, 58)]
PAINTS += [(40, 125, 150), (60, 75, 60), (45, 48, 48), (95, 95, 90), (120, 50, 45), (60, 130, 110), (170, 50, 35)]


def make_river_column(canvas: Canvas, typeface: Typeface, draft_m: float, top: float, is_random: bool) -> list[Shape]:
    """Return the marks and comb up to `top` numeral heights above the water. The numbers are centred on the origin.

    If `is_random`, each row's number is independent of its neighbours.
    """
    height = canvas.uniform(0.8, 1.08)
    width = height * canvas.uniform(0.5, 0.8) / typeface("8").width
    gap, point_size = canvas.log_uniform(0.1, 0.4), canvas.uniform(0.1, 0.2) * canvas.bernoulli(0.85)
    metre_suffix, slant = (
        canvas.choice(["M"] * 7 + [".M", ".0", ".0"]),
        canvas.numpy.normal(0, 0.15) * canvas.bernoulli(0.3),
    )
    m_width = width * canvas.uniform(0.7, 1)
    side, has_comb = canvas.choice([-1, -1, 1]), canvas.bernoulli(0.92)
    comb = _draw_comb(canvas) * (side, 1) + (
        side * (typeface("8").width * width + gap / 2 + canvas.log_uniform(0.05, 0.6)),
        0,
    )
    level, shapes = draft_m / NUMERAL_M, []
    for row in range(max(1, int(level / 2) - 4), int((level + top) / 2)):
        metre, decimetre = divmod(2 * row, 10)
        if is_random:
            metre, decimetre = int(canvas.choice("01122334455667789")), int(canvas.choice("002244668802468013579"))
        text, baseline = str(metre) + (f".{decimetre}" if decimetre else metre_suffix), 2 * row - level
        characters = text.replace(".", "")
        scales = [(m_width if character == "M" else width, height) for character in characters]
        advances = np.array([typeface(c).width * scale[0] + gap for c, scale in zip(characters, scales, strict=True)])
        lefts = np.cumsum(advances) - advances - (advances.sum() - gap) / 2
        for index, (character, scale, left) in enumerate(zip(characters, scales, lefts, strict=True)):
            rings = [ring * scale for ring in typeface(character).rings]
            rings = [ring + np.outer(ring[:, 1] - 0.5, (slant, 0)) + (left, baseline) for ring in rings]
            shapes.append(Shape(rings, character, is_leading=index == 0))
        if "." in text and point_size:
            point = (lefts[-1] - gap / 2, baseline + point_size / 2)
            shapes.append(make_bar(point, point, point_size))
        if has_comb:
            shapes.append(Shape([comb + np.array([0, baseline])]))
    return shapes


def _draw_comb(canvas: Canvas) -> FloatArray:
    """Return the outline of one pitch of a comb, with the numerals on its left and its long tooth at the baseline."""
    tooth_count, spine = canvas.choice([5, 5, 5, 5, 4, 2, 10]), canvas.uniform(0.1, 0.26)
    length, thickness = canvas.uniform(0.25, 0.55), min(canvas.uniform(0.1, 0.21), 1.1 / tooth_count)
    outline = [(0.0, 0.0)]
    for index in range(tooth_count):
        y, tip = 2 * index / tooth_count, spine + length * (canvas.uniform(1.4, 2.1) if index == 0 else 1)
        outline += [(spine, y), (tip, y), (tip, y + thickness), (spine, y + thickness)]
    points = np.array([*outline, (spine, 2.02), (0, 2.02)])
    if canvas.bernoulli(0.2):
        points[:, 0] = points[:, 0].max() - points[:, 0]
    return points


def make_ship_name(canvas: Canvas, typeface: Typeface, deck: float) -> list[Shape]:
    """Return a name beside the column, under `deck`: digits, and strokes that stand for Chinese characters."""
    size, side = canvas.log_uniform(1.5, 5), canvas.choice([-1, 1])
    along, up = side * canvas.log_uniform(4, 60), canvas.uniform(0.4, 0.9) * deck - size / 2
    shapes = make_word(typeface, str(canvas.randint(1, 9999)), along, up, size, leftwards=side < 0)
    for block in range(canvas.randint(2, 3)):
        corner = np.array([along + side * size * (4.5 + 1.2 * block), up])
        for _ in range(7):
            start = corner + canvas.numpy.random(2) * size * 0.6
            end = start + np.eye(2)[canvas.randint(0, 1)] * size * canvas.uniform(0.2, 0.6)
            shapes.append(make_bar(tuple(start), tuple(end), size * 0.08))
    return shapes
