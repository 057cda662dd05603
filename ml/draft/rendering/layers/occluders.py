"""Objects in front of the hull, which hide the waterline or marks."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from quaysight.ml.common.arrays import FloatArray
from quaysight.ml.draft.rendering.canvas import Canvas, blur_plane, clip_unit, shift_plane
from quaysight.ml.draft.rendering.layers import materials
from quaysight.ml.draft.rendering.layers.lettering import Shape


class OccluderKind(StrEnum):
    QUAY = "quay"
    ROCK = "rock"
    ICE = "piled ice"
    MARGIN = "margin"
    """A flat bar that an image editor or a video player added."""
    FENDER = "fender"
    TARPAULIN = "tarpaulin"
    ROPE = "rope"


class OccluderTarget(StrEnum):
    WATERLINE = "waterline"
    """The point where the column meets the water."""
    LEADING_DIGIT = "leading digit"
    """Of a metre mark. Quays, rocks, ice and margins cannot hide one alone, and lie below the waterline instead."""
    ELSEWHERE = "elsewhere"


@dataclass(frozen=True)
class Occluder:
    kind: OccluderKind
    target: OccluderTarget = OccluderTarget.WATERLINE


def draw_occluder(canvas: Canvas, occluder: Occluder, shapes: list[Shape]) -> tuple[FloatArray, FloatArray]:
    """Return the occluder's (4, height, width) planes and its mask. `shapes` are the marks that it may target."""
    kind, hides_waterline = occluder.kind, occluder.target is OccluderTarget.WATERLINE
    if kind is OccluderKind.MARGIN:
        return _draw_margin(canvas, _draw_top_edge(canvas, hides_waterline))
    if kind is OccluderKind.ROPE:
        return _draw_ropes(canvas, _draw_anchor(canvas, occluder.target, shapes), occluder.target)
    if kind in (OccluderKind.FENDER, OccluderKind.TARPAULIN):
        planes, mask = _draw_block(canvas, kind, _draw_anchor(canvas, occluder.target, shapes), occluder.target)
    else:
        planes, mask = _draw_band(canvas, kind, _draw_top_edge(canvas, hides_waterline))
    real_probability = {OccluderKind.QUAY: 0.65, OccluderKind.ROCK: 0.75, OccluderKind.ICE: 0}.get(kind, 0.3)
    real = materials.draw_real_solid(canvas) if canvas.bernoulli(real_probability) else None
    return planes if real is None else real, mask


def paint_shadow(canvas: Canvas, mask: FloatArray) -> None:
    """At random, darken the scene beside the occluder's `mask`."""
    if canvas.bernoulli(0.4):
        distance_px = min(canvas.view.numeral_px * canvas.log_uniform(0.1, 0.8), 16)
        shadow = shift_plane(blur_plane(mask, distance_px * 0.3), *canvas.numpy.normal(0, distance_px, 2))
        canvas.planes *= 1 - shadow * canvas.uniform(0.15, 0.55)


def _draw_top_edge(canvas: Canvas, hides_waterline: bool) -> float:
    """Return the height of a band's top edge at the column, in numeral heights above the water."""
    if not hides_waterline:
        return -canvas.log_uniform(1, 7)
    return canvas.uniform(0.3, min(7, max(0.6 * canvas.view.y * canvas.pixel_size, 1)))


def _draw_anchor(canvas: Canvas, target: OccluderTarget, shapes: list[Shape]) -> tuple[float, float]:
    """Return the point, in hull coordinates, that a rope or block covers."""
    if target is OccluderTarget.WATERLINE:
        return 0.0, 0.0
    top = max(canvas.view.y * canvas.pixel_size, 3)
    centres = [shape.rings[0].mean(0).tolist() for shape in shapes if shape.is_leading]
    if target is OccluderTarget.LEADING_DIGIT and (visible := [(x, y) for x, y in centres if 0 < y < top]):
        return canvas.choice(visible[:3])
    half_width = max(canvas.view.width * canvas.pixel_size / 2, 4)
    return canvas.choice([-1, 1]) * canvas.log_uniform(1.5, half_width), canvas.uniform(-2, top)


def _draw_band(canvas: Canvas, kind: OccluderKind, top: float) -> tuple[FloatArray, FloatArray]:
    """Return the planes and mask of a quay, rocks or ice that reach from `top` downwards."""
    depth = top - canvas.up + canvas.along * float(canvas.numpy.normal(0, canvas.choice([0.02, 0.08, 0.3])))
    if kind is OccluderKind.QUAY:
        planes = materials.draw_masonry(canvas)
        if canvas.bernoulli(0.3):
            kerb = canvas.make_mask(canvas.log_uniform(0.2, 1.5) - depth)
            planes += kerb * (materials.draw_surface(canvas, materials.RUBBERS + materials.STONES, 0.08) - planes)
        ragged = canvas.log_uniform(0.01, 0.15) * canvas.bernoulli(0.5)
    else:
        planes = materials.draw_rubble(canvas, materials.ICES if kind is OccluderKind.ICE else materials.STONES)
        ragged = canvas.log_uniform(0.2 if kind is OccluderKind.ICE else 0.05, 0.8)
        depth -= canvas.along**2 * canvas.log_uniform(0.003, 0.15) * canvas.bernoulli(0.3)
    depth += canvas.draw_profile(canvas.log_uniform(1.5, 8), canvas.randint(0, 1)) * ragged
    mask = canvas.make_mask(depth)
    if canvas.bernoulli(0.2):
        mask *= canvas.make_mask(max(top, 0) + canvas.log_uniform(0.6, 5) - depth)
    return planes, mask


