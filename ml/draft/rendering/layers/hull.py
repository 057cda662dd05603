"""The hull's surface: paint, plating, rust, worn marks and the bands that the water leaves."""

import numpy as np

from quaysight.ml.common.arrays import FloatArray
from quaysight.ml.draft.rendering.canvas import Canvas, blur_plane, clip_unit, fill_polygons, shift_plane
from quaysight.ml.draft.rendering.layers.lettering import Shape

_REDS = [(150, 62, 55), (200, 90, 85), (222, 130, 110), (105, 50, 45), (190, 125, 120), (130, 75, 100), (185, 100, 135)]
_REDS += [(215, 95, 50), (165, 100, 90), (215, 165, 160), (80, 38, 35), (190, 45, 50)]
_DARKS = [(30, 30, 34), (25, 35, 70), (60, 62, 68), (45, 95, 160), (35, 90, 70), (110, 118, 125), (110, 115, 165)]
_PALES = [(228, 228, 222), (195, 200, 205), (225, 215, 185)]
_RUSTS = [(120, 60, 30), (185, 105, 45), (70, 42, 32), (95, 80, 68), (200, 130, 70)]
_WEEDS = [(70, 80, 50), (50, 52, 42), (140, 145, 130), (110, 120, 70), (95, 70, 45), (170, 165, 145), (25, 28, 24)]


def paint_hull(canvas: Canvas, palette: list[tuple[int, int, int]] | None = None) -> bool:
    """Paint the plating, in sea ships' colours or `palette`. Return True if it is pale, and so needs dark marks."""
    is_pale = canvas.bernoulli(0.1)
    if is_pale:
        base = canvas.draw_colour(_PALES, (0.6, 0.9), 0.04)
    else:
        base = canvas.draw_colour(palette or (_REDS if canvas.bernoulli(0.65) else _DARKS), (0.25, 0.6))
        base = canvas.draw_any_colour() * 0.7 if canvas.bernoulli(0.1) else base
    canvas.planes[:] = base[:, None, None]
    for _ in range(canvas.numpy.choice([0, 0, 1, 1, 2])):
        level = canvas.log_uniform(0.3, 25) if canvas.bernoulli(0.85) else -canvas.log_uniform(0.5, 4)
        other = (
            canvas.draw_colour(_PALES, (0.6, 0.9), 0.06)
            if is_pale
            else canvas.draw_colour(palette or _REDS + _DARKS, (0.15, 0.6))
        )
        coverage = canvas.make_mask(canvas.up - level + canvas.along * canvas.uniform(-0.02, 0.02))
        if canvas.bernoulli(0.3):
            coverage *= canvas.make_mask(level + canvas.log_uniform(0.3, 4) - canvas.up)
        canvas.paint_layer(other, coverage)
    _paint_weathering(canvas, base)
    _paint_scrapes(canvas)
    _paint_plating(canvas)
    if canvas.textures and canvas.bernoulli(0.35):
        grain = canvas.textures.draw_texture(canvas, "solid", canvas.x.shape, canvas.log_uniform(0.6, 3)).mean(0)
        grain -= blur_plane(grain, canvas.log_uniform(2, 10))
        canvas.planes *= 1 + (grain * (canvas.log_uniform(0.02, 0.16) / (grain.std() + 0.01))).clip(-0.6, 0.6)
    return is_pale


