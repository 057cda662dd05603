"""Timing and memory, for every benchmark."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

COMMAND = Path(sys.executable).with_name("quaysight")

# A child's peak memory starts at its parent's size, so a small intermediate process launches the command.
_PEAK_MEMORY_SCRIPT = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


@dataclass(frozen=True)
class Peer:
    work: Callable[[], object]
    count: int
    target: float | None = None


def time_call(work: Callable[[], object], repeats: int = 3) -> float:
    """Return the median wall time of `repeats` calls of `work`, in seconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def run_command(*arguments: object) -> None:
    subprocess.run([COMMAND, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)


def compare_speed(work: str, count: int, ours: Callable[[], object], peers: Mapping[str, Peer]) -> None:
    """Print each peer's time per item over ours, from alternating runs. `ours` processes `count` items."""
    runners = {"ours": Peer(ours, count), **peers}
    rounds = [{name: time_call(runner.work, 1) / runner.count for name, runner in runners.items()} for _ in range(4)][
        1:
    ]
    medians = {name: statistics.median(times[name] for times in rounds) for name in runners}
    print(f"\n{work}: {1000 * medians['ours']:.3g} ms each")
    for name, peer in peers.items():
        target = f", target {peer.target:.3g}x" if peer.target else ""
        print(f"  {medians[name] / medians['ours']:5.2f}x {name} ({1000 * medians[name]:.3g} ms){target}", flush=True)


def time_interfaces(
    work: str, call: Callable[[], object], arguments: Sequence[object], asset: Callable[[], object]
) -> None:
    """Print the time of `work` as a command (start-up included), a Python call and an asset."""
    command, start = [sys.executable, "-c", _PEAK_MEMORY_SCRIPT, COMMAND, *map(str, arguments)], time.perf_counter()
    kilobytes = int(subprocess.run(command, check=True, capture_output=True).stdout)
    print(f"{work}: command {time.perf_counter() - start:.1f} s in {kilobytes / 1000:.0f} MB,", end=" ")
    print(f"Python call {time_call(call, 1):.1f} s, asset {time_call(asset, 1):.1f} s", flush=True)


def time_cold_start(*arguments: object) -> None:
    print(f"quaysight {arguments[0]}, cold: {time_call(lambda: run_command(*arguments)):.2f} s", flush=True)


def find_real_data() -> Path | None:
    directory = os.environ.get("QUAYSIGHT_REAL_DATA")
    if not directory:
        print("QUAYSIGHT_REAL_DATA is not set, so real files are skipped.")
    return Path(directory) if directory else None
