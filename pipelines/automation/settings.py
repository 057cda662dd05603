"""The home's settings.yaml, which configures the runs that sensors and schedules start."""

from typing import Any
from zoneinfo import available_timezones

import yaml
from pydantic import BaseModel, ConfigDict, Field, HttpUrl, ValidationError, field_validator

from quaysight.ml.common.errors import BadInputError, QuaysightError
from quaysight.ml.common.io.yaml_loader import format_validation_error, read_document
from quaysight.ml.common.storage.home import Home


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    time_zone: str = "UTC"
    retrain_cron: str = "0 2 * * *"
    settle_s: float = Field(default=20, ge=0)
    """How long a directory must stay unchanged to count as copied."""
    webhook_url: HttpUrl | None = None
    ops: dict[str, dict[str, Any]] = {}
    """Op config by op name, as in Dagster's launchpad."""

    @field_validator("time_zone")
    @classmethod
    def _resolve_time_zone(cls, name: str) -> str:
        names = {zone.casefold(): zone for zone in available_timezones()}
        if (zone_name := names.get(name.casefold().replace(" ", "_"))) is None:
            raise ValueError("there is no such time zone; write it as Asia/Seoul")
        return zone_name

    def build_run_config(self, steps: list[str]) -> dict[str, Any]:
        """Return the Dagster run config of a job that has these `steps`."""
        return {"ops": {name: config for name, config in self.ops.items() if name in steps}}


def read_settings(home: Home) -> Settings:
    """Return the home's settings, or the defaults if it has no settings.yaml."""
    path = home.root / "settings.yaml"
    try:
        return Settings.model_validate((read_document(path, yaml.SafeLoader) if path.exists() else None) or {})
    except BadInputError as error:
        raise QuaysightError(f"{path}: {error}") from error
    except ValidationError as error:
        raise QuaysightError(f"{path}: {format_validation_error(error)}") from error
