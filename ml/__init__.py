"""Everything that computes. Imports neither Dagster nor MLflow."""
