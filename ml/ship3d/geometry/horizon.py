"""Detects the sea horizon: the highest straight edge that spans the image, with only sky just above it."""

import math
from dataclasses import replace

import cv2
import numpy as np

from quaysight.ml.common.arrays import FloatArray, ImageArray
from quaysight.ml.common.io.images import Pyramid
from quaysight.ml.ship3d.geometry.camera import Camera

_WIDTH_PX, _BANDS = 640, 32
_MAX_SLOPE = 0.2
_NOISE_FLOOR = 0.5  # In grey levels. It keeps the edge ratio finite under a flat sky.
_MIN_ROW, _MAX_CANDIDATES = 14, 6
"""A candidate needs this many rows of sky above it. Only the strongest few are tested."""
_MIN_CLEAR_FRACTION = 0.52  # Of the width. Where land hides more, the edge is as likely a far shore.
_MAX_SALIENCE = 1.5  # caps a band's log edge ratio, so that a few strong edges cannot outvote a long faint one
_MIN_SCORE, _MIN_RELATIVE_SCORE = 0.3, 0.5  # a candidate's mean salience, and its fraction of the best one's
_STRONG_EDGE = 8  # grey levels; compression leaves no edge this strong in a sky
_MIN_SEA_TEXTURE_RATIO = 1.8  # under a weaker edge, the sea must be this much rougher than the sky
_MIN_BRIGHTNESS_RATIO = 0.7  # of the sky just over the edge, to the brightest sky above
_MAX_SECOND_EDGE_RATIO = 0.4  # a stronger edge above the candidate is a skyline
_STRAIGHT_RESIDUAL_PX = 0.15  # a median residual that no shoreline reaches
_SECOND_EDGE_FLOOR = 2  # grey levels of noise that the second-edge limit tolerates
_RESIDUAL_PX, _FAINT_RESIDUAL_PX = 0.3, 4  # a band's tolerance; the second part shrinks with the edge's strength
_DETAIL_FLOOR, _NOISE_GAIN, _EDGE_GAIN = 1, 1.6, 0.03  # a sky's vertical detail may grow with noise and edge strength
_NOISE_QUANTILE = 0.1  # the smoothest part of the image gives its noise level


def find_horizon(rgb: ImageArray) -> FloatArray | None:
    """Return the (2, 2) pixels where the horizon meets the left and right edges, or None if none is visible."""
    height, width = rgb.shape[:2]
    rows = max(round(height * min(_WIDTH_PX / width, 1)), 8)
    thumbnail = Pyramid(rgb).resize(min(_WIDTH_PX, width), rows).astype(np.float32)
    x = (np.arange(_BANDS) + 0.5) / _BANDS - 0.5
    bands = cv2.resize(thumbnail, (_BANDS, rows), interpolation=cv2.INTER_AREA)
    slopes = cv2.Sobel(cv2.GaussianBlur(bands, (1, 5), 0.8), -1, 0, 1, ksize=1)
    # Relative to the rows above, so that a faint horizon under a plain sky outscores a bright wave among others.
    edges = np.linalg.norm(slopes - cv2.GaussianBlur(_average_rows_above(slopes).clip(-1.5, 1.5), (5, 1), 0), axis=2)
    edge_ratios = (edges + _NOISE_FLOOR) / (_average_rows_above(edges) + _NOISE_FLOOR)
    salience = np.log(edge_ratios).clip(0, _MAX_SALIENCE).astype(np.float32)
    rises = np.arange(-_MAX_SLOPE, _MAX_SLOPE, 1.5 / thumbnail.shape[1]) * thumbnail.shape[1]
    padded = np.pad(salience, ((len(rises), len(rises)), (0, 0)))
    starts = np.rint(np.outer(rises, x)).astype(int) + len(rises)
    windows = np.lib.stride_tricks.sliding_window_view(padded, rows, 0)
    scores = windows[starts, np.arange(_BANDS)].mean(1)
    best = scores.max(0)
    is_peak = best == cv2.dilate(best[:, None], np.ones((9, 1)))[:, 0]
    peaks = np.flatnonzero(is_peak & (best > max(_MIN_SCORE, _MIN_RELATIVE_SCORE * best.max())))
    for row in sorted(sorted(peaks[peaks > _MIN_ROW], key=lambda peak: -best[peak])[:_MAX_CANDIDATES]):
        line, residuals = _refit_line(edges, x, np.array([rises[scores[:, row].argmax()], row]))
        if _find_clear_bands(thumbnail, edges, np.polyval(line, x), residuals).mean() >= _MIN_CLEAR_FRACTION:
            return np.column_stack([(0, width), (np.polyval(line, (-0.5, 0.5)) + 0.5) * height / rows])
    return None


