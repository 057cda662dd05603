"""The ship types, each with a function that builds a random ship of that type."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from quaysight.ml.common.training.rng import RandomGenerator
from quaysight.ml.ship3d.rendering import colours
from quaysight.ml.ship3d.rendering.colours import sample_palette
from quaysight.ml.ship3d.rendering.meshes.mesh import Pattern, Span
from quaysight.ml.ship3d.rendering.meshes.ship_builder import ShipMeshBuilder


@dataclass(frozen=True)
class ShipType:
    name: str
    build: Callable[[ShipMeshBuilder], None]
    length_m: Span
    slenderness: Span
    """Length over beam."""
    ais_type: int | None
    """None for craft that send no AIS."""
    probability: float


def _build_merchant_hull(ship: ShipMeshBuilder, freeboard: Span, entry: Span, extra_storeys: int = 0) -> Span:
    """Add a hull with its superstructure aft, and return the span of deck left for cargo, in metres."""
    rng, length = ship.rng, ship.length
    poop = rng.uniform(1.5, 2.8) * rng.bernoulli(0.5 if length < 140 else 0.15)
    ship.add_hull(1 + length * rng.uniform(*freeboard), rng.uniform(*entry), rng.uniform(1.2, 2.5 + length / 90), poop)
    house_length = 6 + length * rng.uniform(0.03, 0.06)
    x = length * rng.uniform(-0.42, -0.37) + house_length / 4
    roof = ship.add_superstructure(x, house_length, int(rng.uniform(0.8, 2.2) + length / 55) + extra_storeys)
    ship.add_funnel(x - house_length * 0.8, house_length * 0.55, (ship.deck_z, roof + rng.uniform(-3, 4)))
    ship.add_mast(length * 0.45, ship.deck_z, rng.uniform(6, 9) + length * 0.04)
    ship.add_deck_equipment((0.38 * length, 0.44 * length), 2, 4)
    ship.add_aerials((-0.28 * length, 0.4 * length), ship.deck_z, 6)
    ship.add_railings((-0.3 * length, 0.28 * length))
    return x + house_length / 2 + 2, length * 0.4


def _build_container_ship(ship: ShipMeshBuilder) -> None:
    rng = ship.rng
    aft, fore = _build_merchant_hull(ship, (0.025, 0.045), (0.2, 0.3), 1)
    pattern = Pattern([sample_palette(rng, colours.CONTAINERS, 0.12) for _ in range(5)], (6.1, 2.6), (0.95, 0.92))
    max_tiers, empty_probability = 1.5 + ship.length / 50, rng.log_uniform(0.02, 0.5)
    for start, end in pairwise(np.linspace(aft, fore, int((fore - aft) / 14) + 1)):
        tiers = 0.4 if rng.bernoulli(empty_probability) else round(max_tiers * rng.uniform(0.55, 1))
        half_width = ship.half_beam * min(0.97, 0.5 + 3 * (fore - start) / ship.length)
        z = ship.deck_z, ship.deck_z + 2.6 * tiers
        ship.start_stack((start + end) / 2)
        ship.add_block((start, end - 1.4), half_width, z, ship.deck_colour * 0.5, pattern)
        if ship.length < 200 and rng.bernoulli(0.08):
            ship.add_crane(end, 2.6 * max_tiers + 8, rng.choice((-25, 25)), 0.05)


def _build_bulk_carrier(ship: ShipMeshBuilder) -> None:
    rng = ship.rng
    aft, fore = _build_merchant_hull(ship, (0.012, 0.06), (0.12, 0.2))
    has_cranes, lift = rng.bernoulli(0.45), rng.log_uniform(0.02, 0.9)
    hatch_colour, height = sample_palette(rng, (*colours.DECKS, *colours.HULLS)), rng.uniform(1.2, 3)
    ribs = Pattern([hatch_colour * 0.55], (rng.uniform(1.5, 4), 9), (0.3, 0.8))
    holds = np.linspace(aft, fore, int((fore - aft) / rng.uniform(22, 34)) + 2)
    for index, (start, end) in enumerate(pairwise(holds)):
        half_width = ship.half_beam * (0.65 if ship.length > 130 else 0.85)
        ship.start_stack((start + end) / 2)
        ship.add_block((start + 2, end - 2), half_width, (ship.deck_z, ship.deck_z + height), hatch_colour, ribs)
        if has_cranes and index:
            ship.add_crane(start, 8 + ship.length * 0.055, (end - start) * rng.choice((-0.9, 0.9)), lift)
    ship.add_deck_equipment((aft, fore), 4, 2.5)


def _build_tanker(ship: ShipMeshBuilder) -> None:
    rng = ship.rng
    aft, fore = _build_merchant_hull(ship, (0.012, 0.055), (0.12, 0.2))
    pipe_colour = rng.choice((ship.deck_colour, ship.gear_colour, ship.house_colour))
    level = ship.deck_z + rng.uniform(1.5, 3.2)
    if rng.bernoulli(0.15):
        radius = ship.half_beam * 0.88
        for x in np.arange(aft + radius, fore - radius, 2.1 * radius):
            ship.start_stack(x)
            ship.add_dome(x, 0, radius, ship.deck_z, pipe_colour)
        return
    ship.start_stack(0)
    ship.add_rods([((aft, y, level + y / 3), (fore, y, level + y / 3)) for y in (-2, 0, 2)], 0.5, pipe_colour)
    posts = [((x, 0, ship.deck_z), (x, 0, level + rng.log_uniform(0.1, 3))) for x in np.linspace(aft, fore, 20)]
    ship.add_rods(posts, 0.5, pipe_colour)
    crane_x, lift = rng.uniform(-0.05, 0.1) * ship.length, rng.log_uniform(0.02, 0.8)
    ship.add_crane(crane_x, 5 + ship.length * 0.03, ship.length * 0.08, lift)
    ship.add_deck_equipment((aft, fore), rng.randint(6, 16), 3)


def _build_car_carrier(ship: ShipMeshBuilder) -> None:
    rng, length = ship.rng, ship.length
    topsides = ship.house_colour if rng.bernoulli(0.75) else None
    freeboard, entry = length * rng.uniform(0.1, 0.14), rng.uniform(0.15, 0.24)
    ship.add_hull(freeboard, entry, -2.5 * rng.bernoulli(0.6), topsides=topsides)
    x, roof = length * rng.uniform(0.2, 0.32), ship.deck_z + 3.2
    ship.start_stack(x)
    ship.add_block((x - 22, x), ship.half_beam, (ship.deck_z, roof), ship.house_colour, ship.sample_windows(band=True))
    ship.add_mast(x - 4, roof, rng.uniform(6, 11), stacked=True)
    ship.add_funnel(-0.38 * length, 9, (ship.deck_z, ship.deck_z + rng.uniform(5, 9)))
    ship.add_deck_equipment((-0.45 * length, 0.15 * length), 12, 2.6)


def _build_decks(ship: ShipMeshBuilder, count: int, fore: float, rake: float) -> tuple[float, Span]:
    """Add `count` tiers that step back from the bow, and return the top tier's roof height and span."""
    rng, z, half_width = ship.rng, ship.deck_z, ship.half_beam * 0.95
    aft = -ship.length * rng.uniform(0.36, 0.46)
    height, step = min(2.8, 1 + ship.length / 16), rng.uniform(0.3, 1.6)
    ship.start_stack((aft + fore) / 2)
    for tier in range(count):
        windows, nose = ship.sample_windows(rng.bernoulli(0.7)), ship.beam * 0.7
        ship.add_cabin((aft, fore), half_width, (z, z + height), ship.house_colour, windows, nose, rake * height)
        z += height
        if tier < count - 1:
            setback = min(height * (step + rake) * (1 + 3 * (tier >= count - 3)), 0.2 * (fore - aft))
            aft, fore = aft + setback * rng.uniform(0, 1.3), fore - setback * rng.uniform(0.4, 1)
            half_width *= 0.95
    return z, (aft, fore)


