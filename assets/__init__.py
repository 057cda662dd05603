"""The Dagster asset graph. Assets load, call `quaysight.ml`, and store."""
