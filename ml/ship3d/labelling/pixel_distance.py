"""Each ship's horizontal offset (dx) from the image centre, and its vertical offset (dy) from the horizon."""

import numpy as np
import pyarrow as pa

from quaysight.ml.ship3d.geometry.camera import Camera, polar_to_cartesian


def add_pixel_distances(labels: pa.Table, frames: pa.Table, camera: Camera | None) -> pa.Table:
    """Return `labels` with `dx_px` and `dy_px` of each footprint's centre, so that dy determines the range."""
    distances = np.full((len(labels), 2), np.nan)
    if camera and len(labels):
        range_m, bearing = labels["range_m"].to_numpy(), np.radians(labels["bearing_deg"].to_numpy())
        bottom_centres = np.insert(polar_to_cartesian(range_m, bearing), 2, 0, 1)
        frame_keys = labels.select(["source", "frame"]).append_column("row", pa.array(np.arange(len(labels))))
        sizes = frames.select(["source", "frame", "width", "height"])
        sizes = frame_keys.join(sizes, ["source", "frame"]).sort_by("row")
        scale = np.stack([sizes["width"].to_numpy() / camera.width, sizes["height"].to_numpy() / camera.height], 1)
        distances = (camera.compute_pixel_distances(camera.project_points(bottom_centres)) * scale).round(3)
    for name, values in zip(("dx_px", "dy_px"), distances.T, strict=True):
        labels = labels.append_column(name, pa.array(values, from_pandas=True))
    return labels