def paint_marks(canvas: Canvas, shapes: list[Shape], pale_hull: bool, rusted: bool) -> None:
    """Paint `shapes` with wear. Marks are welded plate, so one without paint still shows its edges."""
    ink, wear = canvas.make_plane(), canvas.make_plane()
    severity = canvas.uniform(0.45, 1) if rusted else canvas.uniform(0, 0.25)
    wear_height = canvas.log_uniform(4, 30)
    for shape in shapes:
        rings = [canvas.view.map_to_image(ring) for ring in shape.rings]
        fill_polygons(ink, rings)
        (x1, y1), (x2, y2) = (
            np.maximum(rings[0].min(0) - 2, 0).astype(int),
            np.maximum(rings[0].max(0) + 3, 0).astype(int),
        )
        low_factor = np.exp(-max(shape.rings[0][0, 1], 0) / wear_height)
        wear[y1:y2, x1:x2] = severity * canvas.uniform(0.3, 1) * (0.35 + 0.65 * low_factor)
    numeral_px = canvas.view.numeral_px
    if canvas.bernoulli(0.3):
        edge_noise = canvas.draw_noise(0.25, 0.25) * canvas.uniform(0.05, 0.2)
        ink = (
            clip_unit((blur_plane(ink, numeral_px * 0.03) - 0.5 + edge_noise * clip_unit(ink * 4)) * 2.2 + 0.5)
            if numeral_px > 14
            else ink
        )
    if rusted and canvas.bernoulli(0.5):
        rust_run = shift_plane(blur_plane(ink, numeral_px * 0.1, min(numeral_px * 0.6, 20)), 0, numeral_px * 0.5)
        canvas.paint_layer(canvas.draw_colour(_RUSTS, (0.2, 0.4)), clip_unit(rust_run * canvas.uniform(0.5, 2)) * 0.8)
    if rusted or canvas.bernoulli(0.6):
        depth, angle = numeral_px * canvas.uniform(0.02, 0.07), canvas.uniform(-0.3, 3.4)
        dx, dy = depth * np.cos(angle), depth * np.sin(angle)
        canvas.planes *= 1 - canvas.uniform(0.2, 0.7) * clip_unit(shift_plane(ink, dx, dy) - ink)
        canvas.planes += canvas.uniform(0.02, 0.2) * clip_unit(ink - shift_plane(ink, dx * 0.7, dy * 0.7))
    if pale_hull:
        colour = canvas.draw_colour([(25, 25, 28), (25, 25, 28), (110, 30, 30), (25, 40, 90)], (0.05, 0.25))
    else:
        colour = canvas.draw_colour(
            [(245, 245, 245)] * 10 + [(235, 225, 195), (200, 200, 200), (235, 210, 90)], (0.7, 1), 0.03
        )
        colour[:3] = (
            np.maximum(colour[:3], 0.7 * (colour[2] > 0.5))
            * canvas.uniform(0.92, 1.25)
            * (1 + canvas.bernoulli(0.15) * canvas.uniform(0, 0.7))
        )
    grain = canvas.log_uniform(0.12, 0.5)
    chips = canvas.draw_noise(grain * canvas.log_uniform(1, 3), grain)
    paint_loss = clip_unit((chips - 2.4 + wear * 3) * canvas.uniform(2, 6))
    if rusted and canvas.bernoulli(0.4):
        # Fenders rub the faces of the marks and leave their rims.
        paint_loss = np.maximum(
            paint_loss,
            clip_unit((blur_plane(ink, numeral_px * 0.05) - 0.78 + chips * 0.08) * 8) * clip_unit(wear * 3 - 0.8),
        )
    canvas.paint_layer(colour, ink * (1 - paint_loss * canvas.uniform(0.8, 1)) * canvas.uniform(0.8, 1))
    if rusted or canvas.bernoulli(0.3):
        stain = canvas.draw_colour(_RUSTS + [(225, 190, 70), (215, 170, 80)] * 2, (0.3, 0.6))
        canvas.paint_layer(stain, ink * clip_unit(canvas.draw_noise(1, 1.5) * 0.3 + wear - 0.3) * 0.8)
    if rusted and canvas.bernoulli(0.6):
        halo = clip_unit(blur_plane(ink, numeral_px * 0.08) * 3)
        canvas.paint_layer(
            canvas.draw_colour(_RUSTS + _WEEDS[:2], (0.15, 0.4)),
            halo * paint_loss * clip_unit(canvas.draw_noise(0.6, 0.6) * 2 + 0.5),
        )


def paint_bands(canvas: Canvas, height_above_water: FloatArray) -> None:
    """Paint bands of wet paint, salt and weed, whose edges are often stronger than the waterline."""
    if canvas.bernoulli(0.7):
        band_height = canvas.log_uniform(0.15, 9)
        ragged = (
            canvas.draw_profile(canvas.log_uniform(1.5, 15), int(canvas.numpy.integers(2)))
            * min(band_height, 2)
            * canvas.log_uniform(0.03, 0.3)
        )
        inside = band_height + ragged - (height_above_water if canvas.bernoulli(0.5) else canvas.up)
        if canvas.bernoulli(0.4):
            inside += (
                canvas.draw_noise(0.4, canvas.log_uniform(0.3, 2), 2)
                * min(band_height, 2)
                * canvas.log_uniform(0.05, 0.3)
            )
        paint = canvas.planes
        wet_paint = paint * (1 - canvas.uniform(0.1, 0.6) * clip_unit(1 - paint) * 1.5).clip(0.2) - canvas.uniform(
            0, 0.08
        )
        canvas.paint_layer(np.maximum(wet_paint, paint * 0.25), canvas.make_mask(inside, canvas.log_uniform(0.02, 0.4)))
        if canvas.bernoulli(0.25):
            salt = clip_unit(1 - np.abs(inside + 0.1) / canvas.log_uniform(0.1, 0.6)) * clip_unit(
                canvas.draw_noise(0.15, 0.1, 2) * 0.4 + 0.4
            )
            canvas.paint_layer(canvas.draw_colour(_PALES, (0.5, 0.8)), salt * canvas.uniform(0.2, 0.8))
    band_height = canvas.log_uniform(0.4, 5)
    for _ in range(canvas.numpy.choice([0, 0, 0, 0, 1, 1, 2, 3])):
        grit = canvas.draw_noise(canvas.log_uniform(0.2, 1), canvas.log_uniform(0.1, 0.3), 2)
        coverage = canvas.make_mask(
            band_height - canvas.up + grit * min(band_height, 1) * canvas.log_uniform(0.02, 0.3),
            canvas.log_uniform(0.03, band_height),
        )
        # Thick growth stays low, where it hides one mark at most.
        thickness = canvas.uniform(0.5, 0.95) if band_height < 1.2 else canvas.uniform(0.2, 0.55)
        canvas.paint_layer(
            canvas.draw_colour(_WEEDS, (0.2, 0.7)), coverage * clip_unit(thickness + grit * canvas.uniform(0, 0.15))
        )
        band_height *= canvas.uniform(0.35, 0.8)


