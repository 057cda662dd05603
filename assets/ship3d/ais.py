"""From the inbox to AIS messages and tracks."""

import dagster as dg
import pyarrow as pa
from pydantic import Field

from quaysight.assets.common.display import Events, build_output, build_warning_check, define_outs, define_table_asset
from quaysight.assets.partitions import RECORDINGS
from quaysight.ml.common.storage.home import Home
from quaysight.ml.ship3d.ais.ingestion import ingest_ais, parse_ais_options
from quaysight.ml.ship3d.ais.tracks import build_tracks
from quaysight.ml.ship3d.options import DateOrder


class AisConfig(dg.Config):
    date_order: DateOrder | None = Field(default=None, description="Resolves dates such as 01/06/2018: DMY or MDY.")
    columns: dict[str, str] = Field(default={}, description="Column key to a column's name or number, as {lat: Enlem}.")
    units: dict[str, str] = Field(default={}, description="Column key to its unit, as {sog: km/h}.")
    ais_time_zone: str | None = Field(default=None, description="The zone of times that name none. Default: UTC.")
    encoding: str | None = Field(default=None, description="Of text logs, such as cp1253. Default: detected.")


@dg.multi_asset(
    name="ais_logs",
    outs=define_outs(
        ais_messages="The ship reports in the logs under a recording's ais/ directory.",
        ais_rejects="The recording's logs that could not be read, and its skipped or flagged lines by cause.",
    ),
    partitions_def=RECORDINGS.definition,
    check_specs=[dg.AssetCheckSpec("every_log_read", asset="ais_messages", description="No log was skipped.")],
)
def ingest_ais_logs(context: dg.AssetExecutionContext, config: AisConfig, home: dg.ResourceParam[Home]) -> Events:
    options = parse_ais_options(config.date_order, config.columns, config.units, config.ais_time_zone, config.encoding)
    messages, rejects = ingest_ais(RECORDINGS.get_partition(context, home), options)
    yield build_output("ais_messages", messages, is_multi_asset=True)
    yield build_output("ais_rejects", rejects, is_multi_asset=True)
    yield build_warning_check([row for row in rejects if row["lines"] is None], "Some logs were skipped.")


@define_table_asset(
    "ais_tracks",
    "Each ship's timed positions in order, without duplicates or outliers.",
    partitions_def=RECORDINGS.definition,
    check_specs=[dg.AssetCheckSpec("has_tracks", asset="ais_tracks", description="Some position has a time.")],
)
def build_ais_tracks(ais_messages: pa.Table) -> Events:
    tracks = build_tracks(ais_messages)
    yield build_output("ais_tracks", tracks, {"ships": len(tracks["mmsi"].unique())})
    yield dg.AssetCheckResult(passed=len(tracks) > 0, severity=dg.AssetCheckSeverity.WARN)