def level_camera(camera: Camera, ends: FloatArray) -> Camera:
    """Return `camera`, which must have the image's size, with the tilt and roll that put its horizon at `ends`."""
    columns = camera.width * np.array([0.2, 0.8])
    for _ in range(3):
        left, right = np.interp(columns, *ends.T) - camera.compute_horizon_rows(columns)
        camera = replace(
            camera,
            tilt_deg=camera.tilt_deg + math.degrees((left + right) / 2 / camera.fy),
            roll_deg=camera.roll_deg + math.degrees((left - right) / np.ptp(columns)),
        )
    return camera


def _refit_line(edges: FloatArray, x: FloatArray, line: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the line refitted to each band's edge near `line`, and each band's residual in rows."""
    near = (np.rint(np.polyval(line, x)).astype(int) + np.arange(-2, 4)[:, None]).clip(0, len(edges) - 1)
    strengths = edges[near, np.arange(len(x))]
    weights = (strengths - strengths.min(0)) ** 2 + 1e-9
    rows = (near * weights).sum(0) / weights.sum(0)
    for _ in range(4):
        line = np.polyfit(x, rows, 1, w=1 / (1 + (rows - np.polyval(line, x)) ** 2))
    return line, np.abs(rows - np.polyval(line, x))


def _average_rows_above(values: FloatArray) -> FloatArray:
    """Return, for each row, the mean of `values` over the rows from 12 to 4 above it."""
    mean = cv2.blur(values, (1, 9), anchor=(0, 8), borderType=cv2.BORDER_REPLICATE)
    return np.concatenate([mean[:1].repeat(4, 0), mean[:-4]])


def _find_clear_bands(thumbnail: FloatArray, edges: FloatArray, rows: FloatArray, residuals: FloatArray) -> FloatArray:
    """Return whether each band has sky over sea. Land has vertical detail, a ragged edge, or a second edge above."""
    vertical_edges = np.abs(cv2.Sobel(thumbnail.mean(2), -1, 1, 0, ksize=1))
    detail, bands = cv2.resize(vertical_edges, edges.shape[::-1], interpolation=cv2.INTER_AREA), np.arange(len(rows))

    def sample_rows(values: FloatArray, first: int, last: int) -> FloatArray:
        indices = np.rint(rows).astype(int) + np.arange(first, last)[:, None]
        return np.asarray(values[indices.clip(0, len(edges) - 1), bands])

    edge_strength, sky = sample_rows(edges, -1, 2).max(0), sample_rows(edges, -22, -3)
    straight = residuals < _RESIDUAL_PX + _FAINT_RESIDUAL_PX / (edge_strength + 1)
    max_detail = _DETAIL_FLOOR + _NOISE_GAIN * np.quantile(detail, _NOISE_QUANTILE) + _EDGE_GAIN * edge_strength
    smooth = sample_rows(detail, -10, -2).max(0) < max_detail
    smooth &= (sample_rows(detail, 2, 5).mean(0) < max_detail) | (np.median(residuals) < _STRAIGHT_RESIDUAL_PX)
    # Bands in a compressed sky are as straight, but have no sea under them.
    is_textured = sample_rows(edges, 3, 30).mean(0) > _MIN_SEA_TEXTURE_RATIO * sky.mean(0) + _NOISE_FLOOR
    has_sea = is_textured | (edge_strength > _STRONG_EDGE)
    # A wooded shore is smooth too, but far darker than the sky over it.
    brightness = cv2.resize(thumbnail.mean(2), edges.shape[::-1], interpolation=cv2.INTER_AREA)
    sky_brightness = sample_rows(brightness, -len(edges) // 2, -3).max(0)
    smooth &= sample_rows(brightness, -8, -3).mean(0) > _MIN_BRIGHTNESS_RATIO * sky_brightness
    is_sky_clear = sky.max(0) < _SECOND_EDGE_FLOOR + _MAX_SECOND_EDGE_RATIO * edge_strength
    return np.asarray(straight & smooth & has_sea & is_sky_clear)
