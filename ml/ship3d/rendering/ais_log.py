"""The NMEA log that a receiver would record of a harbour's ships, with the errors that real logs have."""

import math
from collections.abc import Iterator
from functools import reduce
from operator import xor

import numpy as np
from pyais.encode import DATA_DICT, encode_dict

from quaysight.ml.common.training.rng import RandomGenerator
from quaysight.ml.ship3d.geometry.boxes3d import transform_to_world
from quaysight.ml.ship3d.geometry.geodesy import get_local_frame
from quaysight.ml.ship3d.rendering.harbour import Harbour, SceneObject

FIRST_MMSI = 999_000_000
"""A ship's MMSI is this plus its index in the harbour. No country has this prefix."""

_GPS_ERROR_M = 1.0
_DUPLICATE_RATE, _LOSS_RATE, _CORRUPTION_RATE, _TRUNCATION_RATE = 0.15, 0.02, 0.015, 0.005


def generate_nmea_log(harbour: Harbour, epoch: int, duration_s: float) -> str:
    """Return the log for `duration_s` from the Unix time `epoch`.

    It starts six minutes earlier, so that it includes every ship's static report.
    """
    rng = RandomGenerator(np.random.default_rng([*harbour.seed, 5]))
    reports = [
        report
        for index, ship in enumerate(harbour.objects)
        if ship.ship_type and ship.ship_type.ais_type
        for report in _generate_reports(harbour, ship, FIRST_MMSI + index, duration_s, rng)
    ]
    lines: list[tuple[float, str]] = []
    for second, sentences in reports:
        for receiver in range(1 + rng.bernoulli(_DUPLICATE_RATE)):
            for part, sentence in enumerate(sentences):
                if rng.bernoulli(_LOSS_RATE):
                    continue
                if rng.bernoulli(_CORRUPTION_RATE):
                    sentence = sentence[:20] + ("A" if sentence[20] != "A" else "B") + sentence[21:]
                tag = f"s:shore{receiver},c:{epoch + second}"
                line = f"\\{tag}*{reduce(xor, tag.encode()):02X}\\{sentence}"
                arrival_s = second + 0.3 * receiver + 0.1 * part + rng.uniform(0, 0.1)
                lines.append((arrival_s, line[:45] if rng.bernoulli(_TRUNCATION_RATE) else line))
    return "".join(f"{line}\n" for _, line in sorted(lines))


def _generate_reports(
    harbour: Harbour, ship: SceneObject, mmsi: int, duration_s: float, rng: RandomGenerator
) -> Iterator[tuple[int, list[str]]]:
    """Yield the (second, NMEA sentences) of the position reports of `ship`, and then of its static reports."""
    length, beam = (round(size) for size in ship.sizes_m[:2])
    to_bow, to_port = max(round(length * rng.uniform(0.3, 0.88)), 1), max(round(beam * rng.uniform(0.3, 0.7)), 1)
    antenna = np.array([(length / 2 - to_bow, beam / 2 - to_port, 0)])
    heading_deg, has_compass = math.degrees(ship.heading) % 360, length > 40 or rng.bernoulli(0.4)
    local_frame, period_s = get_local_frame(harbour.camera.lat, harbour.camera.lon), 10 if ship.speed_kn else 180
    for second in range(rng.randint(-360, period_s - 361), int(duration_s) + period_s + 1, period_s):
        position = transform_to_world(antenna, ship.get_box_at(second).positions_m, ship.heading)[:, :2]
        outlier_m = 20_000 * (ship.speed_kn > 0 and rng.bernoulli(0.01))
        lat, lon = local_frame.convert_to_lat_lon(position + rng.numpy.normal(outlier_m, _GPS_ERROR_M, 2))
        is_position_lost = rng.bernoulli(0.01)
        fields = {
            "type": 1,
            "mmsi": mmsi,
            "lat": 91 if is_position_lost else lat[0],
            "lon": 181 if is_position_lost else lon[0],
            "speed": round(ship.speed_kn, 1),
            "course": round(heading_deg, 1) % 360 if ship.speed_kn else 360,
            "heading": round(heading_deg) % 360 if has_compass else 511,
        }
        yield second, encode_dict(fields, "AI", "VDM")
    assert ship.ship_type and ship.ship_type.ais_type
    sizes = {"to_bow": to_bow, "to_stern": length - to_bow, "to_port": to_port, "to_starboard": beam - to_port}
    static: DATA_DICT = {"type": 5, "mmsi": mmsi, "ship_type": ship.ship_type.ais_type, **sizes}
    static["shipname"] = ship.ship_type.name.upper()
    for second in range(rng.randint(-360, -1), int(duration_s) + 360, 360):
        yield second, encode_dict(static, "AI", "VDM", seq_id=rng.randint(0, 9))
