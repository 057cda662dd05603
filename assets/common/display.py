"""What the Dagster UI shows of an asset: its columns, a preview, images and a data version."""

import base64
import io
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import dagster as dg
import pyarrow as pa
import pyarrow.parquet as pq

from quaysight.assets.schemas import TABLES
from quaysight.ml.common.io.files import hash_bytes
from quaysight.ml.common.storage.history import DATA_VERSION_KEY

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Events = Iterator[dg.Output[pa.Table] | dg.AssetCheckResult]

_PREVIEW_ROWS = 12
_CHECK_ROWS = 50
_THUMBNAIL_PX = 800
_NOT_PREVIEWED = ("input_hash", "visit", "recording", "overlay")


def define_table_asset(name: str, purpose: str, **options: Any) -> Callable[[Callable[..., Any]], dg.AssetsDefinition]:
    """Return the `dagster.asset` decorator of the asset and op `name`, with its table's description and columns."""
    options |= _describe_table(name, purpose)
    decorator: Callable[[Callable[..., Any]], dg.AssetsDefinition] = dg.asset(name=name, **options)
    return decorator


def define_outs(**purposes: str) -> dict[str, dg.AssetOut]:
    """Return the `outs` of a multi-asset, from each table's name and purpose."""
    return {name: dg.AssetOut(**_describe_table(name, purpose)) for name, purpose in purposes.items()}


def _describe_table(name: str, purpose: str) -> dict[str, Any]:
    table = TABLES[name]
    columns = [dg.TableColumn(column.name, str(column.type), column.description) for column in table.stored.columns]
    return {
        "description": f"{purpose}\n\nA row: {table.description[0].lower()}{table.description[1:]}",
        "metadata": {"dagster/column_schema": dg.TableSchema(columns), "format_version": table.version},
        "kinds": {"parquet"},
    }


def build_output(
    name: str,
    rows: Iterable[Mapping[str, object] | DataclassInstance] | pa.Table,
    extra_metadata: Mapping[str, Any] | None = None,
    is_multi_asset: bool = False,
) -> dg.Output[pa.Table]:
    """Return `rows` as the table `name`, with a preview, `extra_metadata` for the UI, and a data version."""
    schema = TABLES[name].schema
    table = rows.select(schema.names).cast(schema) if isinstance(rows, pa.Table) else TABLES[name].from_rows(rows)
    preview, version = build_preview(table.slice(0, _PREVIEW_ROWS).to_pylist()), compute_data_version(table)
    metadata = {"dagster/row_count": table.num_rows, "preview": preview, **(extra_metadata or {})}
    table = table.replace_schema_metadata(schema.metadata | {DATA_VERSION_KEY: version})
    return dg.Output(table, name if is_multi_asset else "result", metadata, dg.DataVersion(version))


def compute_data_version(table: pa.Table) -> str:
    """Return a hash of the rows. Dagster's default data version ignores both files and config."""
    buffer = io.BytesIO()
    pq.write_table(table.combine_chunks(), buffer, store_schema=False)
    data = buffer.getvalue()
    # The footer, whose length is stored near the end, names the library's version.
    return hash_bytes(data[: -8 - int.from_bytes(data[-8:-4], "little")])[:16]


def build_preview(rows: Sequence[Mapping[str, object]]) -> dg.MetadataValue[Any]:
    """Return `rows` as table metadata. Markdown would interpret file names and labels."""
    if not rows:
        return dg.MetadataValue.text("no rows")
    columns = [name for name in rows[0] if name not in _NOT_PREVIEWED and any(row[name] is not None for row in rows)]
    columns = [name for name in columns if not any(isinstance(row[name], list | bytes) for row in rows)]
    records = [dg.TableRecord({name: _format_cell(row[name]) for name in columns}) for row in rows]
    return dg.MetadataValue.table(records, dg.TableSchema([dg.TableColumn(name) for name in columns]))


def _format_cell(value: object) -> str:
    return f"{value:.7g}" if isinstance(value, float) else "" if value is None else str(value)


def build_warning_check(
    rows: Sequence[Mapping[str, object]], description: str, check_name: str | None = None
) -> dg.AssetCheckResult:
    """Return a check result that passes if `rows` is empty, and otherwise warns and lists them."""
    metadata = {"count": dg.MetadataValue.int(len(rows)), "rows": build_preview(rows[:_CHECK_ROWS])}
    return dg.AssetCheckResult(
        passed=not rows,
        check_name=check_name,
        severity=dg.AssetCheckSeverity.WARN,
        description=description if rows else None,
        metadata=metadata,
    )


def build_image_metadata(image: bytes) -> dg.MetadataValue[str]:
    """Return a JPEG or PNG `image` as metadata, downscaled so that the event log stays small."""
    from quaysight.ml.common.io import images

    rgb = images.convert_to_rgb(images.inspect_image(image, 1).decode())
    thumbnail = images.encode_image(images.Pyramid(rgb).resize_to_fit(_THUMBNAIL_PX))
    return dg.MetadataValue.md(f"![](data:image/jpeg;base64,{base64.b64encode(thumbnail).decode()})")
