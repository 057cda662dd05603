"""The lock that shows whether a run's process is alive."""

from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path

import dagster as dg
from filelock import BaseFileLock

from quaysight.ml.common.storage.home import Home


def get_run_lock(home: Home, run_id: str) -> BaseFileLock:
    """Return the lock that the run `run_id` holds while its process is alive."""
    return home.get_lock(f"run-{run_id}")


class RunLockResource(dg.ConfigurableResource[None]):
    """Holds the run's lock until the run ends. A lock file that remains, but is free, shows that it was killed."""

    home: dg.ResourceDependency[Home]

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Generator[None]:
        with get_run_lock(self.home, context.run.run_id if context.run else "none") as lock:
            try:
                yield
            finally:
                Path(lock.lock_file).unlink(missing_ok=True)