def _build_passenger_ship(ship: ShipMeshBuilder) -> None:
    rng, length = ship.rng, ship.length
    palette = colours.WHITES if rng.bernoulli(0.55) else colours.HULLS
    topsides = ship.house_colour if rng.bernoulli(0.6) else None
    ship.add_hull(1 + length * rng.uniform(0.035, 0.055), rng.uniform(0.22, 0.33), length * 0.008, 0, palette, topsides)
    count = int(1.3 + length / rng.uniform(30, 48))
    roof, (aft, fore) = _build_decks(ship, count, length * rng.uniform(0.28, 0.39), rng.uniform(0, 0.8))
    ship.add_mast(fore - 0.15 * (fore - aft), roof, 3 + length * 0.04, stacked=True)
    x, height = aft + (fore - aft) * rng.uniform(0.1, 0.5), 1.5 + length * 0.045
    for low, high, palette in ((0, 0.7, (*colours.WHITES, *colours.HULLS)), (0.7, 1, colours.HULLS)):  # The funnel.
        span, z = (x - height * 0.7, x + height * 0.7), (roof + low * height, roof + high * height)
        ship.add_cabin(span, height * 0.3, z, sample_palette(rng, palette), None, height, height * 0.2)
    for _ in range(rng.randint(0, 3)):
        ship.add_dome(rng.uniform(aft, fore), 0, length * 0.008, roof + length * 0.012, ship.house_colour)


