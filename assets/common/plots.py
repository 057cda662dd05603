"""PNG plots for the Dagster and MLflow UIs."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from quaysight.ml.common.arrays import FloatArray
from quaysight.ml.draft.batch_inference import Reading
from quaysight.ml.draft.evaluation.metrics import Case

_MAX_TICK_LABELS, _MAX_LABEL_LENGTH = 20, 24


def plot_curves(x_label: str, y_label: str, curves: Mapping[str, Mapping[Any, float]]) -> bytes:
    """Return a line plot. `curves` maps each legend label to its y values by x."""
    figure, axes = _create_axes(y_label, x_label, y_label)
    for label, points in curves.items():
        if points:
            axes.plot(list(points), list(points.values()), marker=".", label=label)
    if axes.lines:
        axes.legend()
    return _encode_png(figure)


def plot_errors_by_condition(cases: Sequence[Case]) -> bytes:
    """Return a box plot of the absolute draft errors in each condition."""
    figure, axes = _create_axes("The candidate's error on accepted readings", "", "absolute error, mm")
    errors: dict[str, list[float]] = {}
    for case in cases:
        if case.error_m is not None:
            errors.setdefault(_escape_math(case.condition or "not stated"), []).append(abs(case.error_m) * 1000)
    if errors:
        axes.boxplot(list(errors.values()), tick_labels=list(errors))
    return _encode_png(figure)


def plot_errors_by_variant(errors_m: Mapping[str, Sequence[float]]) -> bytes:
    """Return a box plot of the absolute draft errors of each ablation variant."""
    figure, axes = _create_axes("Errors on accepted readings", "absolute error, mm", "")
    errors_mm = [[1000 * error for error in errors] for errors in errors_m.values()]
    axes.boxplot(errors_mm, orientation="horizontal", tick_labels=list(errors_m))
    axes.set_xscale("symlog")
    return _encode_png(figure)


def plot_range_errors(ranges_m: FloatArray, errors: FloatArray) -> bytes:
    """Return a scatter plot of relative range `errors` against the true `ranges_m`."""
    figure, axes = _create_axes("The candidate's range error for each detected ship", "range, m", "error, %")
    axes.scatter(ranges_m, 100 * errors, s=8, alpha=0.6)
    return _encode_png(figure)


def plot_drafts(readings: Sequence[Reading]) -> bytes:
    """Return a plot of the accepted readings, with their uncertainties as error bars."""
    figure, axes = _create_axes("Drafts, with their uncertainty", "", "draft, m")
    accepted = [reading for reading in readings if reading.status == "ok"]
    drafts_m, uncertainties_m = np.array([(r.draft_m, r.uncertainty_m) for r in accepted], float).reshape(-1, 2).T
    axes.errorbar(range(len(accepted)), drafts_m, uncertainties_m, fmt="o", capsize=3)
    if len(accepted) <= _MAX_TICK_LABELS:
        labels = [_escape_math(Path(reading.source).name[-_MAX_LABEL_LENGTH:]) for reading in accepted]
        axes.set_xticks(range(len(accepted)), labels, rotation=30, ha="right")
    return _encode_png(figure)


def _create_axes(title: str, x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure((8, 4), layout="constrained")
    axes = figure.add_subplot(title=title, xlabel=x_label, ylabel=y_label)
    axes.grid(alpha=0.3)
    return figure, axes


def _encode_png(figure: Figure) -> bytes:
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=100)
    return buffer.getvalue()


def _escape_math(text: str) -> str:
    """Escape dollar signs, which Matplotlib would parse as math delimiters."""
    return text.replace("$", r"\$")
