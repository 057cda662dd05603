"""Metrics, the promotion rules and the ablation."""
