"""The residuals of a camera estimate. An estimate is a (6,) array of changes to the camera file, in NAMES' order."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from quaysight.ml.common.arrays import FloatArray, IntArray
from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.sampling import sample_evenly
from quaysight.ml.ship3d.ais.traffic import compute_traffic
from quaysight.ml.ship3d.calibration.observations import ObservedBoxes
from quaysight.ml.ship3d.geometry.boxes3d import Boxes3D
from quaysight.ml.ship3d.geometry.camera import Camera
from quaysight.ml.ship3d.geometry.projection import project_unclipped_boxes

NAMES = ("pan_deg", "tilt_deg", "roll_deg", "focal", "height", "clock_s")
"""Focal length and height change by their logarithms."""

NO_CHANGE = np.zeros(6)
PRIOR = np.array([4, 3, 2, 0.35, 0.5, 30])
"""The standard error of each value in a rough camera file."""
DELAYS_S = np.arange(-75.0, 76, 2.5)
MAX_PAIRS = 250_000
"""Of a box and a ship in one frame. A busier recording is calibrated on fewer frames, down to MIN_FRAMES."""
MIN_FRAMES = 3
MMSI_RANGE = 10**10
"""Packs a frame index and an MMSI into one integer key."""
NO_POSITION_PX = 1e6
"""The residual of a pair whose ship has no AIS position at that delay."""

_MAX_GAP_S, _MAX_RANGE_M, _VIEW_MARGIN_DEG = 120, 10_000, 30
# Standard errors of a box's centre, waterline and width, as fractions of its size.
_FRAME_ERRORS = np.array([0.015, 0.03, 0.04])
_SHIP_ERRORS = np.array([[0.012, 0.025, 0.05], [0.18, 0.12, 1.0]])
"""These persist over a ship's frames. Row 0 applies where AIS gives size and heading, and row 1 where it does not."""
_DRAWN_ERRORS = np.array([0.01, 0.05, 0.05])
_DRAWN_WATERLINE_FRACTION = 0.12
"""People draw boxes loosely, so the waterline lies this fraction of the way up."""


def apply_estimate(camera: Camera, estimate: FloatArray) -> Camera:
    """Return `camera` with the changes in `estimate` applied, apart from the clock's."""
    pan, tilt, roll, focal, height = map(float, (*estimate[:3], *np.exp(estimate[3:5])))
    return replace(
        camera,
        pan_deg=(camera.pan_deg + pan) % 360,
        tilt_deg=camera.tilt_deg + tilt,
        roll_deg=camera.roll_deg + roll,
        fx=camera.fx * focal,
        fy=camera.fy * focal,
        height_m=camera.height_m * height,
    )


