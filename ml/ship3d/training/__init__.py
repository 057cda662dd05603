"""The ship training task, with its data and its loss."""
