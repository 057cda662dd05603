"""A mesh builder for a hull, and for the fittings that many ship types share."""

from itertools import pairwise

import numpy as np

from quaysight.ml.common.arrays import FloatArray
from quaysight.ml.common.training.rng import RandomGenerator
from quaysight.ml.ship3d.rendering import colours
from quaysight.ml.ship3d.rendering.colours import Palette, sample_colour, sample_palette
from quaysight.ml.ship3d.rendering.meshes.mesh import Mesh, Part, Pattern, Point, Span, loft_surface

_STOREY_HEIGHT_M = 2.8
_LETTER_STROKES = np.array(
    [(0, 0, 0.25, 1), (0.75, 0, 1, 1), (0, 0, 1, 0.2), (0, 0.4, 1, 0.6), (0, 0.8, 1, 1), (0.38, 0, 0.62, 1)]
)


class ShipMeshBuilder(Mesh):
    """Builds one ship's mesh, in metres forward, to port and up from the centre of its waterplane."""

    def __init__(self, rng: RandomGenerator, length: float, slenderness: Span) -> None:
        super().__init__()
        self.rng, self.length, self.beam = rng, length, length / rng.uniform(*slenderness)
        self.half_beam, self.deck_z = self.beam / 2, 0.0
        house_palette = colours.WHITES if rng.bernoulli(0.88) else (*colours.GEAR, *colours.HULLS)
        self.house_colour = sample_palette(rng, house_palette, 0.04)
        self.gear_colour, self.glass_colour = sample_palette(rng, colours.GEAR), sample_palette(rng, colours.GLASS)
        self.hull_colour = self.deck_colour = sample_palette(rng, colours.DECKS)

    def add_hull(
        self,
        freeboard: float,
        entry: float,
        forecastle: float,
        poop: float = 0,
        palette: Palette = colours.HULLS,
        topsides: FloatArray | None = None,
    ) -> None:
        """Add the hull.

        `entry` is the fraction of the length over which the bow narrows. `forecastle` and `poop` raise the ends, in
        metres.
        """
        rng, self.deck_z = self.rng, freeboard
        self.hull_colour = sample_palette(rng, palette, 0.15) if rng.bernoulli(0.93) else sample_colour(rng)
        run, transom = rng.uniform(0.08, 0.2), rng.uniform(0.45, 0.97)
        bow, stern = np.array([0, 0.25, 0.45, 0.5, 0.7, 0.86, 0.96, 1]), np.array([1, 0.6, 0])
        fractions = np.concatenate([run * (1 - stern), [run + 0.02], 1 - entry * (1 - bow)])
        boot_top = rng.uniform(0.25, 0.55) if rng.bernoulli(0.3) else rng.uniform(0.02, 0.15)
        levels = np.array([0, boot_top, rng.uniform(boot_top + 0.1, 0.7), rng.uniform(0.75, 0.95), 1])[:, None]
        fullness = rng.uniform(1.5, 2.6) + rng.uniform(0.2, 1.6) * levels
        tuck = rng.uniform(0.5, 1) * transom
        aft = 1 - (1 - tuck - (transom - tuck) * levels) * stern**2
        half_width = np.hstack([aft, np.ones_like(levels), 1 - bow**fullness]) * self.half_beam
        rake, counter = (min(freeboard * rng.uniform(0, max_ratio), 0.1 * self.length) for max_ratio in (1.0, 0.5))
        fore, aft_weights = np.pad(bow, (4, 0)), np.pad(stern, (0, 9))
        along = (fractions - 0.5) * self.length + (1 - levels) ** 1.2 * (counter * aft_weights - rake * fore**2)
        rise = np.clip((fore - 0.45) * 20, 0, 1) * (0.8 + 0.3 * fore) if rng.bernoulli(0.6) else fore**1.5
        up = levels * freeboard + levels**2 * (forecastle * rise + poop * (np.arange(len(fractions)) < 3))
        sides, top = loft_surface(along, half_width, up)
        upper = self.hull_colour if topsides is None else topsides
        strake = upper if rng.bernoulli(0.75) else sample_palette(rng, colours.GEAR)
        bands = np.array([sample_palette(rng, colours.BOTTOMS, 0.15), self.hull_colour, upper, strake])
        self.parts += [
            Part(top, self.deck_colour, (1e6, 0, 0)),
            Part(sides.reshape(-1, 4, 3), bands.repeat(sides.shape[1], 0), (0, 0, 0), is_shell=True),
        ]
        self._add_markings((run - 0.5) * self.length, (0.5 - entry) * self.length, boot_top * freeboard)

    def _add_markings(self, aft: float, fore: float, low: float) -> None:
        """Add an owner's name, fenders and rust to the flat of each side."""
        rng, height = self.rng, self.deck_z - low
        if rng.bernoulli(0.35):
            size = height * rng.uniform(0.15, 0.5)
            count = min(rng.randint(3, 12), max(int((fore - aft) / size) - 1, 1))
            letter, stroke = np.nonzero(rng.numpy.random((count, len(_LETTER_STROKES))) < 0.45)
            strokes = _LETTER_STROKES[stroke] * (0.7, 1, 0.7, 1) + np.outer(letter - count / 2, (1, 0, 1, 0))
            text_colour = self.house_colour if self.hull_colour.mean() < 140 else sample_palette(rng, colours.HULLS)
            self._add_side_patches(strokes * size + ((aft + fore) / 2, low + 0.3 * height) * 2, text_colour)
        for _ in range(rng.randint(0, 2)):
            x, width = rng.numpy.uniform(aft, fore, rng.randint(1, 7)), height * rng.log_uniform(0.04, 0.35)
            bottom, top = sorted((rng.uniform(0, self.deck_z), rng.uniform(low, self.deck_z)))
            tint = sample_palette(rng, (*colours.BOTTOMS, *colours.GEAR))
            stain = colours.mix_colours(self.hull_colour, tint, rng.uniform(0.2, 1))
            self._add_side_patches(np.outer(x, (1, 0, 1, 0)) + np.array([0, bottom, width, top]), stain)

    def _add_side_patches(self, rectangles: FloatArray, colour: FloatArray) -> None:
        starboard = np.insert(rectangles[:, [[0, 1], [2, 1], [2, 3], [0, 3]]], 1, -self.half_beam, 2)
        faces = np.concatenate([starboard, starboard[:, ::-1] * (1, -1, 1)])
        self.parts.append(Part(faces, colour, (0, 0, 0), is_shell=True))

    def sample_windows(self, band: bool = False) -> Pattern:
        """Return a pattern of separate windows, or of a continuous `band` of glass."""
        rng = self.rng
        filled = (rng.uniform(0.7, 1), rng.uniform(0.3, 0.5)) if band else (rng.uniform(0.15, 0.4), 0.28)
        return Pattern([self.glass_colour], (rng.uniform(1.6, 3.5), _STOREY_HEIGHT_M), filled)

    def add_superstructure(self, x: float, length_m: float, storeys: int, base: float | None = None) -> float:
        """Add accommodation with a bridge, its wings and a mast, and return its roof height in metres."""
        rng, z = self.rng, self.deck_z if base is None else base
        half_width, aft, fore = self.half_beam * rng.uniform(0.7, 0.95), x - length_m / 2, x + length_m / 2
        self.start_stack(x)
        for height in np.diff(np.unique([0, *rng.numpy.integers(0, storeys + 1, 3), storeys])) * _STOREY_HEIGHT_M:
            self.add_block((aft, fore), half_width, (z, z + height), self.house_colour, self.sample_windows())
            z, roof_colour = z + height, self.house_colour * rng.uniform(0.6, 1)
            self.add_block((aft - 0.8, fore + 0.4), half_width + 0.5, (z, z + 0.3), roof_colour)
            aft, half_width, z = aft + (fore - aft) * rng.uniform(0, 0.3), half_width * rng.uniform(0.78, 1), z + 0.3
        wing = self.half_beam if rng.bernoulli(0.7) else half_width
        self.add_block((fore - min(4, fore - aft), fore), wing, (z, z + 1), self.house_colour)
        self.add_block((aft, fore), half_width * 0.9, (z + 1, z + 3.2), self.house_colour, self.sample_windows(True))
        self.add_mast((aft + fore) / 2, z + 3.2, rng.uniform(0.5, 1) * (4 + 0.045 * self.length), stacked=True)
        if rng.bernoulli(0.6):
            orange, level = np.array([235.0, 95, 35]), self.deck_z + _STOREY_HEIGHT_M * min(storeys, 1.3)
            for side in (-self.half_beam, self.half_beam):
                self.start_stack(x, side)
                self.add_box((x - length_m / 4, x + length_m / 8), (side * 0.8, side), (level, level + 1.8), orange)
        self.start_stack(x)
        self.add_aerials((x - length_m / 2, fore), z + 3.2, 5)
        return float(z + 3.2)

    def add_mast(self, x: float, base: float, height: float, stacked: bool = False) -> None:
        """Add a mast with yards. A `stacked` mast is drawn in the current stack, not in a new one."""
        rng = self.rng
        if not stacked:
            self.start_stack(x)
        colour = self.house_colour if rng.bernoulli(0.7) else self.gear_colour
        self.add_post(x, 0, height * rng.uniform(0.05, 0.16), (base, base + height * 0.7), colour, 0.45)
        rods: list[tuple[Point, Point]] = [((x, 0.0, base), (x, 0.0, base + height))]
        for _ in range(rng.randint(1, 4)):
            z, arm, skew = base + height * rng.uniform(0.3, 0.85), height * rng.uniform(0.08, 0.3), rng.uniform(0, 0.6)
            rods.append(((x - arm * skew, -arm, z), (x + arm * skew, arm, z)))
        self.add_rods(rods, height * rng.uniform(0.02, 0.04), colour)
        if stacked and rng.bernoulli(0.5):
            radius, y = height * rng.uniform(0.05, 0.12), self.half_beam * rng.uniform(-0.4, 0.4)
            self.add_dome(x - height * 0.25, y, radius, base + radius * 2, self.house_colour)

    def add_dome(self, x: float, y: float, radius: float, centre_z: float, colour: FloatArray) -> None:
        """Add a sphere that is centred on (`x`, `y`, `centre_z`), without its base."""
        latitudes = np.array([-0.7, 0, 0.5, 1, 1.4])
        self.add_solid_of_revolution(
            x, y, list(radius * np.cos(latitudes)), list(centre_z + radius * np.sin(latitudes)), colour
        )

    def add_funnel(self, x: float, length_m: float, z: Span) -> None:
        """Add a banded funnel, `length_m` long and centred on `x`, over the height span `z`."""
        rng = self.rng
        half_width = min(length_m * rng.uniform(0.3, 0.5), self.half_beam * 0.5)
        funnel_colour = sample_palette(rng, (*colours.HULLS, *colours.GEAR))
        self.start_stack(x)
        levels = z[0] + (z[1] - z[0]) * np.array([0, rng.uniform(0.4, 0.65), 0.75, 0.9, 1])
        stripe_colour = funnel_colour if rng.bernoulli(0.5) else sample_colour(rng)
        palette = self.house_colour, funnel_colour, stripe_colour, sample_palette(rng, colours.HULLS[:6])
        for index, (band, band_colour) in enumerate(zip(pairwise(levels), palette, strict=True)):
            half_length = length_m / 2 * (1 - 0.1 * index)
            self.add_block((x - half_length, x + half_length), half_width, band, band_colour, taper=0.92)

    def add_crane(self, x: float, height: float, jib: float, lift: float) -> None:
        """Add a deck crane whose `jib`, in signed metres forward, is raised by `lift` radians."""
        side, top = self.rng.uniform(2.2, 3.6) * min(self.length / 120, 1.2), self.deck_z + height
        self.start_stack(x)
        self.add_post(x, 0, side, (self.deck_z, top), self.gear_colour, 0.8)
        pivot_z = self.deck_z + 0.65 * height
        tip = (x + jib * np.cos(lift), 0.0, pivot_z + abs(jib) * np.sin(lift))
        self.add_rods([((x, 0.0, pivot_z), tip)], side * 0.4, self.gear_colour)
        self.add_rods([((x, 0, top), tip)], 0.15, self.glass_colour)

    def add_deck_equipment(self, x: Span, count: int, size: float, base: float | None = None) -> None:
        """Add `count` winches, vents and lockers within the span `x`."""
        rng, z = self.rng, self.deck_z if base is None else base
        palette = self.house_colour, self.gear_colour, self.deck_colour, self.deck_colour * 0.5, self.hull_colour
        for _ in range(count):
            along, across = rng.uniform(*x), self.half_beam * rng.uniform(-0.6, 0.6)
            side, colour = size * rng.log_uniform(0.25, 1.2), rng.choice(palette)
            self.start_stack(along, across)
            self.add_post(along, across, side, (z, z + size * rng.log_uniform(0.4, 1.6)), colour)

    def add_aerials(self, x: Span, base: float, height: float) -> None:
        """Add poles, davits and stays within the span `x`."""
        count, half_width = self.rng.randint(2, 5 + int((x[1] - x[0]) / 6)), 0.7 * self.half_beam
        bases = self.rng.numpy.uniform((x[0], -half_width, base), (x[1], half_width, base + 0.01), (count, 3))
        tips = bases + self.rng.numpy.uniform((-1, -1, 0.2), 1, (count, 3)) ** (5, 5, 2) * height
        rods, thickness = np.stack([bases, tips, tips, bases], 1), self.rng.log_uniform(0.15, 0.5)
        self.add_faces(rods, self.house_colour, base + 0.2 * height, rod_m=thickness)

    def add_railings(self, x: Span) -> None:
        """Add a railing along each side of the deck over the span `x`."""
        posts = np.linspace(*x, int(min((x[1] - x[0]) / 3 + 2, 16)))
        for y in (-self.half_beam, self.half_beam):
            rods: list[tuple[Point, Point]] = [((post, y, self.deck_z), (post, y, self.deck_z + 1.1)) for post in posts]
            rods.append(((x[0], y, self.deck_z + 1.1), (x[1], y, self.deck_z + 1.1)))
            self.parts.append(Part(np.array(rods)[:, [0, 1, 1, 0]], self.house_colour, (0, 0, 0), None, 0.12, True))
