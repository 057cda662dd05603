"""Annotation exports, known drafts and reviews."""
