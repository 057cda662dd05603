"""The Dagster definitions: assets, jobs, sensors, schedules and resources."""

import dagster as dg

from quaysight.assets.common import health
from quaysight.assets.draft import ablation, evaluation, ingestion, readings, surveys, training
from quaysight.assets.resources.mlflow import MlflowResource
from quaysight.assets.resources.run_lock import RunLockResource
from quaysight.assets.resources.store import HomeResource, ParquetStore
from quaysight.assets.ship3d import ablation as ship_ablation
from quaysight.assets.ship3d import ais, camera, detections, labels
from quaysight.assets.ship3d import training as ship_training
from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.storage.home import Home
from quaysight.pipelines.automation.arrivals import watch_inbox
from quaysight.pipelines.automation.jobs import JOBS, STEPS
from quaysight.pipelines.automation.nightly import build_nightly_schedules
from quaysight.pipelines.automation.settings import read_settings
from quaysight.pipelines.automation.watchdog import report_failures, watch_runs


def build_definitions(home_path: str | None = None) -> dg.Definitions:
    """Return the definitions for the home at `home_path`, or by default at $QUAYSIGHT_HOME or ./data."""
    home = HomeResource(path=home_path)
    return dg.Definitions(
        assets=[
            *dg.load_assets_from_modules([ingestion, training, evaluation, readings, surveys], group_name="draft"),
            *dg.load_assets_from_modules([ais, camera, labels, ship_training, detections], group_name="ships"),
            # They take hours, so they have a group that users do not materialize by accident.
            *dg.load_assets_from_modules([ablation, ship_ablation], group_name="papers"),
        ],
        asset_checks=health.CHECKS,
        jobs=JOBS.values(),
        sensors=[watch_inbox, watch_runs, report_failures],
        schedules=build_nightly_schedules(read_settings(Home.from_path(home_path))),
        resources={
            "home": home,
            "io_manager": ParquetStore(home=home, run_lock=RunLockResource(home=home)),
            "mlflow": MlflowResource(home=home),
        },
        # A job's steps follow one another and each uses every core, so a process for each would only add imports.
        executor=dg.in_process_executor,
    )


def check_settings(home: Home) -> None:
    """Raise QuaysightError if `ops` in settings.yaml is invalid, so that it fails at startup and not at night."""
    settings, definitions = read_settings(home), build_definitions(str(home.root))
    step_names = {step for steps in STEPS.values() for step in steps}
    if unknown_steps := settings.ops.keys() - step_names:
        raise QuaysightError(
            f"settings.yaml: there is no step {min(unknown_steps)!r}; choose from {', '.join(sorted(step_names))}"
        )
    for job, steps in STEPS.items():
        if settings.ops.keys() & steps:
            try:
                dg.validate_run_config(definitions.resolve_job_def(job), settings.build_run_config(steps))
            except dg.DagsterInvalidConfigError as error:
                raise QuaysightError(f"settings.yaml: {error.errors[0].message[:400]}") from error


defs = build_definitions()
