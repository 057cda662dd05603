"""MLflow as a Dagster resource."""

import dagster as dg

from quaysight.assets.resources.tracking import MlflowExperiment
from quaysight.ml.common.storage.home import Home


class MlflowResource(dg.ConfigurableResource["MlflowResource"]):
    """MLflow's tracking store and model registry: SQLite in the home, unless $QUAYSIGHT_MLFLOW_DB names a database."""

    home: dg.ResourceDependency[Home]

    def open_experiment(self, task: str) -> MlflowExperiment:
        """Return a client for the experiment of `task`, which is "draft" or "ships"."""
        return MlflowExperiment(self.home, task)
