"""Locates the waterline along a path down the hull."""

from dataclasses import dataclass

import numpy as np

from quaysight.ml.common.arrays import FloatArray


@dataclass(frozen=True)
class Crossing:
    position: float
    """Distance along the path, in samples."""
    sigma: float
    """Half the distance over which the water probability rises from 0.16 to 0.84."""
    water_length: int
    """The length of the water run, in samples."""


def cross_waterline(logits: FloatArray) -> Crossing | None:
    """Return the start of the maximum-sum run of water in 1D `logits`, or None if there is no hull-to-water edge.

    A quay below the water or a speck above it does not move the result.
    """
    cumulative = np.concatenate([[0], np.cumsum(np.tanh(logits / 2))])
    end = int((cumulative - np.minimum.accumulate(cumulative)).argmax())
    start = int(cumulative[: end + 1].argmin())
    if start in (0, end):
        return None
    before, after = float(logits[start - 1]), float(logits[start])
    probabilities = 1 / (1 + np.exp(-logits[:end].clip(-30)))
    # Between 10 % and 90 %, p(1 - p) of a logistic edge sums to 0.8 of its scale, and 84 % lies 1.66 scales out.
    on_edge = (probabilities > 0.1) & (probabilities < 0.9)
    logistic_scale = np.where(on_edge, probabilities * (1 - probabilities), 0).sum() / 0.8
    return Crossing(start - 1 + before / min(before - after, -1e-6), 1.66 * float(logistic_scale), end - start)
