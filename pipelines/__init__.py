"""Ways in: the command line, the Python call and the Dagster definitions."""
