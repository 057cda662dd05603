"""The contents of one seed's harbour: a camera, the weather, shores, structures and ships."""

import math
from dataclasses import dataclass, field, replace
from enum import IntEnum

import numpy as np

from quaysight.ml.common.arrays import FloatArray
from quaysight.ml.common.training.rng import RandomGenerator
from quaysight.ml.ship3d.ais.interpolation import KNOT
from quaysight.ml.ship3d.geometry.boxes3d import Boxes3D
from quaysight.ml.ship3d.geometry.camera import Camera, polar_to_cartesian
from quaysight.ml.ship3d.rendering.light import Light, Weather
from quaysight.ml.ship3d.rendering.meshes import structures
from quaysight.ml.ship3d.rendering.meshes.mesh import Mesh
from quaysight.ml.ship3d.rendering.meshes.ship_builder import ShipMeshBuilder
from quaysight.ml.ship3d.rendering.meshes.ship_types import ShipType, sample_ship_type
from quaysight.ml.ship3d.rendering.shore import Shore

RANGES_M = (200.0, 3000.0)
HEIGHTS_M = (10.0, 50.0)
_TEST_SIZES = ((1280, 720), (1920, 1080), (1224, 370), (1280, 960))
_PIER_CAMERA = Camera(35.08, 129.09, 50, 0, -4.5, 640, 224, 1015, 1015, 320, 112)
"""The paper's width and 35 degree view, with the sky cut off."""

_MAX_TRAINING_RANGE_M = 9000
_MIN_LENGTH_PX = 12
_ATTEMPTS_PER_SHIP = 5
_WEATHERS = (*[Weather.CLEAR] * 4, *[Weather.OVERCAST] * 3, *[Weather.HAZE] * 2, Weather.GLARE, Weather.DUSK)


class ScenePurpose(IntEnum):
    """The purpose of a scene. Each has its own random stream, so no ship or camera occurs in two of them."""

    TRAINING = 0
    TEST = 1
    DEMO = 2
    PIER_TRAINING = 3
    PIER_TEST = 4
    """These two share one fixed camera, as the paper's frames do, so that the image row determines the range."""


@dataclass(frozen=True)
class SceneObject:
    """A ship or a structure, at its east and north position in metres from the camera at second 0."""

    mesh: Mesh
    position_m: FloatArray
    heading: float
    ship_type: ShipType | None = None
    """None for a structure."""
    sizes_m: tuple[float, float, float] = (0, 0, 0)
    speed_kn: float = 0.0

    def get_box_at(self, seconds: float) -> Boxes3D:
        """Return the object's 3D box after `seconds`."""
        displacement_m = polar_to_cartesian(self.speed_kn * KNOT * seconds, self.heading)
        return Boxes3D((self.position_m + displacement_m)[None], np.array([self.heading]), np.array([self.sizes_m]))


@dataclass(frozen=True)
class Harbour:
    """Everything that determines the frames of one rendered recording."""

    seed: tuple[int, int]
    camera: Camera
    light: Light
    shores: list[Shore]
    """The farthest first."""
    objects: list[SceneObject] = field(default_factory=list)

    def get_open_water_range_m(self, bearing: float, half_angle: float = 0) -> float:
        """Return the range to the nearest shore within `half_angle` radians of `bearing`."""
        bearings = bearing + np.array([-half_angle, 0, half_angle])
        return float(min([shore.get_range_m(bearings).min() for shore in self.shores], default=1e12))


def sample_harbour(seed: int, purpose: ScenePurpose, ship_count: int | None = None) -> Harbour:
    """Return the random harbour of `seed` and `purpose`, with up to `ship_count` ships (by default a random count)."""
    rng = RandomGenerator(np.random.default_rng([seed, purpose, 3]))
    # Training also has hand-held portraits of one ship, from the quay.
    is_portrait = (is_training := purpose is ScenePurpose.TRAINING) and rng.bernoulli(0.22)
    camera = _sample_camera(rng, purpose, is_portrait)
    _, bottom_slope = camera.unproject_pixels(np.array([camera.width / 2, camera.height * 0.93]))
    min_range_m = max(float(camera.compute_range(bottom_slope)), 60 if is_training else RANGES_M[0])
    weather = Weather.CLEAR if purpose is ScenePurpose.DEMO else rng.choice(_WEATHERS)
    light = Light.sample(rng, weather, math.radians(camera.pan_deg))
    shores = _sample_shores(rng, camera, max(3 * min_range_m, 600), purpose)
    harbour = Harbour((seed, int(purpose)), camera, light, shores)
    random_count = rng.randint(1, 3) if is_portrait else rng.randint(3, 9) if is_training else rng.randint(2, 7)
    ship_count = ship_count or random_count
    for _ in range(ship_count * _ATTEMPTS_PER_SHIP):
        if len(harbour.objects) == ship_count:
            break
        if ship := _sample_ship(rng, harbour, min_range_m, purpose, is_portrait and not harbour.objects):
            harbour.objects.append(ship)
    for _ in range(1 + (is_training and rng.bernoulli(0.5))):
        harbour.objects.extend(_sample_structures(rng, harbour, min_range_m))
    return harbour


