"""The draft task's assets."""
