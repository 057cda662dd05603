"""Seeded harbour scenes with exact 3D truth, and the AIS that their ships would send."""
