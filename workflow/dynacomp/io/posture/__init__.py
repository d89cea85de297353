"""Readers for worm centerlines, head positions and eigenworm bases."""
