"""Deterministic subsampling."""

from collections.abc import Sequence

import numpy as np


def sample_evenly[Item](items: Sequence[Item], max_count: int) -> list[Item]:
    """Return up to `max_count` evenly spaced `items`, from the first to the last."""
    indices = np.linspace(0, len(items) - 1, min(max_count, len(items))).round().astype(int)
    return [items[index] for index in np.unique(indices)]
