"""The ship line: AIS logs, and scores for 3D boxes."""