def _build_barge(ship: ShipMeshBuilder) -> None:
    rng, length = ship.rng, ship.length
    ship.add_hull(rng.log_uniform(0.6, 4.5), rng.uniform(0.1, 0.18), rng.uniform(0.8, 2.5), rng.uniform(0, 1.2))
    x, is_house_forward = length * rng.uniform(-0.42, -0.36), rng.bernoulli(0.12)
    ship.add_superstructure(-x * 0.85 if is_house_forward else x, rng.uniform(6, 12), rng.randint(0, 2))
    ship.add_mast(length * 0.46, ship.deck_z, rng.uniform(3, 8))
    cargo_colour, height = (
        sample_palette(rng, (*colours.STONE, *colours.DECKS, *colours.CONTAINERS)),
        rng.log_uniform(0.6, 5),
    )
    pattern = Pattern([sample_palette(rng, colours.CONTAINERS) for _ in range(3)], (6.1, 2.6), (0.95, 0.9))
    is_heaped, has_containers = rng.bernoulli(0.3), rng.bernoulli(0.3)
    for start, end in pairwise(np.linspace(-0.28 * length, 0.3 * length, rng.randint(2, 6))):
        ship.start_stack((start + end) / 2)
        z, taper = (ship.deck_z, ship.deck_z + height * rng.uniform(0.8, 1)), 0.3 if is_heaped else 1
        ship.add_block(
            (start, end - 0.5), ship.half_beam * 0.85, z, cargo_colour, pattern if has_containers else None, taper
        )
    if rng.bernoulli(0.2):
        ship.add_crane(length * 0.36, rng.uniform(5, 10), length * rng.uniform(0.1, 0.14), rng.uniform(0.1, 0.5))
    ship.add_deck_equipment((-0.3 * length, 0.42 * length), 6, 2)


def _build_workboat(ship: ShipMeshBuilder) -> None:
    """Add a tug or a supply ship, whose superstructure is forward."""
    rng, length = ship.rng, ship.length
    ship.add_hull(0.6 + length * rng.uniform(0.02, 0.04), rng.uniform(0.3, 0.42), length * rng.uniform(0.04, 0.07))
    x, house_length = length * rng.uniform(0.05, 0.2), length * rng.uniform(0.18, 0.3)
    roof = ship.add_superstructure(x, house_length, 1 + int(length / rng.uniform(20, 45)))
    ship.add_funnel(x - house_length * 0.65, house_length * 0.25, (ship.deck_z, roof - rng.uniform(0, 2.5)))
    ship.add_deck_equipment((-0.42 * length, -0.1 * length), rng.randint(1, 5), 2.2)


def _build_fishing_boat(ship: ShipMeshBuilder) -> None:
    rng, length = ship.rng, ship.length
    ship.add_hull(0.5 + length * rng.uniform(0.03, 0.07), rng.uniform(0.33, 0.45), length * rng.uniform(0.03, 0.08))
    x, half_length = length * rng.uniform(-0.28, 0.15), length * rng.uniform(0.1, 0.17)
    top, windows = ship.deck_z + 1.6 + length * 0.06, ship.sample_windows(band=True)
    ship.start_stack(x)
    ship.add_block(
        (x - half_length, x + half_length), ship.half_beam * 0.6, (ship.deck_z, top), ship.house_colour, windows
    )
    ship.add_mast(x, top, length * rng.uniform(0.1, 0.28), stacked=True)
    if rng.bernoulli(0.6):
        ship.add_crane(-np.sign(x) * length * 0.25, length * 0.25, length * 0.2, rng.uniform(0.3, 1.1))
    ship.add_deck_equipment((-0.42 * length, 0.25 * length), 4, 1.2)


