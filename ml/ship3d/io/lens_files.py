"""The lens keys of a camera file, as ROS `camera_info`, OpenCV `FileStorage` and Kalibr write them."""

from collections.abc import Mapping

import numpy as np

from quaysight.ml.common.errors import BadInputError
from quaysight.ml.common.io.quantities import QuantityError, parse_number
from quaysight.ml.common.io.text import normalize_name

_COEFFICIENTS = ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")
LENS_KEYS = dict.fromkeys(_COEFFICIENTS, "") | {
    "camera_matrix": "k mtx intrinsicmatrix",
    "intrinsics": "",
    "resolution": "imagesize",
    "distortion": "d dist distcoeff distcoeffs distortioncoeffs distortioncoefficients",
    "distortion_model": "",
    "fisheye_model": "",
    "camera_model": "",
}
"""Each key's other spellings."""
_IGNORED_NAMES = (
    "rectificationmatrix projectionmatrix r p header roi binningx binningy rostopic camoverlaps calibrationtime "
    "nrofframes nframes boardwidth boardheight squaresize markersize aspectratio fixaspectratio flags rms "
    "avgreprojectionerror perviewreprojectionerrors extrinsicparameters imagepoints gridpoints"
)
IGNORED_KEYS = frozenset(_IGNORED_NAMES.split())
"""These describe the calibration session or the rectified image. Frames are taken to be unrectified."""
# The setting in each position of a list. A digit is a value that the list must hold there.
_LAYOUTS = {"camera_matrix": "fx 0 cx 0 fy cy 0 0 1", "intrinsics": "fx fy cx cy", "resolution": "width height"}
_POLYNOMIAL_MODELS = ("plumbbob", "rationalpolynomial", "radtan", "radialtangential", "brownconrady", "none", "")
_FISHEYE_MODELS = ("equidistant", "equi", "fisheye", "kannalabrandt")
_MAX_TANGENTIAL = 0.2
"""Real lenses stay far below it. More means a list in another order, or split at decimal commas."""
_MAX_FISHEYE_ANGLE, _MAX_FISHEYE_ERROR_PX = 1.2, 0.1
"""Radians from the axis to the corner, and the error, within which the rational model replaces a fisheye's."""


def _parse_numbers(key: str, values: list[str]) -> list[float]:
    try:
        return [parse_number(value, "." if len(values) > 1 and "," not in value else None) for value in values]
    except QuantityError as error:
        raise BadInputError(f"{key}: {error}") from error


def parse_intrinsics(key: str, values: list[str]) -> dict[str, list[str]]:
    """Return the scalar settings that the list under `key` holds, or none if `key` is no such list."""
    if not (values and (names := _LAYOUTS.get(key, "").split())):
        return {}
    numbers = _parse_numbers(key, values)
    if len(numbers) != len(names) or any(n.isdigit() and int(n) != v for n, v in zip(names, numbers, strict=True)):
        raise BadInputError(f"{key} must be [{', '.join(names)}]; correct it")
    return {name: [repr(number)] for name, number in zip(names, numbers, strict=True) if not name.isdigit()}


def parse_distortion(entries: Mapping[str, list[str]], corner_radius: float, focal_px: float) -> tuple[float, ...]:
    """Return OpenCV's 5 or 8 coefficients. `corner_radius` is half the image's diagonal, in focal lengths."""
    model, camera_model, fisheye_flag = (
        normalize_name("".join(entries.get(key, ()))) for key in ("distortion_model", "camera_model", "fisheye_model")
    )
    if model not in _POLYNOMIAL_MODELS + _FISHEYE_MODELS or camera_model not in ("", "pinhole"):
        raise BadInputError(
            f"the lens model {' '.join(entries.get('camera_model', []) + entries.get('distortion_model', []))[:40]!r} "
            "is not supported; calibrate the lens as a pinhole with plumb_bob, rational_polynomial or equidistant"
        )
    is_fisheye = model in _FISHEYE_MODELS or fisheye_flag not in ("", "0", "false")
    names = ("k1", "k2", "k3", "k4") if is_fisheye else _COEFFICIENTS
    named = {name: _parse_numbers(name, entries.get(name) or ["0"])[0] for name in _COEFFICIENTS}
    listed = _parse_numbers("distortion", entries.get("distortion", []))
    if any(listed[len(names) :]) or any(named[name] for name in named if listed or name not in names):
        raise BadInputError(f"give distortion once, as at most {', '.join(names)}")
    values = (listed + [0.0] * len(names))[: len(names)] if listed else [named[name] for name in names]
    if is_fisheye:
        return _convert_fisheye(values, corner_radius, focal_px)
    if max(map(abs, values[2:4])) > _MAX_TANGENTIAL or len(listed) in (6, 7):
        raise BadInputError(f"distortion is implausible; write it as {', '.join(names[:5])}, with decimal points")
    return tuple(values if any(values[5:]) else values[:5])


def _convert_fisheye(coefficients: list[float], corner_radius: float, focal_px: float) -> tuple[float, ...]:
    """Return the rational model's 8 coefficients that reproduce an equidistant model over the whole image."""
    angles = np.linspace(1e-3, _MAX_FISHEYE_ANGLE, 500)
    radii = angles * np.polyval([*coefficients[::-1], 1], angles**2)
    if count := int((radii > corner_radius).argmax()):
        ideal, radii = np.tan(angles[: count + 1]), radii[: count + 1]
        gains, powers = radii / ideal, ideal[:, None] ** [2, 4, 6]
        k = np.linalg.lstsq(np.hstack([powers, -gains[:, None] * powers]), gains - 1, rcond=1e-10)[0]
        if focal_px * np.abs(ideal * (1 + powers @ k[:3]) / (1 + powers @ k[3:]) - radii).max() < _MAX_FISHEYE_ERROR_PX:
            return tuple(np.insert(k, 2, [0, 0]).tolist())
    raise BadInputError("the equidistant lens is too wide (over 137° on the diagonal); use undistorted frames")
