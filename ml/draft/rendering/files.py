"""Writes scenes as cameras save them."""

import io
from pathlib import Path

import cv2
import numpy as np
import tifffile

from quaysight.ml.common.arrays import FloatArray, ImageArray
from quaysight.ml.common.io import images
from quaysight.ml.common.io.files import write_bytes
from quaysight.ml.draft.rendering.scene import Scene

MS400_RGB = (3280, 2464)
MS400_BAND = (1280, 1080)


def write_photo(scene: Scene, path: Path) -> Path:
    """Write the scene's RGB image to `path`, and return that path."""
    images.save_image(path, scene.rgb)
    return path


def write_stack(scene: Scene, path: Path) -> Path:
    """Write `scene` as a four-channel TIFF of 12-bit values, and return `path`."""
    colour = np.rint(scene.rgb * np.float32(4095 / 255)).astype(np.uint16)
    _write_tiff(path, np.dstack([colour, scene.nir]), "rgb")
    return path


def write_ms400(scene: Scene, directory: Path, name: str, nir_to_rgb: FloatArray) -> Path:
    """Write an 8 MP RGB image and five 12-bit bands warped by `nir_to_rgb`. Return the path of the RGB image."""
    rgb = cv2.resize(scene.rgb, MS400_RGB, interpolation=cv2.INTER_CUBIC)
    images.save_image(directory / f"{name}.jpg", rgb)
    to_scene = images.get_resize_matrix(rgb.shape, scene.rgb.shape) @ nir_to_rgb
    red, green, blue = (channel.astype(np.uint16) * 16 for channel in cv2.split(scene.rgb))
    for wavelength, band in {450: blue, 555: green, 660: red, 720: (red + scene.nir) // 2, 840: scene.nir}.items():
        warped = cv2.warpPerspective(
            band, to_scene, MS400_BAND, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, borderMode=cv2.BORDER_REFLECT
        )
        _write_tiff(directory / f"{name}_{wavelength}nm.tif", warped, "minisblack")
    return directory / f"{name}.jpg"


def make_ms400_homography(parallax_px: float) -> FloatArray:
    """Return the 3 x 3 NIR-to-RGB homography of a synthetic rig: narrower lens, slight rotation and parallax."""
    centre = (np.array(MS400_BAND) - 1) / 2
    matrix = cv2.getRotationMatrix2D(centre.tolist(), 0.4, 2.2)
    matrix[:, 2] += (np.array(MS400_RGB) - 1) / 2 - centre + 2.2 * parallax_px * np.array([0.8, 0.6])
    return np.vstack([matrix, (0, 0, 1)])


def _write_tiff(path: Path, pixels: ImageArray, photometric: str) -> None:
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, pixels, photometric=photometric)
    write_bytes(path, buffer.getvalue())