def _build_motor_boat(ship: ShipMeshBuilder) -> None:
    rng, length = ship.rng, ship.length
    palette = colours.WHITES if rng.bernoulli(0.65) else colours.HULLS
    ship.add_hull(0.3 + length * rng.uniform(0.04, 0.08), rng.uniform(0.4, 0.55), length * 0.035, palette=palette)
    if length < 8 and rng.bernoulli(0.5):
        ship.add_deck_equipment((-0.42 * length, 0.1 * length), rng.randint(2, 4), 0.8)
        return
    deck_count = 1 + int(length / rng.uniform(11, 22))
    roof, ends = _build_decks(ship, deck_count, length * rng.uniform(0.05, 0.25), rng.uniform(0.2, 1.3))
    ship.add_mast(sum(ends) / 2, roof, length * rng.uniform(0.05, 0.15), stacked=True)


def _build_sailing_boat(ship: ShipMeshBuilder) -> None:
    rng, length = ship.rng, ship.length
    ship.add_hull(0.4 + length * 0.05, 0.55, length * 0.02, palette=(*colours.WHITES, *colours.HULLS[3:8]))
    x, top, boom = 0.08 * length, length * rng.uniform(1, 1.35), ship.deck_z + 1.2
    cabin_x, cabin_z = (-0.2 * length, 0.2 * length), (ship.deck_z, ship.deck_z + 0.6)
    ship.add_cabin(cabin_x, ship.half_beam * 0.6, cabin_z, ship.house_colour, None, 2, 0.8)
    spars = [((x, 0, ship.deck_z), (x, 0, top)), ((x, 0, boom), (-0.35 * length, 0, boom))]
    ship.add_rods(spars, 0.22, ship.gear_colour)
    if rng.bernoulli(0.6):
        leeward_y = ship.half_beam * rng.uniform(-1, 1)
        mainsail = [
            (-0.35 * length, leeward_y, boom),
            (x, 0, boom),
            (x, 0, top),
            (-0.03 * length, leeward_y / 2, top * 0.85),
        ]
        jib = [(x, leeward_y, boom), (0.49 * length, 0, boom), (x, 0, top * 0.92), (x, leeward_y / 2, top * 0.6)]
        ship.add_faces(np.array([mainsail, mainsail[::-1], jib, jib[::-1]]), ship.house_colour, top / 2)


SHIP_TYPES = (
    ShipType("container ship", _build_container_ship, (100, 340), (6, 7.6), 71, 0.12),
    ShipType("bulk carrier", _build_bulk_carrier, (65, 280), (5.6, 7), 70, 0.2),
    ShipType("tanker", _build_tanker, (60, 290), (5.5, 6.8), 80, 0.16),
    ShipType("car carrier", _build_car_carrier, (130, 220), (5.6, 6.5), 79, 0.05),
    ShipType("passenger ship", _build_passenger_ship, (35, 300), (5.2, 7.8), 60, 0.1),
    ShipType("barge", _build_barge, (40, 120), (5.5, 9), 79, 0.11),
    ShipType("workboat", _build_workboat, (20, 75), (2.9, 4.4), 52, 0.08),
    ShipType("fishing boat", _build_fishing_boat, (10, 40), (3, 4.2), 30, 0.07),
    ShipType("motor boat", _build_motor_boat, (5, 32), (2.8, 4), None, 0.08),
    ShipType("sailing boat", _build_sailing_boat, (8, 17), (3, 3.6), None, 0.03),
)


def sample_ship_type(rng: RandomGenerator) -> ShipType:
    """Return a ship type, drawn with its probability."""
    return SHIP_TYPES[rng.numpy.choice(len(SHIP_TYPES), p=[ship_type.probability for ship_type in SHIP_TYPES])]
