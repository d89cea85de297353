"""Derive behavioural states from images and posture."""
