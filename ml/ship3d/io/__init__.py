"""Reads camera files, footage, timestamps and labels."""
