"""Seeded simulations with known ground truth."""
