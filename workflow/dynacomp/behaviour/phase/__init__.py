"""Langevin dynamics of the phase of a worm's body wave."""
