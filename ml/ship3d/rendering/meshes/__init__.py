"""Meshes of ships and structures, and their rasterizer."""
