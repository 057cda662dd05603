"""Converts between 3D boxes and table columns."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import cast

import numpy as np

from quaysight.ml.common.arrays import FloatArray
from quaysight.ml.ship3d.geometry.boxes3d import Boxes3D
from quaysight.ml.ship3d.geometry.camera import Camera, polar_to_cartesian
from quaysight.ml.ship3d.geometry.geodesy import get_local_frame
from quaysight.ml.ship3d.rows import ShipColumns

BOX_COLUMNS = ("x1", "y1", "x2", "y2")
SIZE_COLUMNS = ("length_m", "beam_m", "height_m")


def build_box_columns(boxes: FloatArray) -> dict[str, FloatArray]:
    """Return the (n, 4) pixel `boxes` by column name."""
    return dict(zip(BOX_COLUMNS, boxes.T, strict=True))


def build_box3d_columns(boxes3d: Boxes3D, camera: Camera) -> dict[str, FloatArray]:
    """Return the boxes' range, bearing, heading, size and WGS84 position, by column name and rounded for storage."""
    lat, lon = get_local_frame(camera.lat, camera.lon).convert_to_lat_lon(boxes3d.positions_m)
    return {
        "range_m": boxes3d.ranges_m.round(2),
        "bearing_deg": np.degrees(boxes3d.bearings).round(4) % 360,
        "heading_deg": np.degrees(boxes3d.headings).round(2) % 360,
        **dict(zip(SIZE_COLUMNS, boxes3d.sizes_m.T.round(2), strict=True)),
        "lat": lat.round(7),
        "lon": lon.round(7),
    }


def parse_boxes3d(rows: Sequence[ShipColumns]) -> Boxes3D:
    """Return the 3D boxes in `rows`, relative to the camera."""
    range_m, bearing, heading = stack_columns(rows, ("range_m", "bearing_deg", "heading_deg")).T
    positions = polar_to_cartesian(range_m, np.radians(bearing))
    return Boxes3D(positions, np.radians(heading), stack_columns(rows, SIZE_COLUMNS))


def stack_columns(rows: Sequence[Mapping[str, object]], column_names: Sequence[str]) -> FloatArray:
    """Return those columns as a (len(rows), len(column_names)) float array, with NaN for null."""
    return np.array([[row[name] for name in column_names] for row in rows], float).reshape(-1, len(column_names))


def set_columns(rows: Sequence[ShipColumns], columns: Mapping[str, FloatArray]) -> None:
    """Write `columns`, which have one value for each of `rows`, into the rows."""
    for row, *cells in zip(rows, *(column.tolist() for column in columns.values()), strict=True):
        row.update(cast(ShipColumns, dict(zip(columns, cells, strict=True))))


def build_rows[R: ShipColumns](columns: Mapping[str, FloatArray], template: R) -> list[R]:
    """Return a copy of `template` for each index of the `columns`, with their values."""
    set_columns(rows := [copy(template) for _ in next(iter(columns.values()))], columns)
    return rows
