"""The survey as one printable HTML file, with its overlays embedded."""

import base64
from importlib.metadata import version
from pathlib import Path

import jinja2

from quaysight.ml.common.io import images
from quaysight.ml.common.io.files import write_bytes
from quaysight.ml.draft.survey.surveying import SurveyResult

_MAX_OVERLAY_PX = 1000


def write_report(result: SurveyResult, path: Path) -> None:
    """Write the report of `result` to `path`, atomically."""
    template = jinja2.Template(
        Path(__file__).with_suffix(".html").read_text("utf-8"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    page = template.render(
        result=result,
        name=Path(result.source).name,
        survey=result.survey,
        rows=result.to_rows(),
        release=version("quaysight"),
        encode_data_url=_encode_data_url,
        format_number=_format_number,
    )
    write_bytes(path, page.encode())


def _format_number(value: float, decimals: int = 3) -> str:
    return f"{round(value, decimals) + 0.0:,.{decimals}f}".replace(",", "\N{NARROW NO-BREAK SPACE}")


def _encode_data_url(overlay_path: str) -> str:
    image = images.Pyramid(images.load_image(Path(overlay_path))).resize_to_fit(_MAX_OVERLAY_PX)
    return f"data:image/jpeg;base64,{base64.b64encode(images.encode_image(image)).decode()}"
