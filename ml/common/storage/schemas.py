"""The tables that both tasks have."""

import pyarrow as pa

from quaysight.ml.common.storage.tables import ColumnSpec, TableSpec

MODEL = ColumnSpec("model_version", pa.string(), "The preset and a hash of the weights.")
ROLE = ColumnSpec("role", pa.string(), "candidate or champion.", required=True)

REVIEWED = (
    ColumnSpec("reviewed_by", pa.string(), "Who saved it on the review page."),
    ColumnSpec("reviewed_at", pa.timestamp("us", "UTC"), "When it was saved."),
)

TRAINED_MODEL = TableSpec(
    "The model that was trained last.",
    (
        MODEL,
        ColumnSpec("preset", pa.string(), "The network's size."),
        ColumnSpec("dataset_version", pa.string(), "A hash of the dataset table."),
        ColumnSpec("mlflow_run_id", pa.string(), "The run that holds its parameters and curves.", required=True),
        ColumnSpec("started_from", pa.string(), "The model that training began with."),
        ColumnSpec("steps", pa.int32(), "Training steps."),
    ),
)
CHAMPION = TableSpec(
    "The model in use.",
    (
        MODEL,
        ColumnSpec("candidate_version", pa.string(), "The model that was considered last.", required=True),
        ColumnSpec("promoted", pa.bool_(), "Whether it became the champion."),
        ColumnSpec("reason", pa.string(), "Why, or why not."),
    ),
)
ABLATION = (
    ColumnSpec("variant", pa.string(), "What was trained.", required=True),
    ColumnSpec("seed", pa.int32(), "The seed of its weights, examples and batches.", required=True),
    ColumnSpec("steps", pa.int32(), "Training steps."),
    ColumnSpec("mlflow_run_id", pa.string(), "Its run, a child of the ablation's."),
    MODEL,
)
