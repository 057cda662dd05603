"""Aligns a NIR band with its RGB image. The two lenses differ in position, field of view and size."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Self

import cv2
import numpy as np

from quaysight.ml.common.arrays import FloatArray, ImageArray
from quaysight.ml.common.io.images import Pyramid, get_resize_matrix
from quaysight.ml.draft.capture.block_matching import Matches, compute_edge_field, find_best_shift, match_blocks
from quaysight.ml.draft.capture.nir import normalize_nir

MIN_QUALITY = 0.6
FIELD_OF_VIEW_RATIOS = (0.5, 2.0)
"""The NIR lens's field of view over the RGB lens's."""

_FINE_PX = 640
_INLIER_PX = 1.25
"""The largest residual of an inlier, at a long side of _FINE_PX."""
_COARSE_PX, _COARSE_RADIUS_PX = 200, 45
"""The long side and the search radius of the exhaustive search over field-of-view ratios."""
_MIN_INLIERS, _MIN_INLIERS_WITH_PRIOR = 10, 4
_PRIOR_MIN_QUALITY, _PRIOR_MIN_INLIERS, _PRIOR_MAX_CORNER_STD_PX = 0.8, 20, 0.7
"""A fit is kept as a prior only if its matches constrain the whole frame."""
_MAX_FITS_PER_RIG = 25
_MAX_PARALLAX_FRACTION = 0.08
"""Of the long side: how far a capture may be shifted from its rig's prior."""
_MATCH_STD_PX = 0.3

# Standard deviations, in half-widths, of: shift x and y, scale, rotation, aspect, skew, tilt x and y.
_SIGMAS_WITHOUT_PRIOR = np.array([0.1, 0.1, 0.03, 0.03, 0.002, 0.002, 0.002, 0.002])
_SIGMAS_WITH_PRIOR = np.array([0.1, 0.1, 0.001, 0.001, 0.0005, 0.0005, 0.0005, 0.0005])


@dataclass(frozen=True)
class Registration:
    nir_to_rgb: FloatArray
    """3 x 3, between the pixel centres of the upright images."""
    quality: float = 0.0
    """The fraction of matched blocks that are inliers."""
    matches: int = 0
    """The inlier count."""
    error_px: float | None = None
    """The matched blocks' median residual, in NIR pixels."""
    used_prior: bool = False
    teaches: bool = False
    """The matches alone constrain the whole frame, so the fit may serve as a prior."""

    @property
    def aligned(self) -> bool:
        min_inliers = _MIN_INLIERS_WITH_PRIOR if self.used_prior else _MIN_INLIERS
        return self.quality >= MIN_QUALITY and self.matches >= min_inliers


type RigSizes = tuple[int, int, int, int]
"""RGB width and height, then NIR's. They identify a camera model."""


@dataclass(frozen=True)
class RigPriors:
    """Earlier well-constrained fits, by rig. The lenses are fixed, so only parallax varies between captures."""

    fits: dict[RigSizes, tuple[FloatArray, ...]] = field(default_factory=dict)

    def add_fit(self, sizes: RigSizes, nir_to_rgb: FloatArray) -> Self:
        """Return a copy with one more fit for the rig of these `sizes`."""
        return type(self)(self.fits | {sizes: (*self.fits.get(sizes, ())[1 - _MAX_FITS_PER_RIG :], nir_to_rgb)})

    def has_prior(self, rgb: ImageArray, nir: ImageArray) -> bool:
        return _get_rig_sizes(rgb, nir) in self.fits

    def register_nir(self, rgb: ImageArray, nir: ImageArray, is_stacked: bool = False) -> Registration:
        """Return the fit from the rig's prior. A stacked band may be merely resized, so it is registered too."""
        prior = self._get_median_fit(_get_rig_sizes(rgb, nir))
        return register_band(rgb, nir, np.eye(3) if is_stacked and prior is None else prior)

    def add_registration(self, rgb: ImageArray, nir: ImageArray, fit: Registration) -> Self:
        """Return a copy that includes `fit`, if that may serve as a prior."""
        return self.add_fit(_get_rig_sizes(rgb, nir), fit.nir_to_rgb) if fit.teaches else self

    def _get_median_fit(self, sizes: RigSizes) -> FloatArray | None:
        if sizes not in self.fits:
            return None
        corners = np.array([[(0, 0), (1, 0), (1, 1), (0, 1)]], np.float32) * np.array(sizes[2:], np.float32)
        median_corners = np.median([cv2.perspectiveTransform(corners, fit) for fit in self.fits[sizes]], 0)
        return cv2.getPerspectiveTransform(corners, median_corners)


