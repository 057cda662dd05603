"""Draws the marks, waterline and draft on an image, for a person to check."""

import textwrap
import unicodedata
from typing import Any

import cv2
import numpy as np

from quaysight.ml.common.arrays import FloatArray, ImageArray
from quaysight.ml.common.io.drawing import draw_text
from quaysight.ml.draft.inference import InferenceResult
from quaysight.ml.draft.refusal_reasons import RefusalReason
from quaysight.ml.draft.scale.measurement import Measurement
from quaysight.ml.draft.video.clip import FrameLevel
from quaysight.ml.draft.video.waves import MeanLevel

_MAX_SIDE_PX = 1600
_MIN_DRAWN_CONFIDENCE = 0.25
_MARK_RGB, _WATER_RGB, _VALUE_RGB = (0, 230, 120), (0, 200, 255), (255, 225, 0)
_REFUSED_RGB, _TEXT_RGB = (255, 110, 100), (255, 255, 255)


def draw_overlay(result: InferenceResult, note: str = "") -> ImageArray:
    """Return the annotated RGB image, under a banner with the outcome and `note`."""
    return _add_banner(_draw_result(result), result.outcome, note)


def draw_clip_overlay(
    best: InferenceResult, levels: list[FrameLevel], mean: MeanLevel | RefusalReason, time_unit: str
) -> ImageArray:
    """Return the best keyframe, annotated, above a plot of the level against time."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    frame = _draw_result(best)
    frame = np.pad(frame, ((0, 0), (0, max(640 - frame.shape[1], 0)), (0, 0)))
    figure = Figure((8, 2.8), frame.shape[1] / 8, layout="constrained")
    axes = figure.add_subplot(xlabel=f"{time_unit}s", ylabel="level, m")
    series = np.array([(level.seconds, level.draft_m) for level in levels], float)
    axes.plot(*series.T, ".-", markersize=2, linewidth=0.8)
    note = f"{sum(level.draft_m is not None for level in levels)} of {len(levels)} frames read"
    if isinstance(mean, MeanLevel):
        bounds = mean.draft_m - mean.uncertainty_m, mean.draft_m + mean.uncertainty_m
        axes.fill_between(mean.span_s, *bounds, color="orange", alpha=0.3)
        axes.plot(mean.span_s, [mean.draft_m] * 2, color="darkorange")
        note += f", mean of {mean.wave_count} whole waves" * bool(mean.wave_count)
    canvas: Any = FigureCanvasAgg(figure)
    canvas.draw()
    plot = np.asarray(canvas.buffer_rgba())[..., :3]
    plot = cv2.resize(plot, (frame.shape[1], len(plot)))
    return _add_banner(np.vstack([frame, plot]), mean, note)


def _draw_result(result: InferenceResult) -> ImageArray:
    image, outcome = result.image, result.outcome
    zoom = min(_MAX_SIDE_PX / max(image.width, image.height), 2)
    width, height = max(round(image.width * zoom), 1), max(round(image.height * zoom), 1)
    canvas = image.rgb.resize(width, height).copy()
    water = result.coarse.compute_water_mask(width, height).astype(np.uint8)
    cv2.copyTo(cv2.addWeighted(canvas, 0.88, np.full_like(canvas, _WATER_RGB), 0.12, 0), water, canvas)

    def scale_point(point: FloatArray) -> list[int]:
        return [round(float(value) * zoom) for value in point]

    marks = result.marks[result.marks.confidence > _MIN_DRAWN_CONFIDENCE]
    font_scale = float(np.clip(np.median(marks.heights) * zoom / 55, 0.35, 0.9)) if len(marks) else 0.5
    for box, character in zip(marks.boxes, marks.characters, strict=True):
        cv2.rectangle(canvas, scale_point(box[:2]), scale_point(box[2:]), _MARK_RGB, 1 + (font_scale > 0.5))
        if font_scale > 0.4:
            label = unicodedata.normalize("NFKC", character)
            draw_text(canvas, label, scale_point(box[:2] - (0, 4 / zoom)), font_scale * 0.7, _MARK_RGB)
    if isinstance(outcome, Measurement):
        offset = np.array([55 * font_scale * 1.5 / zoom, 0])
        for value, point in outcome.scale_points.items():
            cv2.line(canvas, scale_point(point + offset * 0.6), scale_point(point + offset), _VALUE_RGB, 1, cv2.LINE_AA)
            draw_text(canvas, f"{round(value, 2)}", scale_point(point + offset * 1.1), font_scale, _VALUE_RGB)
        waterline = np.array([scale_point(point) for point in outcome.waterline], np.int32).reshape(-1, 2)
        cv2.polylines(canvas, [waterline], False, _WATER_RGB, 2, cv2.LINE_AA)
        cv2.drawMarker(canvas, scale_point(outcome.crossing), _VALUE_RGB, cv2.MARKER_CROSS, 22, 2)
    return canvas


def _add_banner(canvas: ImageArray, outcome: Measurement | MeanLevel | RefusalReason, note: str) -> ImageArray:
    if isinstance(outcome, RefusalReason):
        headline, colour = f"Refused: {outcome.value}", _REFUSED_RGB
    else:
        headline, colour = f"{outcome.draft_m:.3f} m +/- {outcome.uncertainty_m:.3f}", _VALUE_RGB
    width = canvas.shape[1]
    line_length = max(width // 15, 10)
    lines = [(line, colour) for line in textwrap.wrap(headline, line_length)]
    lines += [(line, _TEXT_RGB) for line in textwrap.wrap(note, line_length)]
    banner = np.full((16 + 36 * len(lines), width, 3), 24, np.uint8)
    for row, (line, line_colour) in enumerate(lines):
        draw_text(banner, line, [12, 36 * (row + 1)], 0.9, line_colour)
    return np.vstack([banner, canvas])
