"""Matches edges between bands. Brightness does not carry over from RGB to NIR, but the direction of an edge does."""

from dataclasses import dataclass

import cv2
import numpy as np

from quaysight.ml.common.arrays import FloatArray, ImageArray

_MIN_CORRELATION = 0.35
_MIN_BLOCK_RMS = 0.04
"""A block with a weaker edge field has no texture to match."""
_MIN_CURVATURE_RATIO = 0.25
"""A shift has no weight along an axis of the correlation peak whose relative curvature is below this."""
_SMOOTHING_KERNEL, _DERIVATIVE_KERNEL = (
    np.convolve(cv2.getGaussianKernel(5, 0.8).ravel(), taps) for taps in ((1, 2, 1), (-1, 0, 1))
)
"""Sobel's two kernels, with a blur folded in."""


@dataclass(frozen=True)
class Matches:
    points: FloatArray
    """(n, 2): block centres in the first field, in pixels."""
    shifts: FloatArray
    """(n, 2): each block's displacement from the first field to the second."""
    information: FloatArray
    """(n, 2, 2) information matrices with a largest eigenvalue of 1. A straight edge constrains only its normal."""

    def __len__(self) -> int:
        return len(self.points)


def compute_edge_field(image: ImageArray, valid_mask: ImageArray | None = None) -> FloatArray:
    """Return (height, width, 2): the gradient with its angle doubled, so that dark-to-light equals light-to-dark."""
    dx = cv2.sepFilter2D(image, cv2.CV_32F, _DERIVATIVE_KERNEL, _SMOOTHING_KERNEL)
    dy = cv2.sepFilter2D(image, cv2.CV_32F, _SMOOTHING_KERNEL, _DERIVATIVE_KERNEL)
    products: list[FloatArray] = [dx * dy, np.square(dx, out=dx), np.square(dy, out=dy)]
    if image.ndim == 3:
        products = [cv2.transform(product, np.ones((1, 3))) for product in products]
    xy, xx, yy = products
    energy = xx + yy
    # Normalize by the local energy, so that neither glint nor the noise of a flat patch dominates.
    local_energy = cv2.addWeighted(energy, 1, cv2.blur(energy, (15, 15)), 1, 0.1 * float(energy.mean()) + 1e-3)
    interior = 1 if valid_mask is None else cv2.erode(valid_mask, np.ones((7, 7), np.uint8))
    gain = np.divide(interior, local_energy, out=local_energy)
    return np.asarray(cv2.merge([(xx - yy) * gain, cv2.multiply(xy, gain, scale=2)]))


def find_best_shift(moving: FloatArray, fixed: FloatArray, radius: float) -> tuple[FloatArray, float]:
    """Return the x, y of `moving`'s top-left corner in `fixed`, and the correlation, within `radius` px of centred."""
    moving, fixed = (field - cv2.blur(field, (21, 21)) for field in (moving, fixed))
    sizes = np.array([moving.shape[:2], fixed.shape[:2]])
    shape = [cv2.getOptimalDFTSize(int(side + radius)) for side in sizes.max(0)]
    padded = (np.pad(f, ((0, shape[0] - len(f)), (0, shape[1] - f.shape[1]), (0, 0))) for f in (fixed, moving))
    spectra = list(map(cv2.dft, padded))
    surface = cv2.idft(cv2.mulSpectrums(spectra[0], spectra[1], 0, conjB=True), flags=cv2.DFT_SCALE)[..., 0]
    rows, columns = (np.arange(-int(radius), int(radius) + 1) + centred for centred in (sizes[1] - sizes[0]) // 2)
    window = surface[np.ix_(rows % shape[0], columns % shape[1])]
    row, column = np.unravel_index(window.argmax(), window.shape)
    return np.array([columns[column], rows[row]]), float(window.max() / (cv2.norm(moving) * cv2.norm(fixed) + 1e-9))


def match_blocks(first: FloatArray, second: FloatArray, side: int, radius: int, max_per_side: int) -> Matches:
    """Return subpixel matches of `side`-pixel blocks within `radius`, up to `max_per_side` along the longer side."""
    points, shifts, information = [], [], []
    step = max(side * 3 // 4, max(first.shape) // max_per_side)
    for y in range(radius, first.shape[0] - side - radius + 1, step):
        for x in range(radius, first.shape[1] - side - radius + 1, step):
            search_window = second[y - radius : y + side + radius, x - radius : x + side + radius]
            block = first[y : y + side, x : x + side]
            if min(cv2.norm(block), cv2.norm(search_window)) < _MIN_BLOCK_RMS * side:
                continue
            surface = cv2.matchTemplate(search_window, block, cv2.TM_CCOEFF_NORMED)
            _, peak, _, (u, v) = cv2.minMaxLoc(surface[1:-1, 1:-1])
            if peak < _MIN_CORRELATION:
                continue
            (a, b, c), (d, e, f), (g, h, i) = surface[v : v + 3, u : u + 3].tolist()
            cross_term = (c + g - a - i) / 4
            points.append((x + (side - 1) / 2, y + (side - 1) / 2))
            shifts.append((u + 1 - radius, v + 1 - radius, (f - d) / 2, (h - b) / 2))
            information.append(((2 * e - d - f, cross_term), (cross_term, 2 * e - b - h)))
    values, vectors = np.linalg.eigh(np.array(information).reshape(-1, 2, 2))
    largest = np.maximum(values[:, 1:], 1e-6)
    integer_shifts, slopes = np.split(np.array(shifts).reshape(-1, 4), 2, 1)
    subpixel_shifts = np.einsum("nij,nj,nkj,nk->ni", vectors, 1 / np.maximum(values, 0.2 * largest), vectors, slopes)
    weights = np.where(values > _MIN_CURVATURE_RATIO * largest, values / largest, 0)
    matrices = np.einsum("nij,nj,nkj->nik", vectors, weights, vectors)
    return Matches(np.array(points).reshape(-1, 2), integer_shifts + subpixel_shifts.clip(-1, 1), matrices)
