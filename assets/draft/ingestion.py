"""Assets that ingest a visit: captures, annotations and registrations."""

from collections import Counter

import dagster as dg
import pyarrow as pa
from pydantic import Field

from quaysight.assets.common.display import (
    Events,
    build_image_metadata,
    build_output,
    build_warning_check,
    define_outs,
    define_table_asset,
)
from quaysight.assets.partitions import VISITS
from quaysight.assets.schemas import TABLES
from quaysight.ml.common.io import images
from quaysight.ml.common.storage.home import Home
from quaysight.ml.draft.capture.capture import CaptureFiles
from quaysight.ml.draft.capture.pairing import PAIR_RULE
from quaysight.ml.draft.capture.registration import draw_chequerboard
from quaysight.ml.draft.data.annotations.ingestion import METADATA_REASON, ingest_annotations
from quaysight.ml.draft.data.ingestion import ingest_captures, load_rig_priors, parse_capture_rows, register_captures
from quaysight.ml.draft.survey.inputs import find_survey_files


class PairingConfig(dg.Config):
    pair_rule: str = Field(
        default=PAIR_RULE,
        description="A regular expression for the part of /directory/name that names a band, with a group `nir`.",
    )


@dg.multi_asset(
    name="captures",
    outs=define_outs(
        ms400_captures="The images and clips in a visit's inbox directory, each with its multispectral band files.",
        capture_rejects="The visit's files that could not be used as images, each with its reason.",
    ),
    partitions_def=VISITS.definition,
    check_specs=[
        dg.AssetCheckSpec("no_rejected_files", asset="ms400_captures", description="Every file is part of a capture."),
        dg.AssetCheckSpec("not_empty", asset="ms400_captures", blocking=True, description="There is an input."),
    ],
)
def ingest_capture_files(
    context: dg.AssetExecutionContext, config: PairingConfig, home: dg.ResourceParam[Home]
) -> Events:
    visit = VISITS.get_partition(context, home)
    capture_rows, rejects = ingest_captures(visit, config.pair_rule)
    kind_counts = Counter(row["kind"] for row in capture_rows)
    yield build_output("ms400_captures", capture_rows, kind_counts, is_multi_asset=True)
    yield build_output("capture_rejects", rejects, is_multi_asset=True)
    yield build_warning_check(rejects, "Some files were rejected.", "no_rejected_files")
    if is_empty := not (capture_rows or find_survey_files(visit)):
        VISITS.retire_partition(home, visit.name, "registered_captures", "draft_readings", "draft_surveys")
    problem = "The visit has no image that can be read; see capture_rejects." if is_empty else None
    yield dg.AssetCheckResult(check_name="not_empty", passed=not is_empty, description=problem)


@dg.multi_asset(
    name="annotations",
    outs=define_outs(
        draft_annotations="A visit's marks and water, from annotation exports and reviews.",
        known_drafts="The drafts in a visit's drafts.csv, the ground truth of evaluation.",
        annotation_rejects="The visit's annotation files that could not be read, each with its reason.",
    ),
    deps=["ms400_captures"],
    partitions_def=VISITS.definition,
    check_specs=[
        dg.AssetCheckSpec(
            "all_labels_used",
            asset="draft_annotations",
            description="Every file loads, and every label is a mark or water.",
        )
    ],
)
def ingest_annotation_files(context: dg.AssetExecutionContext, home: dg.ResourceParam[Home]) -> Events:
    visit, stored = VISITS.get_partition(context, home), home.get_table_file("ms400_captures", context.partition_key)
    ingested = ingest_annotations(visit, TABLES["ms400_captures"].read([stored] * stored.exists()).to_pylist())
    yield build_output("draft_annotations", ingested.shapes, is_multi_asset=True)
    yield build_output("known_drafts", ingested.known_drafts, is_multi_asset=True)
    yield build_output("annotation_rejects", ingested.rejects, is_multi_asset=True)
    ignored_shapes = {(row["source"], row["shape_type"], row["label"]) for row in ingested.shapes if not row["role"]}
    problems = [(row["source"], row["reason"]) for row in ingested.rejects if row["reason"] != METADATA_REASON]
    problems += sorted((source, f"the {kind} labelled {label!r} is ignored") for source, kind, label in ignored_shapes)
    rows = [{"source": source, "reason": reason} for source, reason in problems]
    yield build_warning_check(rows, "Some labels will not reach training.")


@define_table_asset(
    "registered_captures",
    "Each NIR band aligned with its RGB image. The rig's earlier good fits are the prior.",
    partitions_def=VISITS.definition,
    check_specs=[
        dg.AssetCheckSpec("nir_aligns", asset="registered_captures", description="Every NIR band can be used.")
    ],
)
def register_nir_bands(
    context: dg.AssetExecutionContext, home: dg.ResourceParam[Home], ms400_captures: pa.Table
) -> Events:
    visit = VISITS.get_partition(context, home)
    rows = register_captures(visit, ms400_captures.to_pylist(), load_rig_priors(home, excluded_visit=visit.name))
    metadata = {}
    if worst := min((row for row in rows if "quality" in row), key=lambda row: row["quality"], default=None):
        bands = CaptureFiles(next(parse_capture_rows(visit, [worst]))).decode()
        if bands.nir is not None:
            chequerboard = draw_chequerboard(bands.rgb, bands.nir, worst["nir_to_rgb"].reshape(3, 3))
            metadata["worst_fit"] = build_image_metadata(images.encode_image(chequerboard))
    yield build_output("registered_captures", rows, metadata)
    unaligned = [{"source": row["source"], "note": row["nir_note"]} for row in rows if row.get("nir_note")]
    yield build_warning_check(unaligned, "Some captures will be read from RGB alone.")
