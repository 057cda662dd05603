"""Disables the telemetry and automatic installs of third-party libraries."""

import os

_OPT_OUT_VARIABLES = {
    "DAGSTER_DISABLE_TELEMETRY": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_DISABLE_AGENT_HINT": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "ORT_DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "true",
    "YOLO_OFFLINE": "true",
    "YOLO_AUTOINSTALL": "false",
}


def disable_telemetry() -> None:
    """Set the opt-out environment variables. Call it before importing those libraries."""
    os.environ.update(_OPT_OUT_VARIABLES)
