"""Stores rows in a home without running a job."""

from quaysight.assets.schemas import TABLES
from quaysight.ml.common.storage.history import Provenance, store_rows


def store_visit_rows(home, run_id, rows, visit="a", name="draft_readings"):
    defaults = dict.fromkeys(TABLES[name].schema.names) | {"visit": visit}
    rows = [defaults | {"source": f"inbox/draft/{visit}/{row['input_hash']}.jpg"} | row for row in rows]
    return store_rows(home, name, TABLES[name], visit, TABLES[name].from_rows(rows), Provenance(run_id, "x"))


def make_reading(input_hash, draft_m=5.0, model="m1"):
    return {"input_hash": input_hash, "draft_m": draft_m, "model_version": model, "status": "ok"}
