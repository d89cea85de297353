"""The archive deposited with a paper, and the comparison of a rerun with its results."""
