"""Adverse conditions beyond the paper's four categories."""

from enum import StrEnum

import cv2
import numpy as np

from quaysight.ml.common.arrays import FloatArray
from quaysight.ml.draft.rendering.canvas import Canvas, blur_plane, clip_unit, fill_polygons
from quaysight.ml.draft.rendering.layers.lettering import Shape, make_bar
from quaysight.ml.draft.rendering.layers.surroundings import make_clutter_planes


class AdverseCondition(StrEnum):
    ICE = "ice"
    SURF = "surf"
    NIGHT = "night"
    CORRODED = "corroded"
    LOW_DECK = "low deck"
    """A small ship, whose column ends after a few marks."""
    FOG = "fog"
    CROWDED = "crowded digits"
    """Narrow and often tall metre digits that nearly touch."""
    WORN_DIGITS = "worn leading digits"
    PAINTED_STRIP = "painted strip"
    """A strip of other paint behind the marks, which resembles the board of a gauge."""


def draw_breakers(canvas: Canvas) -> FloatArray:
    """Return the height of steep waves at each pixel, in numeral heights. It is zero at the column."""
    length = canvas.log_uniform(4, 14)
    return np.asarray(
        canvas.draw_profile(length) * length * canvas.log_uniform(0.03, 0.25)
        + canvas.draw_profile(1, 1) * canvas.log_uniform(0.03, 0.2)
    )


def paint_corrosion(canvas: Canvas) -> None:
    """Paint sheets and runs of rust over hull and marks."""
    for palette in ([(205, 140, 70), (215, 165, 95), (180, 110, 60)], [(130, 75, 45), (165, 95, 50), (85, 55, 40)]):
        runs = (
            canvas.draw_noise(canvas.log_uniform(0.5, 5), canvas.log_uniform(2, 12))
            + canvas.draw_noise(0.3, 0.4, 2) * 0.4
        )
        coverage = clip_unit(runs * canvas.log_uniform(0.3, 2) + canvas.uniform(-0.3, 1))
        canvas.paint_layer(canvas.draw_colour(palette, (0.3, 0.5)), coverage * canvas.uniform(0.3, 0.65))


def paint_strip(canvas: Canvas, is_pale: bool) -> None:
    """Paint a strip behind the column that contrasts with the marks, which are dark if the hull `is_pale`."""
    colour = canvas.draw_colour(
        [(235, 235, 230)] if is_pale else [(25, 25, 28), (25, 25, 28), (120, 35, 30)], (0.1, 0.7)
    )
    distance = np.minimum(canvas.along + canvas.uniform(2, 4.5), canvas.uniform(1.2, 3) - canvas.along)
    canvas.paint_layer(colour, canvas.make_mask(distance) * canvas.uniform(0.7, 1))


def wear_leading_digits(canvas: Canvas, shapes: list[Shape], bare_hull: FloatArray) -> None:
    """Fade, rust or half cover the first digit of most numbers. `bare_hull` is the planes before the marks."""
    zone = canvas.make_plane()
    for shape in shapes:
        if shape.is_leading and canvas.bernoulli(0.85):
            start, end = shape.rings[0].min(0) - 0.15, shape.rings[0].max(0) + 0.15
            if is_halved := canvas.bernoulli(0.4):
                axis, corner = canvas.randint(0, 1), canvas.choice([start, end])
                corner[axis] = (start[axis] + end[axis]) / 2
            outline = canvas.view.map_to_image(make_bar(tuple(start), tuple(end), 0).rings[0])
            fill_polygons(zone, [outline], 1.0 if is_halved else canvas.uniform(0.5, 0.92))
    zone = blur_plane(zone, min(canvas.view.numeral_px * 0.05, 4))
    chips = canvas.draw_noise(0.4, 0.4) * canvas.log_uniform(0.05, 0.5)
    rust = canvas.draw_colour([(130, 75, 45), (185, 105, 45), (85, 55, 40)], (0.2, 0.4))
    canvas.paint_layer(bare_hull if canvas.bernoulli(0.6) else rust, clip_unit(zone * (1 + chips)))


