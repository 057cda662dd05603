"""One-to-one assignment between two sets."""

import numpy as np

from quaysight.ml.common.arrays import FloatArray


def solve_assignment(gains: FloatArray) -> list[tuple[int, int]]:
    """Return the (row, column) pairs that maximize the total of `gains`. Only pairs with a positive gain match."""
    rows, columns = np.nonzero(gains > 0)
    if len(set(rows)) < len(rows) or len(set(columns)) < len(columns):
        from scipy.optimize import linear_sum_assignment  # slow to import, and a single photo does not need it

        rows, columns = linear_sum_assignment(gains.clip(0), maximize=True)
    is_match = gains[rows, columns] > 0
    return list(zip(rows[is_match].tolist(), columns[is_match].tolist(), strict=True))