def _paint_weathering(canvas: Canvas, base: FloatArray) -> None:
    faded = clip_unit(base * canvas.uniform(0.6, 1) + canvas.uniform(0, 0.35) + canvas.numpy.normal(0, 0.03, 4)).astype(
        np.float32
    )
    canvas.paint_layer(
        faded,
        clip_unit(
            canvas.draw_noise(canvas.log_uniform(3, 30), canvas.log_uniform(2, 20)) * canvas.uniform(0.05, 0.4) + 0.2
        ),
    )
    shade = 1 + canvas.draw_noise(0.3, 0.3, 2) * canvas.log_uniform(0.004, 0.06)
    if canvas.bernoulli(0.5):
        shade += canvas.draw_noise(canvas.log_uniform(4, 30), canvas.log_uniform(0.1, 0.8), 2) * canvas.log_uniform(
            0.01, 0.09
        )
    if canvas.bernoulli(0.5):
        shade += canvas.draw_noise(canvas.log_uniform(0.2, 1.5), canvas.log_uniform(4, 30), 1) * canvas.log_uniform(
            0.01, 0.08
        )
    canvas.planes *= shade
    if canvas.bernoulli(0.45):
        size = canvas.log_uniform(0.4, 4)
        spots = clip_unit(
            (canvas.draw_noise(size * canvas.log_uniform(0.7, 2), size) - canvas.uniform(1.2, 2.4))
            * canvas.uniform(2, 8)
        )
        if canvas.bernoulli(0.6):
            drop = min(canvas.view.numeral_px * canvas.uniform(0.5, 2), 25)
            canvas.paint_layer(
                canvas.draw_colour(_RUSTS[1::3], (0.3, 0.5)),
                clip_unit(shift_plane(blur_plane(spots, 1, drop), 0, drop * 1.3) * 1.5) * 0.7,
            )
        canvas.paint_layer(
            canvas.draw_colour(_RUSTS, (0.15, 0.4)), spots * clip_unit(canvas.draw_noise(0.2, 0.2, 2) * 0.25 + 0.8)
        )
    for _ in range(canvas.numpy.choice([0, 0, 1, 1, 2])):
        size = canvas.log_uniform(0.08, 0.8)
        density = canvas.draw_noise(canvas.log_uniform(3, 20), canvas.log_uniform(1, 8), 0) * canvas.uniform(0.3, 0.9)
        scuffs = canvas.draw_noise(size * canvas.log_uniform(0.4, 8), size, 2) + density - canvas.uniform(1.8, 3.2)
        canvas.paint_layer(
            canvas.draw_colour(_PALES + _PALES + _DARKS[:3], (0.2, 0.7)),
            clip_unit(scuffs * 2.5) * canvas.uniform(0.25, 0.85),
        )


def _paint_scrapes(canvas: Canvas) -> None:
    """Paint the scrapes and smears of fenders and tugs, which resemble foam and ripples."""
    for _ in range(canvas.numpy.choice([0, 0, 0, 1, 1, 2])):
        size = canvas.log_uniform(0.1, 0.7)
        zone = clip_unit(1.5 - np.abs(canvas.up - canvas.log_uniform(1, 20)) / canvas.log_uniform(0.3, 6))
        warped_up = (
            canvas.up
            + canvas.along * canvas.uniform(-0.15, 0.15)
            + canvas.draw_profile(10) * canvas.log_uniform(0.02, 0.6)
        )
        streaks = canvas.draw_noise(size * canvas.log_uniform(3, 25), size, 1, (canvas.along, warped_up))
        coverage = (
            clip_unit((streaks - canvas.uniform(0, 1.2)) * canvas.log_uniform(0.5, 4))
            * zone
            * canvas.uniform(0.15, 0.7)
        )
        canvas.paint_layer(canvas.draw_colour(_PALES + _DARKS[:3] + _RUSTS[2:4], (0.2, 0.7)), coverage)


def _paint_plating(canvas: Canvas) -> None:
    for _ in range(canvas.numpy.integers(6)):
        if canvas.bernoulli(0.7):
            level = canvas.log_uniform(0.3, 25) if canvas.bernoulli(0.6) else -canvas.log_uniform(0.3, 4)
            distance = canvas.up - level + canvas.along * float(canvas.numpy.normal(0, 0.03))
        else:
            distance = canvas.along - canvas.uniform(-12, 12) + canvas.up * float(canvas.numpy.normal(0, 0.1))
        distance /= max(canvas.log_uniform(0.03, 0.15), canvas.pixel_size * 0.7)
        dark, bright = clip_unit(1 - np.abs(distance)), clip_unit(1 - np.abs(distance - 1.3))
        canvas.planes *= 1 - dark * canvas.uniform(0.05, 0.45) + bright * canvas.log_uniform(0.03, 0.9)
