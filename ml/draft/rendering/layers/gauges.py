"""Staff gauges: graduated boards on walls and piles, which show a water level and no draft."""

import numpy as np

from quaysight.ml.common.arrays import FloatArray
from quaysight.ml.draft.rendering.canvas import Canvas, clip_unit, fill_polygons
from quaysight.ml.draft.rendering.layers import materials
from quaysight.ml.draft.rendering.layers.lettering import Shape, make_word
from quaysight.ml.draft.rendering.layers.typefaces import Typeface

_BOARDS = [(235, 235, 230)] * 4 + [(200, 200, 200), (170, 172, 170), (235, 205, 50)]
_INKS = [(20, 20, 22)] * 3 + [(190, 35, 35), (30, 60, 150)]


def paint_gauge(canvas: Canvas, typeface: Typeface) -> tuple[list[Shape], FloatArray, FloatArray]:
    """Paint a wall or pile with a gauge at the origin. Return its digits, the board's mask and the structure's mask."""
    real = materials.draw_real_solid(canvas) if canvas.bernoulli(0.45) else None
    canvas.planes[:] = materials.draw_masonry(canvas) if real is None else real
    canvas.planes *= 1 + canvas.draw_noise(canvas.log_uniform(0.2, 2), canvas.log_uniform(3, 20)) * canvas.log_uniform(
        0.02, 0.2
    )

    pitch = 2.0 if canvas.bernoulli(0.7) else canvas.uniform(2.5, 6)
    size, digit_count = canvas.uniform(0.8, 1.5), canvas.choice([1, 1, 1, 2, 2, 3])
    text_half = digit_count * size * (typeface("8").width + 0.2) / 2
    scale_width, side = canvas.uniform(0.7, 1.7), canvas.choice([-1, 1])
    top, phase = canvas.log_uniform(9, 60), canvas.uniform(0, pitch)
    is_staggered = digit_count == 1 and canvas.bernoulli(0.4)
    if is_staggered:
        scale_width = 2 * text_half
    padding = canvas.log_uniform(0.05, 0.4)
    across = side * canvas.along
    board = canvas.make_mask(np.minimum(across + text_half, text_half + scale_width - across) + padding)
    board *= canvas.make_mask(top - canvas.up)

    # Rows count decimetres, centimetres or feet. On staggered boards, digit and E swap sides in each row.
    first, increment = canvas.randint(10, 400), canvas.choice([1, 1, 2, 10]) if digit_count > 1 else 1
    digits: list[Shape] = []
    last_row = int((min(top - size, float(canvas.up[0].max()) + 2) - phase) / pitch)
    for row in range(-4, last_row + 1):
        text = f"{(first + row) * increment:03}"[-digit_count:]
        centre = side * scale_width * (is_staggered and row % 2)
        digits += make_word(typeface, text, centre - text_half + 0.1 * size, phase + row * pitch, size)
    ink = _draw_graduation(canvas, (across - text_half) / scale_width, (canvas.up - phase) / pitch, is_staggered)
    for shape in digits:
        fill_polygons(ink, [canvas.view.map_to_image(ring) for ring in shape.rings])

    colours = [canvas.draw_colour(_BOARDS, (0.6, 0.9), 0.04), canvas.draw_colour(_INKS, (0.05, 0.4))]
    paper, pigment = colours[::-1] if canvas.bernoulli(0.15) else colours
    pile_half = text_half + scale_width / 2 + padding + canvas.log_uniform(0.05, 4)
    pile = canvas.make_mask(pile_half - np.abs(across - scale_width / 2))
    if canvas.bernoulli(0.25):
        canvas.paint_layer(canvas.draw_any_colour() * canvas.uniform(0.1, 1), pile)
    canvas.paint_layer(paper, board)
    canvas.paint_layer(pigment, ink * board * clip_unit(canvas.draw_noise(1, 1) * canvas.log_uniform(0.02, 0.3) + 0.95))
    canvas.planes *= 1 + canvas.draw_noise(2, 3) * canvas.log_uniform(0.01, 0.12)
    if canvas.bernoulli(0.25):
        return digits, board, pile * canvas.make_mask(top + 1 - canvas.up)
    return digits, board, canvas.make_plane() + 1


def _draw_graduation(canvas: Canvas, x: FloatArray, y: FloatArray, is_staggered: bool) -> FloatArray:
    """Return the ink of E blocks, ticks or a chequer. `x` is 0 to 1 across the graduation, and `y` counts rows."""
    row = np.floor(y)
    if is_staggered:
        x = np.where(row % 2 == 1, -x, x)
    elif canvas.bernoulli(0.5):
        x = 1 - x
    style, tick_count = canvas.choice("EET" if is_staggered else "EETTC"), canvas.choice([3, 4, 5, 5, 10])
    if style == "E":
        bar = np.floor((y - row) * (5.6 if is_staggered else 10))
        spine = np.where((bar < 5) | is_staggered, x > 0.65, x < 0.35 * canvas.bernoulli(0.5)) & (bar != 5)
        ink = ((bar % 2 == 0) | spine) & ((bar < 5) | canvas.bernoulli(0.5))
    elif style == "T":
        tick = (y - row) * tick_count
        ink = (tick % 1 < canvas.uniform(0.25, 0.55)) & ((tick < 1) | (x > canvas.uniform(0, 0.5)))
    else:
        ink = (np.floor(y * 2 * tick_count) + (x > 0.5)) % 2 == 0
    return np.asarray(ink & (x > 0.05) & (x < 1), np.float32)