def _draw_margin(canvas: Canvas, top: float) -> tuple[FloatArray, FloatArray]:
    """Return the planes and mask of flat bars: one from `top` downwards, and at times one at the top or side."""
    view, grey = canvas.view, canvas.choice([0, 0, 1, 1, canvas.uniform(0, 1)])
    colour = np.full(4, grey, np.float32) if canvas.bernoulli(0.7) else canvas.draw_any_colour()
    # The reader's column crop is sheared, so a bar need not be level in it.
    rows = canvas.y - (canvas.x - view.x) * float(canvas.numpy.normal(0, 0.1)) * canvas.bernoulli(0.4)
    mask = clip_unit(rows - (view.y - top * view.numeral_px) + 0.5)
    if canvas.bernoulli(0.25):
        mask = np.maximum(mask, clip_unit(view.y * canvas.uniform(0, 0.35) - rows))
    if canvas.bernoulli(0.2):
        mask = np.maximum(mask, clip_unit(np.abs(canvas.x - view.x) - view.width * canvas.uniform(0.3, 0.6)))
    return np.broadcast_to(colour[:, None, None], canvas.planes.shape), mask


def _draw_block(
    canvas: Canvas, kind: OccluderKind, anchor: tuple[float, float], target: OccluderTarget
) -> tuple[FloatArray, FloatArray]:
    """Return the planes and mask of a fender or tarpaulin: a superellipse or a tyre that covers `anchor`."""
    half_width, half_height = canvas.log_uniform(1.2, 9), canvas.log_uniform(0.8, 5)
    offset_x, offset_y = canvas.uniform(-0.55, 0.55), canvas.uniform(-0.55, 0.55)
    if target is not OccluderTarget.WATERLINE:
        offset_x = float(np.sign(anchor[0])) * canvas.uniform(0.7, 1)
    x, y, tilt = canvas.along - anchor[0], canvas.up - anchor[1], float(canvas.numpy.normal(0, 0.12))
    x, y = (x + y * tilt) / half_width - offset_x, (y - x * tilt) / half_height - offset_y
    power = canvas.choice([2, 2, 4, 8])
    radius = (np.abs(x).clip(max=9) ** power + np.abs(y).clip(max=9) ** power) ** (1 / power)
    inside = (1 - radius) * min(half_width, half_height)
    if kind is OccluderKind.TARPAULIN:
        return materials.draw_fabric(canvas), canvas.make_mask(inside + canvas.draw_noise(3, 3, 0) * 0.2)
    if power == 2 and target is not OccluderTarget.WATERLINE and canvas.bernoulli(0.6):
        inside = np.minimum(inside, (radius - canvas.uniform(0.4, 0.6)) * min(half_width, half_height))
    shade = 1 + y.clip(-1, 1) * canvas.uniform(0, 0.5) - clip_unit(radius) ** 4 * canvas.uniform(0, 0.5)
    highlight = clip_unit(1 - np.abs(y - 0.4) * 3) * canvas.uniform(0, 0.15) * canvas.bernoulli(0.5)
    planes = materials.draw_surface(canvas, materials.RUBBERS, canvas.log_uniform(0.003, 0.2)) * shade + highlight
    return planes, canvas.make_mask(inside)


def _draw_ropes(canvas: Canvas, anchor: tuple[float, float], target: OccluderTarget) -> tuple[FloatArray, FloatArray]:
    """Return the planes and mask of one to three ropes, rails or poles. The first passes through `anchor`."""
    angle = canvas.uniform(0, np.pi)
    if target is not OccluderTarget.ELSEWHERE and canvas.bernoulli(0.65):
        angle = float(canvas.numpy.normal(np.pi / 2 * (target is OccluderTarget.LEADING_DIGIT), 0.1))
    radius, twist = (
        max(canvas.log_uniform(0.09, 0.6), canvas.pixel_size * 0.6),
        canvas.uniform(0, 0.45) * canvas.bernoulli(0.6),
    )
    mask, shade, roundness = canvas.make_plane(), canvas.make_plane(), canvas.uniform(0, 0.6) * canvas.bernoulli(0.7)
    x, y = canvas.along - anchor[0], canvas.up - anchor[1]
    offset = canvas.uniform(-0.6, 0.6) * radius
    for _ in range(canvas.choice([1, 1, 1, 2, 3])):
        cos, sin = float(np.cos(angle)), float(np.sin(angle))
        length = x * cos + y * sin
        across = (y * cos - x * sin + offset + length**2 * float(canvas.numpy.normal(0, 0.004))) / radius
        rope = canvas.make_mask((1 - np.abs(across)) * radius)
        strands = np.sin((length / radius + across) * canvas.uniform(2, 4))
        shade += rope * (1 - across.clip(-1, 1) ** 2 * roundness + strands * twist - shade)
        mask = np.maximum(mask, rope)
        offset, angle = canvas.choice([-1, 1]) * canvas.log_uniform(1, 8), angle + float(canvas.numpy.normal(0, 0.2))
    palette = [(200, 180, 100), (190, 165, 120), *materials.FABRICS, *materials.RUBBERS]
    return materials.draw_surface(canvas, palette, canvas.log_uniform(0.003, 0.12)) * shade, mask