def _sample_camera(rng: RandomGenerator, purpose: ScenePurpose, is_portrait: bool) -> Camera:
    """Return a random camera of the sizes, heights and focal lengths that `purpose` covers."""
    if purpose in (ScenePurpose.PIER_TRAINING, ScenePurpose.PIER_TEST):
        return _PIER_CAMERA
    if purpose is ScenePurpose.TRAINING:
        width, height = (576, 352) if is_portrait else rng.choice(((896, 288), (896, 288), (704, 400)))
        height_m, focal_px = (
            rng.log_uniform(2, 25) if is_portrait else rng.log_uniform(5, 70),
            rng.log_uniform(700, 4500),
        )
    else:
        width, height = rng.choice(_TEST_SIZES) if purpose is ScenePurpose.TEST else _TEST_SIZES[0]
        height_m, focal_px = rng.uniform(*HEIGHTS_M), width / 2 / math.tan(math.radians(rng.log_uniform(15, 60)) / 2)
    horizon_row = height * (rng.uniform(0.45, 0.75) if is_portrait else rng.uniform(0.15, 0.6))
    tilt_deg = math.degrees(math.atan((horizon_row - height / 2) / focal_px))
    lat, lon, pan_deg = rng.uniform(-60, 65), rng.uniform(-180, 180), rng.uniform(0, 360)
    cx, cy = width * rng.uniform(0.48, 0.52), height * rng.uniform(0.48, 0.52)
    roll_deg = float(rng.numpy.normal(0, 2.5 if rng.bernoulli(0.15) else 0.6))
    camera = Camera(lat, lon, height_m, pan_deg, tilt_deg, width, height, focal_px, focal_px, cx, cy, roll_deg)
    return replace(camera, distortion=(rng.uniform(-0.2, 0.05), 0, 0, 0, 0)) if rng.bernoulli(0.4) else camera


def _sample_shores(rng: RandomGenerator, camera: Camera, min_range_m: float, purpose: ScenePurpose) -> list[Shore]:
    """Return up to two shores beyond `min_range_m`, the farthest first."""
    left, right = camera.view
    shores = []
    near_shore = 0.6, (min_range_m, max(5000, 2 * min_range_m))
    if purpose is ScenePurpose.TRAINING:
        near_shore = 0.75, (0.6 * min_range_m, max(4000, 2 * min_range_m))
    for probability, ranges, hill_heights_m in ((0.45, (7000, 16000), (30, 450)), (*near_shore, (1, 70))):
        if rng.bernoulli(probability):
            ends = [left - 0.3, right + 0.3]
            if rng.bernoulli(0.35):
                ends[rng.randint(0, 1)] = rng.uniform(left, right)
            range_m = rng.log_uniform(*ranges)
            built_up = rng.bernoulli(0.7 if range_m < 7000 else 0.25)
            end_ranges_m = (range_m * rng.log_uniform(1, 1.8), range_m * rng.log_uniform(1, 1.8))
            shores.append(Shore((ends[0], ends[1]), end_ranges_m, rng.log_uniform(*hill_heights_m), built_up))
    return sorted(shores, key=lambda shore: -min(shore.ranges_m))


