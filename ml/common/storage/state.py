"""The JSON files in which a home stores its state."""

from pathlib import Path

from pydantic import BaseModel, ValidationError

from quaysight.ml.common.errors import QuaysightError


class DamagedStateError(QuaysightError):
    """A state file is empty, truncated, or does not have its declared structure."""


class StateFile(BaseModel):
    """Base of state file models. A subclass's default `format_version` is the newest that it can read."""

    format_version: int = 1


def read_state[Model: StateFile](path: Path, model: type[Model], remedy: str) -> Model:
    """Return the file at `path` as a `model`, or raise DamagedStateError with `remedy` as the way out."""
    data = path.read_bytes()
    try:
        if StateFile.model_validate_json(data).format_version > model.model_fields["format_version"].default:
            raise QuaysightError(f"{path} was written by a newer Quaysight; upgrade to use it")
        return model.model_validate_json(data)
    except ValidationError as error:
        raise DamagedStateError(f"{path} is damaged; {remedy}") from error
