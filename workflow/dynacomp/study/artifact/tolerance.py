"""Relative tolerances for a rerun on other hardware. docs/publishing.md justifies the values."""

RELATIVE_TOLERANCE = 0.01
# The rate of a single fit amplifies rounding errors far more than its loss does.
RATE_TOLERANCE_FACTOR = 10
