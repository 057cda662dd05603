"""The device that exported models run on."""

import os
from enum import StrEnum

from quaysight.ml.common.errors import QuaysightError

DEVICE_VARIABLE = "QUAYSIGHT_DEVICE"


class Device(StrEnum):
    CPU = "cpu"
    CUDA = "cuda"


def get_device() -> Device:
    """Return the device that $QUAYSIGHT_DEVICE names. The default is the CPU."""
    name = os.environ.get(DEVICE_VARIABLE) or Device.CPU
    if name.lower() not in Device:
        raise QuaysightError(f"{DEVICE_VARIABLE} is {name!r}; set it to {' or '.join(Device)}")
    return Device(name.lower())