def _get_rig_sizes(rgb: ImageArray, nir: ImageArray) -> RigSizes:
    return rgb.shape[1], rgb.shape[0], nir.shape[1], nir.shape[0]


def register_band(rgb: ImageArray, nir: ImageArray, prior: FloatArray | None = None) -> Registration:
    """Return the best NIR-to-RGB fit, even a poor one; `aligned` says whether it is usable."""
    pair = _BandPair(rgb, nir)
    best = Registration(get_resize_matrix(nir.shape, rgb.shape))
    for start, from_prior in pair.propose_transforms(prior):
        fit = pair.refine_transform(start, from_prior)
        if fit.aligned:
            return fit
        best = max(best, fit, key=lambda candidate: candidate.matches)
    return best


def warp_band(nir: ImageArray, nir_to_rgb: FloatArray, width: int, height: int) -> ImageArray:
    """Return the band in the RGB image's geometry at its original bit depth, with 0 outside its field of view."""
    return cv2.warpPerspective(np.ascontiguousarray(nir), nir_to_rgb, (width, height), flags=cv2.INTER_LINEAR)


def draw_chequerboard(rgb: ImageArray, nir: ImageArray, nir_to_rgb: FloatArray) -> ImageArray:
    """Return an RGB chequerboard of both images, in which edges are continuous where they are aligned."""
    small = _resize_long_side(Pyramid(rgb), min(1280, max(rgb.shape)))
    height, width = small.shape[:2]
    band = warp_band(normalize_nir(nir), get_resize_matrix(rgb.shape, small.shape) @ nir_to_rgb, width, height)
    squares = np.add.outer(np.arange(height) // 80, np.arange(width) // 80) % 2 == 1
    return np.where((squares & (band > 0))[..., None], band[..., None], small)


class _BandPair:
    def __init__(self, rgb: ImageArray, nir: ImageArray) -> None:
        self.rgb, self.nir = Pyramid(rgb), Pyramid(normalize_nir(nir))
        self.rgb_shape, self.nir_shape = rgb.shape, nir.shape
        sides = _FINE_PX // 2, _FINE_PX
        self.nir_fields = {side: compute_edge_field(_resize_long_side(self.nir, side)) for side in sides}

    def propose_transforms(self, prior: FloatArray | None) -> Iterator[tuple[FloatArray, bool]]:
        """Yield initial NIR-to-RGB transforms, best first, each with whether it derives from `prior`."""
        if prior is not None:
            field = self.nir_fields[_FINE_PX // 2]
            radius = _MAX_PARALLAX_FRACTION * max(field.shape)
            shift, _ = find_best_shift(field, self._warp_rgb_field(prior, field.shape), radius)
            yield prior @ _get_translation_matrix(shift * self.nir_shape[1] / field.shape[1]), True
            yield prior, True
        small = _resize_long_side(self.rgb, _COARSE_PX)
        fixed, to_rgb = compute_edge_field(small), get_resize_matrix(small.shape, self.rgb_shape)
        scores, transforms = [], []
        for ratio in np.geomspace(*FIELD_OF_VIEW_RATIOS, 49):
            moving = _resize_long_side(self.nir, round(_COARSE_PX * ratio))
            shift, score = find_best_shift(compute_edge_field(moving), fixed, _COARSE_RADIUS_PX)
            scores.append(score)
            transforms.append(to_rgb @ _get_translation_matrix(shift) @ get_resize_matrix(self.nir_shape, moving.shape))
        peaks = [index for index, score in enumerate(scores) if score >= max(scores[max(index - 1, 0) : index + 2])]
        for index in sorted(peaks, key=lambda index: -scores[index])[:3]:
            yield transforms[index], False

    def refine_transform(self, nir_to_rgb: FloatArray, from_prior: bool) -> Registration:
        """Return the fit that coarse-to-fine block matching reaches from the initial `nir_to_rgb`."""
        rounds = [(_FINE_PX // 2, 28, 7)] * (1 if from_prior else 2) + [(_FINE_PX, 40, 6)]
        for side, block_side, radius in rounds:
            field = self.nir_fields[side]
            match = partial(match_blocks, field, self._warp_rgb_field(nir_to_rgb, field.shape), block_side, radius)
            # With a prior, little but a translation remains, for which 30 blocks suffice.
            matches = sparse if from_prior and len(sparse := match(9)) >= 30 else match(16)
            if len(matches) < 3:
                return Registration(nir_to_rgb, used_prior=from_prior)
            sigmas = _SIGMAS_WITH_PRIOR if from_prior else _SIGMAS_WITHOUT_PRIOR
            correction, residuals, corner_std_px = _fit_homography(matches, field.shape, sigmas)
            to_field = get_resize_matrix(self.nir_shape, field.shape)
            nir_to_rgb = nir_to_rgb @ np.linalg.inv(to_field) @ correction @ to_field
        inlier_count = int((residuals < _INLIER_PX).sum())
        quality = inlier_count / len(residuals)
        error_px = float(np.median(residuals)) * max(self.nir_shape) / _FINE_PX
        is_constrained = inlier_count >= _PRIOR_MIN_INLIERS and corner_std_px < _PRIOR_MAX_CORNER_STD_PX
        may_be_prior = is_constrained and quality > _PRIOR_MIN_QUALITY
        return Registration(nir_to_rgb / nir_to_rgb[2, 2], quality, inlier_count, error_px, from_prior, may_be_prior)

    def _warp_rgb_field(self, nir_to_rgb: FloatArray, shape: tuple[int, ...]) -> FloatArray:
        """Return the RGB image's edge field, warped to the NIR geometry at array shape `shape`."""
        to_rgb = nir_to_rgb @ get_resize_matrix(shape, self.nir_shape)
        level, factor = self.rgb.get_level(float(np.sqrt(abs(np.linalg.det(to_rgb[:2, :2] / to_rgb[2, 2])))))
        to_level = get_resize_matrix((factor, factor), (1, 1)) @ to_rgb
        size, flags = (shape[1], shape[0]), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        valid_mask = cv2.warpPerspective(np.ones(level.shape[:2], np.uint8), to_level, size, flags=flags)
        warped = cv2.warpPerspective(level, to_level, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
        return compute_edge_field(warped, valid_mask)


def _fit_homography(
    matches: Matches, shape: tuple[int, ...], sigmas: FloatArray
) -> tuple[FloatArray, FloatArray, float]:
    """Return the near-identity homography that robustly fits the shifts, under Gaussian priors of std `sigmas`.

    Also return each match's residual, and the largest standard deviation of a frame corner, both in pixels.
    """
    half_width, centre = max(shape) / 2, (np.array([shape[1], shape[0]]) - 1) / 2
    jacobian = _get_jacobian((matches.points - centre) / half_width) * half_width
    terms = np.zeros(8)
    residuals = np.zeros(len(matches))
    for tolerance in (np.inf, 4, 3, 2, 1.5, 1, 0.7, 0.7):
        weights = matches.information / (_MATCH_STD_PX**2 * (1 + (residuals / tolerance) ** 2) ** 2)[:, None, None]
        weighted = jacobian.transpose(0, 2, 1) @ weights
        information = (weighted @ jacobian).sum(0)
        terms = np.linalg.solve(information + np.diag(sigmas**-2), np.einsum("nij,nj->i", weighted, matches.shifts))
        errors = matches.shifts - jacobian @ terms
        residuals = np.sqrt(np.einsum("ni,nij,nj->n", errors, matches.information, errors).clip(0))
    corners = _get_jacobian(np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * centre / half_width) * half_width
    covariance = corners @ np.linalg.inv(information + np.diag(_SIGMAS_WITHOUT_PRIOR**-2)) @ corners.transpose(0, 2, 1)
    tx, ty, scale, rotation, aspect, skew, tilt_x, tilt_y = terms
    normalized = np.array(
        [[1 + scale + aspect, skew - rotation, tx], [skew + rotation, 1 + scale - aspect, ty], [-tilt_x, -tilt_y, 1]]
    )
    to_pixels = _get_translation_matrix(centre) @ np.diag([half_width, half_width, 1])
    corner_std_px = float(np.sqrt(np.trace(covariance, axis1=1, axis2=2).max()))
    return to_pixels @ normalized @ np.linalg.inv(to_pixels), residuals, corner_std_px


def _get_jacobian(points: FloatArray) -> FloatArray:
    """Return the (n, 2, 8) derivatives of each point's displacement by the homography's terms."""
    x, y = points.T
    one, zero = np.ones_like(x), np.zeros_like(x)
    return np.array([[one, zero, x, -y, x, y, x * x, x * y], [zero, one, y, x, -y, x, x * y, y * y]]).transpose(2, 0, 1)


def _get_translation_matrix(shift: FloatArray) -> FloatArray:
    return np.array([[1, 0, shift[0]], [0, 1, shift[1]], [0, 0, 1]], np.float64)


def _resize_long_side(image: Pyramid, long_side: int) -> ImageArray:
    scale = long_side / max(image.width, image.height)
    return image.resize(max(8, round(image.width * scale)), max(8, round(image.height * scale)))
