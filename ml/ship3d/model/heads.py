"""The channel layout of the network's output maps."""

from itertools import accumulate, pairwise

import numpy as np

from quaysight.ml.common.arrays import FloatArray, IntArray

HEADS = {
    "centre_offset": 2,
    "vertex_coordinates": 18,
    "pixel_distance": 2,
    "size_2d": 2,
    "dimension": 3,
    "distance": 1,
    "orientation": 8,
    "main_centre": 1,
    "vertices": 9,
    "vertex_offset": 2,
    "uncertainty": 32,
}
"""RTM3D's three base heads and the paper's seven optional ones, and an uncertainty head, with their channel counts."""

CHANNELS = {
    name: slice(*ends) for name, ends in zip(HEADS, pairwise(accumulate(HEADS.values(), initial=0)), strict=True)
}

CENTRE = CHANNELS["centre_offset"]
"""The centre of the 2D box."""
KEYPOINTS = CHANNELS["vertex_coordinates"]
BOTTOM_CENTRE = CHANNELS["pixel_distance"]
"""The footprint's centre. The head predicts dx and dy relative to the cell, so the horizon need not be in view."""
POINTS = slice(0, BOTTOM_CENTRE.stop)
"""CENTRE, KEYPOINTS and BOTTOM_CENTRE: pixels as x, y, x, y..., predicted as offsets from the cell's centre."""

LOG_BOX = CHANNELS["size_2d"]
LOG_SIZES = CHANNELS["dimension"]
LOG_DEPTH = CHANNELS["distance"]
"""Depth over focal length, or metres per pixel, so that it holds for any lens."""
ORIENTATIONS = slice(LOG_DEPTH.stop, LOG_DEPTH.stop + 4)
"""Cosine and sine of alpha from the centre of each of two bins: bow to the right, and bow to the left."""
BINS = slice(ORIENTATIONS.stop, ORIENTATIONS.stop + 4)
"""For each bin, the logits of alpha lying outside and inside it."""
VALUES = slice(0, ORIENTATIONS.stop)
"""The 32 regressed values."""

HEATMAPS = slice(CHANNELS["main_centre"].start, CHANNELS["vertices"].stop)
VERTEX_OFFSET = CHANNELS["vertex_offset"]
LOG_ERRORS = CHANNELS["uncertainty"]
"""The expected error of each of VALUES, in TYPICAL_ERRORS."""

VALUE_SCALES = np.array([24.0] * 2 + [32.0, 16.0] * 9 + [24.0, 12.0] + [1.0] * 10, np.float32)
VALUE_OFFSETS = np.array([0.0] * 22 + [*np.log([48, 24]), *np.log([90, 16, 22]), 0] + [0.0] * 4, np.float32)
"""A value is the network's output times VALUE_SCALES, plus VALUE_OFFSETS."""
TYPICAL_ERRORS = np.array([2.0] * 22 + [0.1] * 10, np.float32)


def _build_flip_mapping() -> tuple[IntArray, FloatArray]:
    """Return, for each channel, its source channel in the maps of a horizontally flipped image, and its sign."""
    order, signs = np.arange(LOG_ERRORS.stop), np.ones(LOG_ERRORS.stop, np.float32)
    corners = [3, 2, 1, 0, 7, 6, 5, 4, 8]
    swaps = (KEYPOINTS, corners), (CHANNELS["vertices"], corners), (ORIENTATIONS, [1, 0]), (BINS, [1, 0])
    for channels, swapped in swaps:
        order[channels] = order[channels].reshape(len(swapped), -1)[swapped].ravel()
    order[LOG_ERRORS] = order[VALUES] + LOG_ERRORS.start
    signs[POINTS][::2] = signs[ORIENTATIONS][1::2] = signs[VERTEX_OFFSET][0] = -1
    return order, signs


_FLIP_ORDER, _FLIP_SIGNS = _build_flip_mapping()


def flip_maps(maps: FloatArray) -> FloatArray:
    """Return the (rows, columns, channels) maps of the horizontally flipped image."""
    return np.asarray(maps[:, ::-1, _FLIP_ORDER] * _FLIP_SIGNS)


def flip_values(values: FloatArray, width: int) -> FloatArray:
    """Return (n, 32) `values` for the horizontally flipped image, which is `width` pixels wide."""
    flipped: FloatArray = values[:, _FLIP_ORDER[VALUES]] * _FLIP_SIGNS[VALUES]
    flipped[:, POINTS][:, ::2] += width
    return flipped


def compute_cell_offsets(rows: FloatArray, columns: FloatArray, stride: int) -> FloatArray:
    """Return (n, 32) offsets that convert the values of those cells to pixels of the network's input."""
    centres = np.zeros((len(rows), VALUES.stop), np.float32)
    centres[:, POINTS][:, 0::2] = (columns[:, None] + 0.5) * stride
    centres[:, POINTS][:, 1::2] = (rows[:, None] + 0.5) * stride
    return centres


def decode_boxes(values: FloatArray) -> FloatArray:
    """Return the (n, 4) 2D boxes of (n, 32) `values`, as x1, y1, x2, y2 in pixels."""
    half_size = np.exp(values[..., LOG_BOX]) / 2
    return np.concatenate([values[..., CENTRE] - half_size, values[..., CENTRE] + half_size], -1)