def paint_fog(canvas: Canvas) -> None:
    """Blend all planes towards a grey haze, of which NIR sees less."""
    density, haze = canvas.uniform(0.25, 0.78), canvas.draw_colour([(150, 150, 152), (105, 110, 118)], (0.4, 0.6), 0.03)
    canvas.planes += (
        (haze[:, None, None] - canvas.planes) * np.array([1, 1, 1, 0.5], np.float32)[:, None, None] * density
    )


def paint_condition(
    canvas: Canvas, adverse_condition: AdverseCondition | None, height_above_water: FloatArray, water_mask: FloatArray
) -> FloatArray:
    """Paint the adverse condition over the finished hull and water. Return the mask of what it hides."""
    if adverse_condition is AdverseCondition.LOW_DECK:
        return paint_deck(canvas, canvas.log_uniform(7, 16))
    if adverse_condition is AdverseCondition.ICE:
        _paint_ice(canvas, height_above_water, water_mask)
    elif adverse_condition is AdverseCondition.SURF:
        _paint_surf(canvas, height_above_water, water_mask)
    elif adverse_condition is AdverseCondition.NIGHT:
        _paint_night(canvas, water_mask)
    return canvas.make_plane()


def paint_deck(canvas: Canvas, height: float) -> FloatArray:
    """Paint a rubbing strake and deck clutter from `height` numeral heights upwards, and return their mask."""
    above = canvas.up - height + canvas.along * canvas.uniform(-0.08, 0.08)
    strake = canvas.log_uniform(0.6, 3)
    shine = 1 + np.sin(above / strake * canvas.uniform(2, 6)) * canvas.uniform(0.1, 0.5)
    canvas.paint_layer(
        canvas.draw_any_colour()[:, None, None] * shine, canvas.make_mask(above) * canvas.uniform(0.9, 1)
    )
    canvas.paint_layer(make_clutter_planes(canvas), canvas.make_mask(above - strake))
    return canvas.make_mask(above)


def _paint_ice(canvas: Canvas, height_above_water: FloatArray, water_mask: FloatArray) -> None:
    """Paint floes, which are labelled as water, and frozen spray on the hull, which is not."""
    ice, size = (
        canvas.draw_colour([(228, 234, 240), (190, 200, 208), (165, 172, 170)], (0.3, 0.7), 0.03),
        canvas.log_uniform(0.4, 6),
    )
    floes = canvas.draw_noise(size * canvas.log_uniform(1.5, 4), size, canvas.randint(0, 1))
    floes = (
        floes + canvas.uniform(-0.5, 1.5) if canvas.bernoulli(0.5) else np.abs(floes) - canvas.log_uniform(0.05, 0.4)
    )
    if canvas.bernoulli(0.6):
        floes = np.minimum(floes, -height_above_water / canvas.log_uniform(0.05, 1) - 0.5)
    rim = clip_unit(1 - np.abs(floes - 0.3) * 3) * canvas.uniform(-0.1, 0.2)
    grain = 1 + rim + canvas.draw_noise(0.5, 0.2, 2) * canvas.log_uniform(0.02, 0.15)
    canvas.paint_layer(
        ice[:, None, None] * grain, clip_unit(floes * canvas.log_uniform(3, 12)) * water_mask * canvas.uniform(0.55, 1)
    )
    if canvas.bernoulli(0.35):
        glaze = clip_unit(
            1 - height_above_water / canvas.log_uniform(0.5, 5) + canvas.draw_noise(0.4, 2, 2) * 0.3
        ) * clip_unit(height_above_water * 3 - 0.3)
        canvas.paint_layer(ice, glaze * canvas.uniform(0.15, 0.5))


