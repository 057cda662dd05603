"""The draft training task."""
