"""The ship task's assets."""
