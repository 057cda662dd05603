"""Seeded hull scenes in RGB and NIR, with exact boxes, water masks and drafts."""
