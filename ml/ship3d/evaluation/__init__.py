"""Metrics, KITTI scores and the promotion rules."""
