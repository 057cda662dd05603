"""Harbour structures that are not ships. They are painted as ships are, so that only their shape differs."""

from collections.abc import Callable

import numpy as np

from quaysight.ml.common.training.rng import RandomGenerator
from quaysight.ml.ship3d.rendering import colours
from quaysight.ml.ship3d.rendering.colours import sample_palette
from quaysight.ml.ship3d.rendering.meshes.mesh import Mesh, Pattern, Point


def _build_gantries(mesh: Mesh, rng: RandomGenerator) -> None:
    colour, height = sample_palette(rng, (*colours.GEAR, *colours.CONTAINERS)), rng.uniform(25, 50)
    count = rng.randint(1, 5)
    for x in (np.arange(count) - count / 2) * rng.uniform(30, 70):
        lift = rng.choice((0, 0, 1.3))
        tip = (x, -1.2 * height * np.cos(lift) - 12, height + 1.2 * height * np.sin(lift))
        rods: list[tuple[Point, Point]] = [((x + a, b, 0), (x + a, b, height)) for a in (-9, 9) for b in (-12, 12)]
        rods += [((x - 9, b, z * height), (x + 9, b, z * height)) for b in (-12, 12) for z in (0.35, 1)]
        rods += [((x + a, -12, height), (x + a, 12, 0.35 * height)) for a in (-9, 9)]
        rods += [((x + a, -12, height), (x, -10, 1.5 * height)) for a in (-9, 9)]
        rods += [((x, 30, height), (x, -12, height)), ((x, -12, height), tip)]
        mesh.start_stack(x)
        mesh.add_rods(rods, rng.uniform(1.2, 2.2), colour)
        mesh.add_rods([((x, -10, 1.5 * height), end) for end in (tip, (x, 30, height))], 0.5, colour)
        mesh.add_box((x - 4, x + 4), (8, 22), (height, height + 6), sample_palette(rng, colours.WHITES))


def _build_buildings(mesh: Mesh, rng: RandomGenerator) -> None:
    size, aspect_ratio = rng.log_uniform(10, 45), rng.log_uniform(0.3, 2.5)
    for _ in range(rng.randint(2, 9)):
        x, y, half_length = size * rng.uniform(-4, 4), size * rng.uniform(0, 2), size * rng.log_uniform(0.3, 1.5)
        height, wall = size * aspect_ratio * rng.log_uniform(0.4, 1.5), sample_palette(rng, colours.WALLS)
        filled = (rng.uniform(0.3, 1), rng.uniform(0.3, 0.7))
        glass = colours.mix_colours(wall, sample_palette(rng, colours.GLASS), rng.uniform(0.4, 1))
        footprint = (x - half_length, x + half_length), (y, y + size * 0.7)
        mesh.start_stack(x, y)
        mesh.add_box(*footprint, (0, height), wall, Pattern([glass], (4, 3.3), filled) if rng.bernoulli(0.8) else None)
        if rng.bernoulli(0.4):
            mesh.add_box(*footprint, (height, height + 4), sample_palette(rng, colours.DECKS), taper=0.5)


def _build_industrial_plant(mesh: Mesh, rng: RandomGenerator) -> None:
    """Add tanks, silos and chimneys."""
    colour = sample_palette(rng, colours.WALLS)
    for _ in range(rng.randint(2, 7)):
        x, y, is_chimney = rng.uniform(-90, 90), rng.uniform(0, 40), rng.bernoulli(0.3)
        radius = rng.uniform(1, 3) if is_chimney else rng.log_uniform(4, 18)
        height = rng.uniform(30, 90) if is_chimney else rng.uniform(10, 30)
        radii = [radius, radius * (0.6 if is_chimney else 1), 0.3]
        mesh.start_stack(x, y)
        mesh.add_solid_of_revolution(x, y, radii, [0, height, height + radius * 0.15], colour)


def _build_container_stacks(mesh: Mesh, rng: RandomGenerator) -> None:
    pattern = Pattern([sample_palette(rng, colours.CONTAINERS) for _ in range(4)], (6.1, 2.6), (0.95, 0.92))
    for x in np.arange(rng.randint(3, 12)) * 14.0 - 80:
        height = 2 + 2.6 * rng.randint(1, 5)
        mesh.start_stack(x)
        mesh.add_box((x, x + 12.2), (0, 15), (0, height), sample_palette(rng, colours.STONE), pattern)


def _build_pier(mesh: Mesh, rng: RandomGenerator) -> None:
    """Add a pier on piles, a solid mole or a bridge."""
    half_length, width, stone = rng.log_uniform(25, 250), rng.uniform(2, 6), sample_palette(rng, colours.STONE)
    height = rng.log_uniform(1.5, 5) if rng.bernoulli(0.8) else rng.uniform(10, 35)
    if height < 5 and rng.bernoulli(0.5):
        rocks = Pattern([stone * 0.6, stone * 1.2, stone], (2, 1.2), (0.7, 0.7))
        mesh.add_block((-half_length, half_length), width, (0, height), stone, rocks, 0.96)
    else:
        stations = np.linspace(-half_length, half_length, int(min(half_length / height + 2, 30)))
        piles = [((x, y, 0), (x, y, height * 0.8)) for x in stations for y in (-width, width)]
        mesh.add_rods(piles, 0.3 + height * 0.1, stone * 0.6)
        mesh.add_block((-half_length, half_length), width, (height * 0.8, height), stone)
    if rng.bernoulli(0.35):  # A lighthouse.
        levels, colour = [height, height + 10, height + 11, height + 14], sample_palette(rng, colours.GEAR)
        mesh.start_stack(half_length)
        mesh.add_solid_of_revolution(half_length - 3, 0, [2.2, 1.4, 2, 0.2], levels, colour)


def _build_buoy(mesh: Mesh, rng: RandomGenerator) -> None:
    colour = sample_palette(rng, ((190, 40, 35), (35, 130, 70), (225, 190, 40), (35, 35, 38), (230, 230, 230)))
    radius, height = rng.uniform(0.7, 1.8), rng.uniform(1.5, 8)
    mesh.add_solid_of_revolution(0, 0, [radius, radius, radius * 0.5, radius * 0.2], [0, 0.8, 0.9, height], colour)


def _build_rocks(mesh: Mesh, rng: RandomGenerator) -> None:
    size, stone = rng.log_uniform(3, 30), sample_palette(rng, colours.STONE) * 0.6
    for _ in range(rng.randint(2, 8)):
        x, radius = size * rng.uniform(-1.5, 1.5), size * rng.log_uniform(0.3, 1)
        levels = [0, radius * 0.25, radius * rng.uniform(0.3, 0.7)]
        mesh.start_stack(x)
        mesh.add_solid_of_revolution(x, 0, [radius, radius * 0.7, radius * 0.2], levels, stone)


type StructureBuilder = Callable[[Mesh, RandomGenerator], None]
SHORE_STRUCTURES: tuple[StructureBuilder, ...] = (
    _build_gantries,
    _build_gantries,
    _build_buildings,
    _build_buildings,
    _build_buildings,
    _build_industrial_plant,
    _build_container_stacks,
)
WATER_STRUCTURES: tuple[StructureBuilder, ...] = (_build_pier, _build_pier, _build_buoy, _build_buoy, _build_rocks)
