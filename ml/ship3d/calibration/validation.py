"""Accepts or rejects a matching of boxes and ships. With six values free, false alarms can fit moored ships."""

from dataclasses import replace

import numpy as np

from quaysight.ml.ship3d.calibration.fit import Fit, fit_camera, match_pairs
from quaysight.ml.ship3d.calibration.problem import MIN_FRAMES, NO_CHANGE, Problem
from quaysight.ml.ship3d.calibration.search import search_initial_estimates

_MIN_SHIP_WEIGHT = 2.5
_LOCAL_FIT_BONUS = 1.1  # the fit that starts from the camera file wins a near tie
_SEARCH_START_COUNT = 8
_MOVING_TRAVEL, _CROSSING_TRAVEL = 0.03, 0.3  # in image widths: a ship is under way, or alone constrains the lens
_MAX_RIVAL_SUPPORT = 0.85
"""The largest fraction of the best fit's support that a different matching may reach."""
_MIN_SUPPORT_RATIOS = np.array([1.5, 2.5])
"""The support required, as a multiple of that of the mirrored boxes, for ships with and without a size in AIS."""


def find_best_fit(problem: Problem) -> tuple[Fit, str | None]:
    """Return the fit with the highest support, and the reason to reject its matching, if there is one."""
    if not len(problem.box_index):
        return match_pairs(problem, NO_CHANGE), "no box has an AIS ship to be matched with"
    fits = _fit_from_all_starts(problem)
    best = max(fits, key=lambda fit: fit.support * (_LOCAL_FIT_BONUS if fit is fits[0] else 1))
    if (problem.observed.mmsi > 0).all():
        return best, None
    if _weigh_ships(matched := problem.select_pairs(best.pairs)) < _MIN_SHIP_WEIGHT:
        return best, "too few ships could be matched with AIS; use a longer recording, or draw boxes"
    rivals = [fit.support for fit in fits if np.isin(fit.pairs, best.pairs).sum() < 0.5 * len(fit.pairs)]
    if max(rivals, default=0) > _MAX_RIVAL_SUPPORT * best.support:
        return best, "the boxes fit the AIS ships in more than one way; draw a few boxes with their mmsi"
    chance_support = max(fit.support for fit in _fit_from_all_starts(_mirror_boxes(problem)))
    if best.support < chance_support * _MIN_SUPPORT_RATIOS[matched.shape_assumed].mean():
        return best, "the boxes fit the AIS ships little better than by chance; use a longer recording, or draw boxes"
    return best, None


def _fit_from_all_starts(problem: Problem) -> list[Fit]:
    """Return the fit that starts from the camera file, then those from the grid search."""
    starts = search_initial_estimates(problem, _SEARCH_START_COUNT)
    return [fit_camera(problem, NO_CHANGE, tolerances=(3, 0)), *(fit_camera(problem, start) for start in starts)]


def _weigh_ships(matched: Problem) -> float:
    """Return a ship count, weighted up for motion and for a size in AIS, since pan and tilt can fit any one box."""
    weight = 0.0
    for mmsi in np.unique(matched.mmsi):
        is_ship = matched.mmsi == mmsi
        boxes, is_shape_assumed = matched.boxes[is_ship], matched.shape_assumed[is_ship].all()
        travel = np.ptp(boxes[:, 0] + boxes[:, 2]) / 2 / matched.camera.width
        base_weight = 0.5 if is_shape_assumed and not matched.observed.is_drawn else 1
        if len(boxes) >= MIN_FRAMES:
            weight += base_weight + min(travel / _MOVING_TRAVEL, 1) / 2 + (travel > _CROSSING_TRAVEL) * 1.5
    return weight


def _mirror_boxes(problem: Problem) -> Problem:
    boxes = problem.observed.boxes.copy()
    boxes[:, ::2] = boxes[:, 0].min() + boxes[:, 2].max() - boxes[:, [2, 0]]
    return replace(problem, observed=replace(problem.observed, boxes=boxes))
