"""The Dagster instance, its servers and its workers."""