@dataclass(frozen=True)
class Problem:
    """The candidate pairs of a box and an AIS target. A target is one ship in one frame."""

    camera: Camera
    observed: ObservedBoxes
    horizon: FloatArray | None
    box_index: IntArray
    target_index: IntArray
    mmsi: IntArray
    shape_assumed: IntArray
    """1 where AIS lacks the ship's size or heading. Like the three above, it has one value for each pair."""
    target_positions_m: FloatArray
    """(targets, delays, 2) east and north, with NaN where AIS has a gap."""
    target_headings: FloatArray
    target_sizes_m: FloatArray

    @classmethod
    def from_tracks(cls, camera: Camera, observed: ObservedBoxes, horizon: FloatArray | None, tracks: pa.Table) -> Self:
        """Pair each box that is clear of the image's edges with every ship that may be in view at its time."""
        margin, boxes = camera.width / 300, observed.boxes
        is_whole = (boxes[:, 0] > margin) & (boxes[:, 2:] < (camera.width - margin, camera.height - margin)).all(1)
        times, frame_index = np.unique((observed := observed[is_whole]).seconds, return_inverse=True)
        order = np.argsort(moments := (times[:, None] + DELAYS_S).ravel())
        traffic = compute_traffic(tracks, moments[order], camera, _MAX_GAP_S, _MAX_RANGE_M, _VIEW_MARGIN_DEG)
        traffic = traffic[np.cos(traffic.boxes.bearings - np.radians(camera.pan_deg)) > 0.2]
        frame, delay = np.divmod(order[traffic.time_indices], len(DELAYS_S))
        keys, first, target = np.unique(frame * MMSI_RANGE + traffic.mmsi, return_index=True, return_inverse=True)
        positions, headings = np.full((len(keys), len(DELAYS_S), 2), np.nan), np.zeros((len(keys), len(DELAYS_S)))
        positions[target, delay], headings[target, delay] = traffic.boxes.positions_m, traffic.boxes.headings
        # The keys are sorted, so a box's targets are one run: its frame's, or only its named ship.
        box_keys = frame_index * MMSI_RANGE + observed.mmsi
        starts, ends = np.searchsorted(keys, [box_keys, box_keys + np.where(observed.mmsi, 1, MMSI_RANGE)])
        counts = ends - starts
        frame_count = min(len(times), len(times) * MAX_PAIRS // max(counts.sum(), 1))
        if frame_count < min(MIN_FRAMES, len(times)):
            limit = MAX_PAIRS // MIN_FRAMES
            raise QuaysightError(f"a frame has over {limit} pairs of a box and a ship; give fewer boxes, or their mmsi")
        counts *= np.isin(frame_index, sample_evenly(range(len(times)), frame_count))
        box_index = np.repeat(np.arange(len(counts)), counts)
        target_index = np.arange(len(box_index)) + (starts - counts.cumsum() + counts)[box_index]
        ships = traffic[first]
        per_pair = ships.mmsi[target_index], (ships.size_assumed | ships.heading_assumed).astype(int)[target_index]
        per_target = positions, headings, ships.boxes.sizes_m
        return cls(camera, observed, horizon, box_index, target_index, *per_pair, *per_target)

    def select_pairs(self, pairs: IntArray) -> Self:
        """Return the problem with only the pairs at the indices `pairs`, and their targets."""
        targets, target_index = np.unique(self.target_index[pairs], return_inverse=True)
        subsets = {name: getattr(self, name)[pairs] for name in ("box_index", "mmsi", "shape_assumed")} | {
            name: getattr(self, name)[targets] for name in ("target_positions_m", "target_headings", "target_sizes_m")
        }
        return replace(self, target_index=target_index, **subsets)

    def interpolate_targets(self, delay_s: float) -> Boxes3D:
        """Return each target's 3D box at its frame's time plus `delay_s`."""
        index = float(np.clip((delay_s - DELAYS_S[0]) / (DELAYS_S[1] - DELAYS_S[0]), 0, len(DELAYS_S) - 1.001))
        before, after = self.target_positions_m[:, int(index)], self.target_positions_m[:, int(index) + 1]
        positions = before + index % 1 * (after - before)
        return Boxes3D(positions, self.target_headings[:, round(index)], self.target_sizes_m)

    def compute_residuals(self, estimate: FloatArray) -> FloatArray:
        """Return (pairs, 3) residuals in pixels: of the centre, the waterline and the width."""
        camera = apply_estimate(self.camera, estimate)
        projected = project_unclipped_boxes(self.interpolate_targets(estimate[5]), camera)
        (x1, _, x2, y2), (left, top, right, bottom) = projected[self.target_index].T, self.boxes.T
        width, waterline = right - left, bottom - _DRAWN_WATERLINE_FRACTION * self.observed.is_drawn * (bottom - top)
        residuals = (x1 + x2 - left - right) / 2, y2 - waterline, np.log(np.maximum(x2 - x1, 0.1) / width) * width
        return np.asarray(np.nan_to_num(np.stack(residuals, 1), copy=False, nan=NO_POSITION_PX))

    def compute_horizon_residuals(self, estimate: FloatArray) -> FloatArray:
        """Return its offset and slope in standard errors, or nothing. The offset allows for a distant shore."""
        if self.horizon is None:
            return np.zeros(0)
        camera, columns = apply_estimate(self.camera, estimate), self.camera.width * np.array([0.2, 0.8])
        left, right = camera.compute_horizon_rows(columns) - np.interp(columns, *self.horizon.T)
        return np.array([(left + right) / 2 / np.hypot(self.unit_px, camera.fy * 5e-4), (left - right) / self.unit_px])

    @property
    def unit_px(self) -> float:
        """One pixel of a 1280-pixel frame."""
        return self.camera.width / 1280

    @cached_property
    def boxes(self) -> FloatArray:
        """Each pair's (x1, y1, x2, y2)."""
        return np.asarray(self.observed.boxes[self.box_index])

    @cached_property
    def frame_errors(self) -> FloatArray:
        """(pairs, 3) standard errors in pixels, independent from frame to frame."""
        return np.asarray(np.hypot(_FRAME_ERRORS * self._sides, self.unit_px * (1 + self.observed.is_drawn)))

    @cached_property
    def ship_errors(self) -> FloatArray:
        """(pairs, 3) standard errors in pixels, common to a ship's frames."""
        fractions = _SHIP_ERRORS[self.shape_assumed] + _DRAWN_ERRORS * self.observed.is_drawn
        return np.asarray(np.hypot(fractions * self._sides, 0.7 * self.unit_px))

    @property
    def _sides(self) -> FloatArray:
        return np.asarray((self.boxes[:, 2:] - self.boxes[:, :2])[:, [0, 1, 0]])