def _sample_ship(
    rng: RandomGenerator, harbour: Harbour, min_range_m: float, purpose: ScenePurpose, fills_frame: bool
) -> SceneObject | None:
    """Return a random ship, or None if it does not fit the view or collides with another."""
    camera, ship_type = harbour.camera, sample_ship_type(rng)
    builder = ShipMeshBuilder(rng, rng.log_uniform(*ship_type.length_m), ship_type.slenderness)
    left, right = camera.view
    bearing = left + (right - left) * (rng.uniform(0.35, 0.65) if fills_frame else rng.uniform(-0.03, 1.03))
    if rng.bernoulli(0.55):
        aspect = rng.uniform(0, 2 * math.pi)
    else:  # The ship follows a fairway that crosses the view.
        aspect = rng.choice((-1, 1)) * rng.numpy.normal(math.pi / 2, 0.35)
    apparent_width_m = builder.length * abs(math.sin(aspect)) + builder.beam * abs(math.cos(aspect))
    depth_m = builder.length * abs(math.cos(aspect)) + builder.beam * abs(math.sin(aspect))
    width_fit_range_m = apparent_width_m * camera.fx / (rng.log_uniform(0.5, 1.1) * camera.width)
    height_fit_range_m = (6 + 0.2 * builder.length) * camera.fy / (0.6 * camera.height)
    lower_range_m = max(min_range_m, 1.2 * builder.length, width_fit_range_m, height_fit_range_m)
    half_angle = apparent_width_m / 2 / max(lower_range_m, harbour.get_open_water_range_m(bearing) / 2)
    open_water_m = harbour.get_open_water_range_m(bearing, half_angle) - depth_m / 2 - 5
    max_range_m = _MAX_TRAINING_RANGE_M if purpose is ScenePurpose.TRAINING else RANGES_M[1]
    upper_range_m = min(
        open_water_m, builder.length * camera.fx / _MIN_LENGTH_PX, max_range_m, harbour.light.visibility_m
    )
    if lower_range_m >= upper_range_m:
        return None
    is_moored = upper_range_m == open_water_m and rng.bernoulli(0.15)
    limit_m = min(upper_range_m, lower_range_m * 1.5) if fills_frame else upper_range_m
    range_m = upper_range_m if is_moored else rng.log_uniform(lower_range_m, limit_m)
    position = polar_to_cartesian(range_m, bearing)
    for other in harbour.objects:
        other_range, (other_length, other_beam, _) = float(np.hypot(*other.position_m)), other.sizes_m
        if np.hypot(*(other.position_m - position)) < 0.55 * (other_length + builder.length):
            return None
        separation = abs(math.remainder(math.atan2(*other.position_m) - bearing, math.tau))
        angular_size = apparent_width_m / range_m + (other_length + other_beam) / other_range
        if separation < 0.35 * angular_size and rng.bernoulli(0.65):
            return None
    ship_type.build(builder)
    height = max(float(part.faces[..., 2].max()) for part in builder.parts)
    speed_kn = 0 if is_moored or rng.bernoulli(0.3) else rng.uniform(3, 14 if ship_type.ais_type else 22)
    return SceneObject(builder, position, bearing + aspect, ship_type, (builder.length, builder.beam, height), speed_kn)


def _sample_structures(rng: RandomGenerator, harbour: Harbour, min_range_m: float) -> list[SceneObject]:
    """Return random structures on the shore and in the water. Those in the water keep clear of ships."""
    scene_objects = []
    for is_afloat in [False] * rng.randint(0, 5) + [True] * rng.choice((0, 0, 1, 2)):
        bearing = rng.uniform(*harbour.camera.view)
        open_water_m = harbour.get_open_water_range_m(bearing)
        max_range_m = max(min(open_water_m, RANGES_M[1]), min_range_m)
        range_m = rng.log_uniform(min_range_m, max_range_m) if is_afloat else open_water_m + rng.uniform(15, 120)
        position = polar_to_cartesian(range_m, bearing)
        mesh = Mesh()
        rng.choice(structures.WATER_STRUCTURES if is_afloat else structures.SHORE_STRUCTURES)(mesh, rng)
        extent = max(float(np.abs(part.faces[..., 0]).max()) for part in mesh.parts)
        is_clear = all(
            np.hypot(*(ship.position_m - position)) > extent + ship.sizes_m[0] / 2 for ship in harbour.objects
        )
        if 2 * extent < range_m < _MAX_TRAINING_RANGE_M and (is_clear or not is_afloat):
            heading = bearing + math.pi / 2 + rng.numpy.normal(0, 0.5 if is_afloat else 0.25)
            scene_objects.append(SceneObject(mesh, position, heading))
    return scene_objects