def _paint_surf(canvas: Canvas, height_above_water: FloatArray, water_mask: FloatArray) -> None:
    white, size = canvas.draw_colour([(230, 232, 232), (200, 205, 205)], (0.4, 0.8), 0.02), canvas.log_uniform(0.3, 1.2)
    coordinates = (canvas.along, height_above_water)
    if canvas.bernoulli(0.7):
        # A wave that climbs the hull is thin, and takes the colour of the paint behind it.
        low = (height_above_water[::4, ::4] > 0) & (height_above_water[::4, ::4] < 4)
        paint = np.median(canvas.planes[:, ::4, ::4][:, low], 1) if low.any() else canvas.draw_any_colour()
        sheet = (
            np.exp(np.minimum(height_above_water, 0) / canvas.log_uniform(0.7, 5))
            * water_mask
            * canvas.uniform(0.5, 0.95)
        )
        streaks = 1 + canvas.draw_noise(
            canvas.log_uniform(2, 6), canvas.log_uniform(0.2, 0.8), 1, coordinates
        ) * canvas.log_uniform(0.03, 0.12)
        canvas.paint_layer(
            paint[:, None, None]
            * np.array([*[canvas.uniform(0.55, 0.95)] * 3, 0.4], np.float32)[:, None, None]
            * streaks,
            sheet,
        )
    if canvas.bernoulli(0.5):
        sheen = clip_unit(1 - np.abs(canvas.up - canvas.uniform(-3, 4)) / canvas.log_uniform(3, 12)) * (1 - water_mask)
        canvas.paint_layer(white, sheen * canvas.uniform(0.1, 0.5))
    crest = np.exp(np.minimum(height_above_water, 0) / canvas.log_uniform(0.5, 5)) * canvas.uniform(-0.6, 2.5)
    foam_noise = (
        canvas.draw_noise(size * canvas.log_uniform(1, 4), size, 1, coordinates) * 0.7
        + canvas.draw_noise(6, 2, 0, coordinates) * 0.7
    )
    foam = clip_unit((foam_noise + crest - 0.9) * canvas.log_uniform(0.3, 1.2)) * water_mask
    spray = clip_unit(
        canvas.draw_noise(size, size * 1.5, 2) * 0.3 + canvas.draw_noise(4, 4, 0) * 0.3 + 0.2 - height_above_water * 0.3
    )
    smear = min(canvas.view.numeral_px * canvas.log_uniform(0.02, 0.15), 8)
    canvas.paint_layer(white, blur_plane(np.maximum(foam, spray * (1 - water_mask) * canvas.uniform(0, 0.6)), smear))
    # Video compression removes fine texture.
    for plane in canvas.planes if canvas.bernoulli(0.5) else ():
        plane[:] = cv2.medianBlur(plane, 5 if canvas.view.numeral_px > 16 else 3 if canvas.view.numeral_px > 9 else 1)


def _paint_night(canvas: Canvas, water_mask: FloatArray) -> None:
    """Light the scene by a torch or a sodium lamp, of which water reflects little."""
    off_axis = (canvas.along - canvas.uniform(-3, 3)) ** 2 + (canvas.up - canvas.uniform(0, 7)) ** 2
    beam = np.exp(-off_axis / canvas.log_uniform(7, 30) ** 2) * canvas.uniform(0.6, 1.4) + canvas.log_uniform(
        0.06, 0.35
    )
    warmth = canvas.uniform(0, 1)
    canvas.planes *= beam * (1 - water_mask * canvas.uniform(0, 0.6))
    canvas.planes[1:3] *= np.array([1 - 0.25 * warmth, 1 - 0.65 * warmth], np.float32)[:, None, None]
    specks = clip_unit((canvas.draw_noise(0.15, 0.1, 0) - canvas.uniform(2.2, 3.2)) * 4) * water_mask
    canvas.paint_layer(np.full(4, 0.8, np.float32), specks * clip_unit(beam))
