"""AIS log formats: from files to batches of named columns."""
