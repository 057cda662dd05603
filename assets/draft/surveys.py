"""The asset that calculates a visit's draft surveys."""

from dataclasses import fields, replace
from pathlib import Path

import dagster as dg
import pyarrow as pa

from quaysight.assets.common.display import Events, build_output, build_warning_check, define_table_asset
from quaysight.assets.draft.readings import build_visit_reader
from quaysight.assets.partitions import VISITS
from quaysight.ml.common.errors import BadInputError
from quaysight.ml.common.io.files import combine_hashes, escape_path
from quaysight.ml.common.storage.home import Home
from quaysight.ml.common.storage.reviews import Reviews, make_review_key
from quaysight.ml.draft.batch_inference import Reading
from quaysight.ml.draft.capture.pairing import find_captures
from quaysight.ml.draft.data.ingestion import build_file_row
from quaysight.ml.draft.options import DEFAULT_OPTIONS, ReadOptions
from quaysight.ml.draft.schemas import TABLES
from quaysight.ml.draft.survey.inputs import find_survey_files
from quaysight.ml.draft.survey.report import write_report
from quaysight.ml.draft.survey.surveying import ReviewedDraft, run_survey

_MAX_STEM_LENGTH = 50
"""In characters of up to four bytes, so that a report's name stays within the file system's 255."""


@define_table_asset(
    "draft_surveys",
    "One row for each condition of each survey file in a visit, from the visit's readings. Reports: <home>/reports.",
    partitions_def=VISITS.definition,
    check_specs=[dg.AssetCheckSpec("sound", asset="draft_surveys", description="No survey was refused or flagged.")],
)
def calculate_surveys(
    context: dg.AssetExecutionContext, home: dg.ResourceParam[Home], draft_readings: pa.Table
) -> Events:
    visit = VISITS.get_partition(context, home)
    stored_rows = {visit.get_file(row["source"]): row for row in draft_readings.to_pylist()}

    def read_draft(files: list[Path], options: ReadOptions) -> Reading:
        """Return the stored reading of a single file with the default `options`, and otherwise a new one."""
        if len(files) == 1 and options == DEFAULT_OPTIONS and (row := stored_rows.get(files[0])):
            overlay = row["overlay"] and home.root / row["overlay"]
            if overlay and overlay.is_file():
                reading = Reading(**{field.name: row[field.name] for field in fields(Reading)})
                return replace(reading, overlay=str(overlay))
        reader = replace(build_visit_reader(visit, "-survey"), options=options)
        return reader.read_position(files[0], find_captures(files))

    reviews = Reviews(visit)
    reviewed_drafts = {
        row["input_hash"]: ReviewedDraft(revision.state["draft_m"], revision.reviewer)
        for row in stored_rows.values()
        if (revision := reviews.get_active_revision(make_review_key(row["input_hash"])))
        and revision.state["draft_m"] != row["draft_m"]
    }
    rows: list[dict[str, object]] = []
    for file in find_survey_files(visit):
        try:
            result = run_survey(file, read_draft, visit.directory, reviewed_drafts)
        except BadInputError as error:
            nulls = dict.fromkeys(TABLES["draft_surveys"].schema.names)
            rows.append({**nulls, **build_file_row(visit, file), "status": "refused", "reason": str(error)})
            continue
        survey_rows = [{**row, "visit": visit.name, "source": visit.get_source(file)} for row in result.to_rows()]
        # The name holds a hash of the results, so that an issued report is never replaced by a different one.
        report_name = f"{escape_path(file.stem)[:_MAX_STEM_LENGTH]}-{combine_hashes([repr(survey_rows)])[:8]}.html"
        report = visit.get_output_path(home.root / "reports") / report_name
        write_report(result, report)
        rows += [row | {"report": visit.get_source(report)} for row in survey_rows]
    yield build_output("draft_surveys", rows)
    problems = [{"source": row["source"], "problem": text} for row in rows if (text := row["reason"] or row["flags"])]
    yield build_warning_check(problems, "Some surveys were refused or flagged. Correct their inputs, and rerun them.")
