"""From frames to ships."""
