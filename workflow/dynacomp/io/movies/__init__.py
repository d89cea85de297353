"""Volumetric movies, read one volume at a time."""
