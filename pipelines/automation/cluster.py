"""Multi-machine mode: Celery workers on Redis execute whole runs, and Dagster stores its records in PostgreSQL."""

import os
import socket
from importlib.util import find_spec

from quaysight.assets.resources.tracking import DATABASE_VARIABLE, get_database_url
from quaysight.ml.common.errors import QuaysightError

QUEUE_TAG = "dagster-celery/queue"
BROKER_VARIABLE, DAGSTER_DATABASE_VARIABLE = "QUAYSIGHT_BROKER", "QUAYSIGHT_DAGSTER_DB"


def build_dagster_settings() -> dict[str, object]:
    """Return dagster.yaml's cluster settings, or {} on one machine. They name variables, and hold no password."""
    if not os.environ.get(BROKER_VARIABLE):
        return {}
    if missing := [name for name in (DAGSTER_DATABASE_VARIABLE, DATABASE_VARIABLE) if not os.environ.get(name)]:
        raise QuaysightError(f"{BROKER_VARIABLE} is set, so set {' and '.join(missing)} too, to PostgreSQL URLs")
    if not find_spec("dagster_celery"):
        raise QuaysightError("dagster-celery is not installed; install quaysight[cluster]")
    os.environ[DAGSTER_DATABASE_VARIABLE] = get_database_url(DAGSTER_DATABASE_VARIABLE)
    launcher = {"broker": {"env": BROKER_VARIABLE}, "backend": {"env": BROKER_VARIABLE}, "default_queue": "reading"}
    return {
        "storage": {"postgres": {"postgres_url": {"env": DAGSTER_DATABASE_VARIABLE}}},
        "run_launcher": {"module": "dagster_celery.launcher", "class": "CeleryRunLauncher", "config": launcher},
    }


def run_worker(queue: str) -> None:
    """Execute the runs of `queue`, one at a time, until the process is stopped."""
    from dagster_celery.config import DEFAULT_CONFIG
    from dagster_celery.make_app import make_app
    from dagster_celery.tasks import create_execute_job_task

    broker_url = os.environ[BROKER_VARIABLE]
    app = make_app({"broker": broker_url, "backend": broker_url, "config_source": DEFAULT_CONFIG})  # type: ignore[no-untyped-call]
    create_execute_job_task(app)
    # Celery's forked workers may not start processes of their own, as rendering, data loading and DDP do.
    name = f"{queue}-{os.getpid()}@{socket.gethostname()}"
    app.worker_main(["worker", "--pool=solo", "--concurrency=1", f"--queues={queue}", f"--hostname={name}"])
